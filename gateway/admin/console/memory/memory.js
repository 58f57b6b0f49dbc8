// The Memory page: a store's items, now or at a time, and what changed in a period.

import { lacking, may } from "../frame/operator.js";
import { browsedStore as store } from "../frame/stores.js";
import { reverts } from "../journal/actions.js";
import { applyFilters, cursor } from "../journal/filters.js";
import { bringBack } from "../revert/dialog.js";
import { button, byId, empty, h, notice } from "../common/dom.js";
import { feed, panels } from "../common/feeds.js";
import { moment, sentence } from "../common/format.js";
import { show } from "../common/patch.js";
import { backwards, endIn, period } from "../common/period.js";
import { chosen } from "../common/text.js";
import { address, page, view } from "../common/view.js";
import { changeList, itemList } from "./lists.js";

const ITEMS = 50, CHANGES = 25;

const here = () => page() === "memory";
const ofChanges = () => view().get("tab") === "changes";

function question() {
  if (!here() || !store()) return null;
  const common = { store: store(), key: view().get("part"), after: cursor() };
  if (ofChanges()) return !backwards() && ["changes", { ...common, ...period(), limit: CHANGES }];
  return ["items", { ...common, text: may("content") ? view().get("text") : null, at: endIn("asof"), limit: ITEMS }];
}

const list = (answer) => (ofChanges() ? changeList : itemList)(store(), answer);
const source = feed({ question, patience: 60_000, rests: () => 20, draw: panels({ "memory-list": list }) });

/** The time is the one in the fields, even if they have not been applied. */
function goBack() {
  const form = byId(ofChanges() ? "changes-filters" : "items-filters");
  if (!applyFilters(form)) return;
  const at = ofChanges() ? period().since : endIn("asof");
  if (at) bringBack(store(), at);
  else form.elements.asof.focus();
}

function actions() {
  if (!store() || !(ofChanges() || view().has("asof"))) return null;
  if (!may("operate")) return lacking("Bringing it back", "operate");
  return button(ofChanges() ? "Bring it all back to the period's start…" : "Bring it all back to this time…", goBack);
}

function draw() {
  if (!here()) return;
  const { scannedAt, gaps = [] } = source.answer ?? {};
  const tab = (title, name) => h("a", { href: address({ tab: name }), "data-id": title, "aria-current": ofChanges() === Boolean(name) && "true" }, title);
  document.body.dataset.tab = ofChanges() ? "changes" : "items";
  byId("items-filters").elements.text.hidden = !may("content");
  show(byId("memory-title"), store() ? chosen(store()) : "No store");
  show(byId("memory-facts"), scannedAt && h("span", {}, "Last scanned at ", moment(scannedAt), " UTC"));
  show(byId("memory-actions"), actions());
  show(byId("memory-tabs"), tab("Items", null), tab("Changes", "changes"));
  show(byId("memory-notices"), gaps.map((gap) => notice("warn", "This may be incomplete. ", sentence(gap))), reverts((entry) => entry.store === store()).slice(0, 3));
  show(byId("memory-note"), !may("content") && lacking("Seeing and searching content", "content"));
  if (!question()) show(byId("memory-list"), empty(store() ? backwards() : "Choose a store that has history."));
}

feed({ draw });
