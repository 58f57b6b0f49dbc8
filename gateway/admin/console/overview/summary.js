// The panels that /api/v1/summary fills.

import { badge, bar, empty, h, muted, table } from "../common/dom.js";
import { ago, count, percent, plural } from "../common/format.js";
import { keyLink, principalLink } from "../common/view.js";

export function figures({ writes, conflicts, observed, merged, outcomes }) {
  const { applied = 0, drift = 0, unknown = 0, not_applied: lost = 0, partial = 0 } = outcomes;
  const figure = (title, value, note, tone) =>
    h("div", {}, h("dt", {}, title), h("dd", { class: `value ${tone || ""}` }, value), h("dd", {}, note));
  const refused = observed ? `${count(observed)} let through by observe mode` : "refused, and the writer told";
  return h(
    "dl",
    {},
    figure("Conflict rate", percent(conflicts, writes), `of ${plural(writes, "write")}`, conflicts && "warn"),
    figure("Conflicts", count(conflicts), refused),
    figure("Merged", count(merged), "stale, but both changes kept", merged && "calm"),
    figure("Applied", count(applied), "written and read back"),
    figure("Drift", count(drift), "changes around the gateway", drift && "odd"),
    figure("Unknown", count(unknown), "sent, but not answered", unknown && "bad"),
    figure("Not applied", count(lost + partial), partial ? `${count(partial)} of them in part` : "accepted, but not stored", lost + partial && "bad"),
  );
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

export function keys({ keys: rows }) {
  if (!rows.length) return empty("No key was contended in this period.");
  const several = rows.some((row) => row.store !== rows[0].store);
  const columns = [
    several && ["Store", "name muted", (row) => row.store],
    ["Key", "grow", (row) => keyLink(row.store, row.key)],
    conflictsColumn(rows),
    ["Rate", "number muted", (row) => percent(row.conflicts, row.writes)],
  ];
  return table(columns.filter(Boolean), rows, (row) => [row.store, row.key]);
}

export function pairs({ pairs: rows }) {
  if (!rows.length) return empty("Nobody conflicted in this period.");
  const columns = [
    ["Writer", "half", (row) => principalLink(row.principal)],
    ["Clashed with", "half", ({ rival }) => (rival === null ? muted("not on record") : principalLink(rival))],
    conflictsColumn(rows),
  ];
  return table(columns, rows, (row) => [row.principal, row.rival]);
}

/** `standing(row)` gives a badge for a principal that is being kept out. */
export function principals({ principals: rows, until }, standing) {
  if (!rows.length) return empty("Nobody wrote in this period.");
  const other = ({ attempted, outcomes: { applied = 0, conflict = 0 } }) => attempted - applied - conflict;
  const shares = (row) => {
    if (standing(row)) return standing(row);
    const refused = row.turnedAway > 0 && h("div", {}, badge("warn", `${count(row.turnedAway)} turned away`));
    if (!row.attempted) return refused || muted("quiet in this period");
    const plain = Math.max((row.outcomes.applied ?? 0) - row.merged - row.observed, 0);
    const parts = [["good", plain], ["calm", row.merged], ["warn", row.conflicts], ["plain", other(row)]];
    return [bar(...parts.map(([tone, number]) => [tone, number / row.attempted])), refused];
  };
  const number = (value) => (value ? count(value) : h("span", { class: "muted zero" }, "0"));
  const listed = ({ outcomes }) => Object.entries(outcomes).map(([name, n]) => `${name} ${n}`).join(", ");
  const legend = (tone, title) => [h("i", { class: `swatch ${tone}` }), title];
  const columns = [
    ["Principal", "name bare", (row) => principalLink(row.principal)],
    ["Outcomes", "shares bare", shares],
    ["Attempted", "number", (row) => number(row.attempted)],
    [legend("good", "Applied"), "number", (row) => number(row.outcomes.applied)],
    [legend("calm", "Merged"), "number", (row) => number(row.merged)],
    [legend("warn", "Conflicts"), "number", (row) => number(row.conflicts)],
    [legend("plain", "Other"), "number", (row) => h("span", { title: listed(row) }, number(other(row)))],
    ["Last attempt", "number", (row) => ago(row.lastAttempt, until)],
    ["Last applied", "number", (row) => ago(row.lastApplied, until)],
  ];
  return table(columns, rows, (row) => row.principal);
}
