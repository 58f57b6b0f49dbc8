// What one entry did to one item.

import { may } from "../frame/operator.js";
import { hasHistory } from "../frame/stores.js";
import { diff } from "../common/content.js";
import { h } from "../common/dom.js";
import { detailOf } from "../common/feeds.js";

/** Undefined if it is not known. */
export const revisionOf = (revisions, key) => (Object.hasOwn(revisions ?? {}, key) ? (revisions[key] ?? "absent") : undefined);

export function changed({ before, after }, key) {
  return revisionOf(after, key) !== undefined && revisionOf(after, key) !== revisionOf(before, key);
}

export const showsContent = (store) => may("content") && hasHistory(store);

/** `draw(answer)` gives something false if there is nothing to show, and `missing` is said in its place. */
export function loaded({ answer, failure }, draw, missing) {
  return (answer && draw(answer)) || h("p", { class: "muted" }, answer ? missing : (failure?.message ?? "Loading…"));
}

export function change(entry, key, heading) {
  const { store, outcome } = entry, [before, after] = [entry.before, entry.after].map((revisions) => revisionOf(revisions, key));
  const start = before ?? (outcome === "baseline" && "absent");
  const revisions = (before || after) && h("code", { class: "muted" }, before ?? "?", " → ", after ?? "?");
  const found = start && changed(entry, key) && showsContent(store) && detailOf("diff", { store, key, before: start, after });
  const changes = found && loaded(found, (answer) => answer.changes && diff(answer.changes), "This version's content is not kept.");
  return h("div", { class: "change" }, h("p", {}, heading, revisions), changes);
}
