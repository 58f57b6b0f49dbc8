// The panels that /api/v1/summary fills.

import { showChart } from "./chart.js";
import { bar, byId, empty, h, muted, show, table } from "./dom.js";
import { ago, clock, count, day, percent, plural } from "./format.js";
import { keyLink, principalLink } from "./view.js";

export function showSummary(summary) {
  const cut = byId("cut");
  cut.hidden = !summary.truncated;
  if (summary.truncated) {
    cut.textContent =
      "This period has more entries than one summary reads. These figures go back only to " +
      `${day(summary.since)} ${clock(summary.since)} UTC; choose one store or a shorter period.`;
  }
  byId("figures").replaceChildren(...figures(summary));
  showChart(summary);
  show(byId("keys"), keys(summary));
  show(byId("pairs"), pairs(summary));
  show(byId("principals"), principals(summary));
}

function figures({ writes, conflicts, observed, outcomes }) {
  const { applied = 0, drift = 0, unknown = 0, not_applied: lost = 0 } = outcomes;
  const figure = (title, value, note, tone) =>
    h("div", {}, h("dt", {}, title), h("dd", { class: `value ${tone || ""}` }, value), h("dd", {}, note));
  const refused = observed ? `${count(observed)} let through by observe mode` : "refused, and the writer told";
  return [
    figure("Conflict rate", percent(conflicts, writes), `of ${plural(writes, "write")}`, conflicts && "warn"),
    figure("Conflicts", count(conflicts), refused),
    figure("Applied", count(applied), "written and read back"),
    figure("Drift", count(drift), "changes around the gateway", drift && "odd"),
    figure("Unknown", count(unknown), "sent, but not answered", unknown && "bad"),
    figure("Not applied", count(lost), "acknowledged, but not stored", lost && "bad"),
  ];
}

function conflictsColumn(rows) {
  const most = rows[0].conflicts;
  const cell = ({ conflicts }) => {
    const number = h("b", {}, count(conflicts));
    number.style.width = `${count(most).length + 1}ch`; // so that the bars line up
    return [bar(["warn", conflicts / most]), number];
  };
  return ["Conflicts", "number", cell];
}

function keys({ keys: rows }) {
  if (!rows.length) return empty("No key was contended in this period.");
  const several = rows.some((row) => row.store !== rows[0].store);
  return table(
    [
      ["Key", "grow", (row) => [several && muted(row.store, " "), keyLink(row.store, row.key)]],
      conflictsColumn(rows),
      ["Rate", "number muted", (row) => percent(row.conflicts, row.writes)],
    ],
    rows,
  );
}

function pairs({ pairs: rows }) {
  if (!rows.length) return empty("Nobody conflicted in this period.");
  const rival = (row) => (row.rival === null ? muted("not on record") : principalLink(row.rival, [row.principal]));
  return table(
    [
      ["Writer", "half", (row) => principalLink(row.principal, row.rival)],
      ["Clashed with", "half", rival],
      conflictsColumn(rows),
    ],
    rows,
  );
}

function principals({ principals: rows, until }) {
  if (!rows.length) return empty("Nobody wrote in this period.");
  const other = ({ attempted, outcomes: { applied = 0, conflict = 0 } }) => attempted - applied - conflict;
  const shares = (row) => {
    if (!row.attempted) return muted("quiet in this period");
    const { applied = 0, conflict = 0 } = row.outcomes;
    const parts = [["good", applied], ["warn", conflict], ["plain", other(row)]];
    return bar(...parts.map(([tone, number]) => [tone, number / row.attempted]));
  };
  const number = (value) => (value ? count(value) : muted("0"));
  const listed = ({ outcomes }) => Object.entries(outcomes).map(([name, n]) => `${name} ${n}`).join(", ");
  const legend = (tone, title) => [h("i", { class: `swatch ${tone}` }), title];
  return table(
    [
      ["Principal", "name", (row) => principalLink(row.principal)],
      ["Outcomes", "shares", shares],
      ["Attempted", "number", (row) => number(row.attempted)],
      [legend("good", "Applied"), "number", (row) => number(row.outcomes.applied)],
      [legend("warn", "Conflict"), "number", (row) => number(row.outcomes.conflict)],
      [legend("plain", "Other"), "number", (row) => h("span", { title: listed(row) }, number(other(row)))],
      ["Last attempt", "number", (row) => ago(row.lastAttempt, until)],
      ["Last applied", "number", (row) => ago(row.lastApplied, until)],
    ],
    rows,
  );
}
