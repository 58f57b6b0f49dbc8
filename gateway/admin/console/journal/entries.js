// Journal entries, as rows.

import { badge, h, joined, muted, table } from "../shared/dom.js";
import { count, moment, outcome, plural } from "../shared/format.js";
import { chosen } from "../shared/text.js";
import { address, keyLink, principalLink } from "../shared/view.js";

const KEYS_SHOWN = 3;
const NO_STORE = "*";

export const verdict = (entry) => outcome(entry.merged ? "merged" : entry.outcome);
export const author = ({ principal }) => (principal === null ? muted("–") : principalLink(principal));

export function detail(entry) {
  if (entry.outcome === "drift") return "changed around the gateway";
  const { mode, reason, rivals, convergent, reverts, subject, forgotten, notKept } = entry;
  const parts = [
    mode === "observe" && badge("warn", "would be refused"),
    reason?.replaceAll("_", " "),
    rivals?.length > 0 && [muted("against "), joined(rivals.map(principalLink))],
    convergent && muted("(same value)"),
    reverts?.length > 0 && `undoes ${plural(reverts.length, "write")}`,
    subject && principalLink(subject),
    entry.count !== undefined && muted(`(${count(entry.count)} ${entry.outcome === "reverted" ? "put back" : "erased"})`),
    notKept && badge("plain", "too large to keep"),
    forgotten && badge("plain", "partly forgotten"),
  ];
  return parts.filter(Boolean).map((part, index) => [index > 0 && " ", part]);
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
  ["Keys", "line bare", keyLinks],
  ["Detail", "detail line bare", detail],
  ["Entry", "extra", identifiers],
];

export const entryTable = (entries) => h("div", { class: "rows stacked" }, table(COLUMNS, entries, (entry) => entry.id));
