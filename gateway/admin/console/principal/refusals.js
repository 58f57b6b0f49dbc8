// A principal's calls that wrote nothing. They stand apart, so that they cannot bury its changes.

import { detail, verdict } from "../journal/entries.js";
import { h, muted, remark, table } from "../common/dom.js";
import { count, moment } from "../common/format.js";
import { chosen } from "../common/text.js";
import { address, keyLink } from "../common/view.js";

const KEYS_SHOWN = 3;

const kind = ({ outcome, reason, store, tool }) => JSON.stringify([outcome, reason, store, tool]);

function keys(calls) {
  const all = [...new Set(calls.flatMap((entry) => entry.keys))];
  return [all.slice(0, KEYS_SHOWN).map((key) => h("div", {}, keyLink(calls[0].store, key))), all.length > KEYS_SHOWN && muted(`and ${count(all.length - KEYS_SHOWN)} more`)];
}

/** Calls that were refused alike are one row. */
export function refusals({ entries, next }) {
  const columns = [
    ["Last (UTC)", "bare", ([last]) => moment(last.time)],
    ["Outcome", "bare", ([last]) => h("a", { href: address({ outcome: last.outcome }) }, verdict(last))],
    ["Why", "bare", ([last]) => detail(last)],
    ["Store", "name", ([last]) => last.store !== "*" && chosen(last.store)],
    ["Tool", "name", ([last]) => last.tool !== null && chosen(last.tool)],
    ["Keys", "keys line bare", keys],
    ["Calls", "number", (calls) => count(calls.length)],
  ];
  const rows = [...Map.groupBy(entries, kind).values()];
  return [table(columns, rows, ([last]) => kind(last)), next && remark(muted(`These are the newest ${count(entries.length)}. Open an outcome for all of its calls.`))];
}
