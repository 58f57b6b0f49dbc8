// An item's page: what it holds, who wrote and read that, and how it came to.

import { lacking, may } from "../frame/operator.js";
import { hasHistory } from "../frame/stores.js";
import { changed, revisionOf } from "../journal/change.js";
import { author } from "../journal/entries.js";
import { outcomeFilter, paged, paging, restAfterSearch } from "../journal/filters.js";
import { readerList } from "../journal/readers.js";
import { timeline } from "../journal/timeline.js";
import { revertButton } from "../revert/dialog.js";
import { content } from "../common/content.js";
import { badge, byId, empty, h, muted, remark } from "../common/dom.js";
import { feed, panels } from "../common/feeds.js";
import { moment, sentence } from "../common/format.js";
import { show } from "../common/patch.js";
import { endIn, instant } from "../common/period.js";
import { chosen } from "../common/text.js";
import { address, elsewhere, page, view } from "../common/view.js";
import { blame } from "./blame.js";

const SEARCHED = 100;

const here = () => page() === "item";
const item = () => ({ store: view().get("in"), key: view().get("item") });
const then = () => instant(endIn("asof"));

function origin(entry) {
  if (entry.principal !== null) return ["Last written by ", h("b", {}, author(entry)), ", "];
  return entry.outcome === "baseline" ? "First seen by a scan, " : "Changed around the gateway, and noticed ";
}

// The list below may be filtered, or on an old page, so it cannot say who wrote last.
const newest = feed({
  question: () => here() && ["journal", { ...item(), lane: "writes", order: "newest", limit: SEARCHED }],
  draw() {
    const { store, key } = item(), entry = lastWrite();
    const revision = entry && revisionOf(entry.after, key);
    show(byId("item-title"), chosen(key));
    show(
      byId("item-facts"),
      store !== null && h("span", {}, "In ", h("a", { href: elsewhere({ page: "memory", store }) }, chosen(store))),
      entry && h("span", {}, origin(entry), moment(entry.time), " UTC"),
      revision === "absent" ? badge("plain", "deleted") : revision && h("span", {}, "Revision ", h("code", {}, revision)),
    );
  },
});

function lastWrite() {
  const wrote = (entry) => changed(entry, item().key) || (!entry.after && entry.outcome === "applied");
  return newest.answer?.entries.find(wrote) ?? (then() ? undefined : held.answer?.entry);
}

const wantsBlame = () => hasHistory(item().store) && !view().has("plain") && !then();
const blamed = feed({ question: () => here() && may("content") && wantsBlame() && ["blame", item()], rests: () => 20 });

function holds({ state, reason, note, revision, ...found }) {
  const remarks = [note, blamed.failure?.message].map((each) => each && remark(sentence(each)));
  if (state === "absent") return [remarks, empty(then() ? "This item did not exist then." : "This item does not exist.")];
  if (!("content" in found)) return empty(sentence(reason));
  // Authors are slower to come than content, and must not stand beside another version.
  return [remarks, blamed.answer?.lines?.length && blamed.answer.revision === revision ? blame(blamed.answer.lines) : content(found.content)];
}

function choices(answer) {
  const link = (title, changes) => h("a", { href: address(changes), "data-id": "other" }, title);
  if (!then()) return hasHistory(item().store) && (view().has("plain") ? link("Who wrote each line", { plain: null }) : link("Plain text", { plain: "1" }));
  const title = ["Restore ", chosen(item().key), " as of ", moment(then())];
  return [link("As it is", { asof: null }), " ", may("operate") && answer?.revision && revertButton("Restore this", title, { ...item(), revision: answer.revision })];
}

const held = feed({
  question: () => here() && may("content") && ["item", { ...item(), at: endIn("asof") }],
  rests: () => 20,
  draw(answer, failure) {
    show(byId("holds-title"), then() ? ["What it held at ", moment(then()), " UTC"] : "What it held when last seen");
    show(byId("holds-choices"), choices(answer));
    panels({ holds })(answer, failure);
  },
});

feed({ question: () => here() && ["readers", item()], rests: () => 20, draw: panels({ readers: (answer) => readerList(answer, false) }) });

function history(answer) {
  const { key } = item(), current = revisionOf(lastWrite()?.after, key);
  const nothing = view().has("outcome") ? "No entry matches." : "The journal has no entry for this item.";
  return paged(answer, (entries) => timeline(entries, { key, current }), nothing);
}

feed({
  question: () => here() && ["journal", { ...item(), ...outcomeFilter(), ...paging() }],
  rests: restAfterSearch,
  draw(answer, failure) {
    panels({ history })(answer, failure);
    if (!may("content")) show(byId("holds"), lacking("Seeing content and diffs", "content"));
    let note = !may("operate") && lacking("Restoring a version", "operate");
    if (hasHistory(item().store) === false) note = remark(muted("This store keeps no versions. Set ", h("code", {}, "history"), " on it for diffs, and to restore."));
    show(byId("history-note"), answer && note);
  },
});
