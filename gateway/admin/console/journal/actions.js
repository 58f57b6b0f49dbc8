// What operators have done, from the journal: who reverted what, and which writes stand undone.

import { badge, h, muted } from "../common/dom.js";
import { detailOf, feed } from "../common/feeds.js";
import { count, moment, plural } from "../common/format.js";
import { chosen } from "../common/text.js";
import { page, principalLink, revertLink } from "../common/view.js";

const LISTED = 5;

export const newestActions = (outcome) => ["journal", { lane: "actions", outcome, order: "newest" }];

const source = feed({ question: () => !["overview", "review"].includes(page()) && newestActions("reverted") });

export const byWhom = (name, time) => ["by ", h("b", {}, chosen(name)), " at ", moment(time), " UTC"];

/** Lists the newest reverts that `wanted` takes. */
export function reverts(wanted) {
  const line = ({ id, store, principal, subject, time, chat, count: restored, result }) =>
    h(
      "p",
      { class: `notice ${result?.stopped || result?.left ? "warn" : "plain"}`, "data-id": id },
      ["A revert ", subject && ["of what ", principalLink(subject), " wrote "], "in ", chosen(store), ", run ", byWhom(principal, time), ": "],
      [`${plural(restored, "item")} put back`, result?.left > 0 && `, ${count(result.left)} left`, result?.stopped && ", and then it stopped", ". "],
      chat && revertLink(store, chat, "See the result"),
    );
  return (source.answer?.entries ?? []).filter(wanted).slice(0, LISTED).map(line);
}

/** Gives a function that marks those of these entries that stand undone: in the item `key`, or in any. */
export function undoneMarks(entries, key) {
  const newest = source.answer?.entries[0], oldest = entries.at(-1).time;
  return (entry) => {
    if (!(newest?.time >= entry.time) || !entry.after) return null;
    const asked = { store: entry.store, since: `${oldest.slice(0, 13)}:00Z` }; // the same for an hour
    const found = detailOf("undone", asked, newest.id).answer?.undone[entry.id];
    if (!found || (key !== undefined && !found.keys.includes(key))) return null;
    const named = entry.keys.filter((each) => !entry.taken?.includes(each) && entry.before?.[each] !== entry.after[each]);
    const whole = key !== undefined || named.every((each) => found.keys.includes(each));
    const result = found.revert && [" · ", revertLink(entry.store, found.revert, "the revert")];
    return { whole, mark: h("p", { class: "undone" }, badge("odd", whole ? "undone" : "undone in part"), " ", muted(byWhom(found.by, found.time), result)) };
  };
}
