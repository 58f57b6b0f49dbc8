// Journal entries, as rows.

import { badge, h, joined, muted, table } from "../common/dom.js";
import { clock, count, moment, outcome, plural } from "../common/format.js";
import { chosen } from "../common/text.js";
import { address, keyLink, principalLink, revertLink } from "../common/view.js";

const KEYS_SHOWN = 3;
const NO_STORE = "*";
const COUNTED = { reverted: "put back", forgot: "erased" };
const REFUSALS = ["forbidden", "rate_limited", "invalid", "busy", "unavailable", "precondition_required"];

export const verdict = (entry) => outcome(entry.merged ? "merged" : entry.outcome);
export const author = ({ principal }) => (principal === null ? muted("–") : principalLink(principal));

export function detail(entry) {
  if (entry.outcome === "drift") return "changed around the gateway";
  if (entry.outcome === "baseline") return "there already when a scan first saw it";
  const { mode, reason, rivals, convergent, reverts, subject, forgotten, notKept, approvedBy, repeats } = entry;
  const parts = [
    repeats && [badge("plain", `${count(repeats.count)} times`), muted(" since ", clock(repeats.since))],
    mode === "observe" && badge("warn", "would be refused"),
    reason?.replaceAll("_", " "),
    rivals?.length > 0 && [muted("against "), joined(rivals.map(principalLink))],
    convergent && muted("(same value)"),
    reverts?.length > 0 && `undoes ${plural(reverts.length, "write")}`,
    subject && principalLink(subject),
    approvedBy && [muted("approved by "), chosen(approvedBy)],
    entry.count !== undefined && muted(`(${count(entry.count)} ${COUNTED[entry.outcome] ?? "in all"})`),
    entry.outcome === "reverted" && entry.chat && revertLink(entry.store, entry.chat, entry.result?.left ? `${count(entry.result.left)} left` : "result"),
    notKept && badge("plain", "too large to keep"),
    forgotten && badge("plain", "partly forgotten"),
  ];
  return parts.filter(Boolean).map((part, index) => [index > 0 && " ", part]);
}

/** A run of equal refusals becomes its newest, with `repeats`. */
export function folded(entries) {
  const kind = ({ outcome, reason, principal, store, tool, keys }) => JSON.stringify([outcome, reason, principal, store, tool, keys]);
  const found = [];
  for (const entry of entries) {
    const last = found.at(-1);
    if (!last || !REFUSALS.includes(entry.outcome) || kind(entry) !== kind(last)) found.push({ ...entry });
    else last.repeats = { count: (last.repeats?.count ?? 1) + 1, since: entry.time };
  }
  return found;
}

function keyLinks({ store, keys }) {
  const links = keys.slice(0, KEYS_SHOWN).map((key) => h("div", {}, keyLink(store, key)));
  return [links, keys.length > KEYS_SHOWN && muted(`and ${count(keys.length - KEYS_SHOWN)} more`)];
}

const identifiers = ({ id, traceId }) =>
  h("code", { class: "muted" }, id, traceId && [h("br"), "trace ", traceId]);

const COLUMNS = [
  ["Time (UTC)", "bare", (entry) => moment(entry.time)],
  ["Outcome", "bare", verdict],
  ["Principal", "name bare", author],
  ["Store", "name", (entry) => entry.store !== NO_STORE && h("a", { href: address({ store: entry.store }) }, chosen(entry.store))],
  ["Tool", "name", (entry) => entry.tool !== null && chosen(entry.tool)],
  ["Keys", "keys line bare", keyLinks],
  ["Detail", "detail line bare", detail],
  ["Entry", "extra", identifiers],
];

export const entryTable = (entries) => h("div", { class: "rows stacked" }, table(COLUMNS, folded(entries), (entry) => entry.id));
