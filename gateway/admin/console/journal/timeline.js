// Journal entries as a story: each write with its diff, and the way back.

import { may } from "../frame/operator.js";
import { hasHistory } from "../frame/stores.js";
import { revertButton } from "../revert/dialog.js";
import { h, muted } from "../common/dom.js";
import { count, moment, TONES } from "../common/format.js";
import { chosen } from "../common/text.js";
import { keyLink } from "../common/view.js";
import { undoneMarks } from "./actions.js";
import { change, changed, revisionOf } from "./change.js";
import { conflict } from "./conflict.js";
import { author, detail, folded, verdict } from "./entries.js";

const KEYS_SHOWN = 3;

function undoButton(entry) {
  const { id, store, principal, time } = entry;
  if (entry.outcome === "baseline" || !entry.keys.some((each) => changed(entry, each))) return null;
  const title = principal === null ? ["Undo the change that was found at ", moment(time)] : ["Undo the write of ", moment(time), " by ", chosen(principal)];
  return revertButton("Undo", title, { store, entry: id });
}

/** The version that an entry found has a button of its own if no entry on show left it. */
function restoreButtons(entry, entries, key, current) {
  if (key === undefined || !changed(entry, key)) return null;
  const [before, after] = [entry.before, entry.after].map((revisions) => revisionOf(revisions, key));
  const button = (label, when, revision) =>
    revision !== current && revertButton(label, ["Restore ", chosen(key), when, moment(entry.time)], { store: entry.store, key, revision });
  const unlisted = before && before !== "absent" && !entries.some((each) => revisionOf(each.after, key) === before);
  return [button("Restore", " as of ", after), unlisted && button("Restore the version before", " as it was before ", before)];
}

/** For one item, `key` is its key and `current` the revision that it has now. */
export function timeline(entries, { key, current } = {}) {
  const undoneMark = undoneMarks(entries, key), named = key === undefined;
  const step = (entry) => {
    const keys = named ? entry.keys.slice(0, KEYS_SHOWN) : [key], others = entry.keys.length - keys.length;
    const undone = undoneMark(entry), operable = may("operate") && hasHistory(entry.store);
    const heading = (each) => named && [keyLink(entry.store, each), muted("in ", chosen(entry.store))];
    const header = h(
      "header",
      {},
      verdict(entry),
      !named && entry.principal !== null && h("b", {}, author(entry)),
      entry.tool !== null && h("code", {}, chosen(entry.tool)),
      h("span", {}, detail(entry)),
      h("span", { class: "end" }, moment(entry.time), operable && [!undone?.whole && undoButton(entry), restoreButtons(entry, entries, key, current)]),
    );
    return h(
      "li",
      { "data-id": entry.id },
      h("i", { class: `dot ${TONES[entry.merged ? "merged" : entry.outcome] ?? "plain"}` }),
      header,
      undone?.mark,
      entry.outcome === "conflict" ? conflict(entry, keys, named) : keys.map((each) => change(entry, each, heading(each))),
      others > 0 && h("p", { class: "muted" }, `and ${count(others)} more ${entry.tool === null ? "found with it" : "in the same call"}`),
    );
  };
  return h("ol", { class: "timeline" }, folded(entries).map(step));
}
