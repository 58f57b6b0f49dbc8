// Journal entries as a story: each write with its diff, and the way back.

import { get } from "../shared/api.js";
import { diff } from "../shared/content.js";
import { h, muted } from "../shared/dom.js";
import { author, detail, verdict } from "./entries.js";
import { redraw } from "../shared/feeds.js";
import { count, moment, TONES } from "../shared/format.js";
import { may } from "../frame/operator.js";
import { revertButton } from "../revert/dialog.js";
import { hasHistory } from "../frame/stores.js";
import { chosen } from "../shared/text.js";
import { keyLink } from "../shared/view.js";

const KEYS_SHOWN = 3;
const PATIENCE_MS = 30_000, RETRY_MS = 10_000;

let diffs = new Map(), earlier; // Only those on show are kept.
let queue = Promise.resolve(); // One at a time, so that the browser has connections left for the rest.

function diffOf(parameters) {
  const name = JSON.stringify(parameters);
  let found = diffs.get(name) ?? earlier.get(name);
  if (!found || found.retry < Date.now()) {
    found = { note: "Loading…" };
    const load = () => get("diff", parameters, { signal: AbortSignal.timeout(PATIENCE_MS) }).then(
      ({ changes }) => Object.assign(found, { changes, note: "This version's content is not kept." }),
      ({ message }) => Object.assign(found, { note: message, retry: Date.now() + RETRY_MS }),
    );
    queue = queue.then(() => diffs.get(name) === found && load().then(redraw));
  }
  diffs.set(name, found);
  return found.changes ? diff(found.changes) : h("p", { class: "muted" }, found.note);
}

/** Undefined if it is not known. */
export const revisionOf = (revisions, key) => (Object.hasOwn(revisions ?? {}, key) ? (revisions[key] ?? "absent") : undefined);

export function changed({ before, after }, key) {
  return revisionOf(after, key) !== undefined && revisionOf(after, key) !== revisionOf(before, key);
}

function change(entry, key, heading) {
  const [before, after] = [entry.before, entry.after].map((revisions) => revisionOf(revisions, key));
  const known = before && changed(entry, key);
  const revisions = (before || after) && h("code", { class: "muted" }, before ?? "?", " → ", after ?? "?");
  const shown = known && may("content") && hasHistory(entry.store);
  return h("div", { class: "change" }, h("p", {}, heading, revisions), shown && diffOf({ store: entry.store, key, before, after }));
}

function actions(entry, key, current) {
  const { id, store, principal } = entry;
  if (!may("operate") || !hasHistory(store)) return null;
  const revision = key !== undefined && changed(entry, key) && revisionOf(entry.after, key);
  const undo = principal !== null && entry.keys.some((each) => changed(entry, each));
  return [
    undo && revertButton("Undo", ["Undo the write of ", moment(entry.time), " by ", chosen(principal)], { store, entry: id }),
    revision && revision !== current && revertButton("Restore", ["Restore ", chosen(key), " as of ", moment(entry.time)], { store, key, revision }),
  ];
}

/** For one item, `key` is its key and `current` the revision that it has now. */
export function timeline(entries, { key, current } = {}) {
  [earlier, diffs] = [diffs, new Map()];
  const step = (entry) => {
    const others = entry.keys.length - (key === undefined ? KEYS_SHOWN : 1);
    const named = (each) => change(entry, each, [keyLink(entry.store, each), muted("in ", chosen(entry.store))]);
    const header = h(
      "header",
      {},
      verdict(entry),
      key !== undefined && entry.principal !== null && h("b", {}, author(entry)),
      entry.tool !== null && h("code", {}, chosen(entry.tool)),
      h("span", {}, detail(entry)),
      h("span", { class: "end" }, moment(entry.time), actions(entry, key, current)),
    );
    return h(
      "li",
      { "data-id": entry.id },
      h("i", { class: `dot ${TONES[entry.merged ? "merged" : entry.outcome] ?? "plain"}` }),
      header,
      key === undefined ? entry.keys.slice(0, KEYS_SHOWN).map(named) : change(entry, key),
      others > 0 && h("p", { class: "muted" }, `and ${count(others)} more in the same call`),
    );
  };
  return h("ol", { class: "timeline" }, entries.map(step));
}
