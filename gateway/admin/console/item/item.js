// An item's page: what it holds, and how it came to.

import { content } from "../shared/content.js";
import { badge, byId, empty, h, muted } from "../shared/dom.js";
import { author } from "../journal/entries.js";
import { feed, panels } from "../shared/feeds.js";
import { outcomeFilter, paged, paging, restAfterSearch } from "../journal/filters.js";
import { moment, sentence } from "../shared/format.js";
import { lacking, may } from "../frame/operator.js";
import { show } from "../shared/patch.js";
import { hasHistory } from "../frame/stores.js";
import { chosen } from "../shared/text.js";
import { changed, revisionOf, timeline } from "../journal/timeline.js";
import { page, view } from "../shared/view.js";

const SEARCHED = 100;

const here = () => page() === "item";
const item = () => ({ store: view().get("in"), key: view().get("item") });

// The list below may be filtered, or on an old page, so it cannot say who wrote last.
const newest = feed({
  question: () => here() && ["journal", { ...item(), order: "newest", limit: SEARCHED }],
  draw() {
    const { store, key } = item(), entry = lastWrite();
    const revision = entry && revisionOf(entry.after, key);
    const who = entry && (entry.principal === null ? "Changed around the gateway, and noticed " : ["Last written by ", h("b", {}, author(entry)), ", "]);
    show(byId("item-title"), chosen(key));
    show(
      byId("item-facts"),
      store !== null && h("span", {}, "In ", h("b", {}, chosen(store))),
      entry && h("span", {}, who, moment(entry.time), " UTC"),
      revision === "absent" ? badge("plain", "deleted") : revision && h("span", {}, "Revision ", h("code", {}, revision)),
    );
  },
});

function lastWrite() {
  const wrote = (entry) => changed(entry, item().key) || (!entry.after && entry.outcome === "applied");
  return newest.answer?.entries.find(wrote) ?? held.answer?.entry;
}

function holds({ state, reason, ...found }) {
  if (state === "absent") return empty("This item does not exist.");
  return "content" in found ? content(found.content) : empty(sentence(reason));
}

const held = feed({ question: () => here() && may("content") && ["item", item()], rests: () => 20, draw: panels({ holds }) });

function history(answer) {
  const { key } = item(), current = revisionOf(lastWrite()?.after, key);
  const nothing = view().has("outcome") ? "No entry matches." : "The journal has no entry for this item.";
  return paged(answer, (entries) => timeline(entries, { key, current }), nothing);
}

feed({
  question: () => here() && ["journal", { ...item(), ...outcomeFilter(), order: "newest", ...paging() }],
  rests: restAfterSearch,
  draw(answer, failure) {
    panels({ history })(answer, failure);
    if (!may("content")) show(byId("holds"), lacking("Seeing content and diffs", "content"));
    let note = !may("operate") && lacking("Restoring a version", "operate");
    if (hasHistory(item().store) === false) note = h("p", { class: "lacking" }, muted("This store keeps no versions. Set ", h("code", {}, "history"), " on it for diffs, and to restore."));
    show(byId("history-note"), answer && note);
  },
});
