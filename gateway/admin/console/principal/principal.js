// A principal's page: what it did in a period, and how to stop it and put that back.

import { badge, byId, h, muted, notice } from "../shared/dom.js";
import { feed, panels } from "../shared/feeds.js";
import { outcomeFilter, paged, paging, restAfterSearch } from "../journal/filters.js";
import { moment } from "../shared/format.js";
import { lacking, may } from "../frame/operator.js";
import { show } from "../shared/patch.js";
import { revertButton } from "../revert/dialog.js";
import { hasHistory, sharedStores } from "../frame/stores.js";
import { suspendButton, suspended, suspendProblem } from "../frame/suspension.js";
import { chosen } from "../shared/text.js";
import { timeline } from "../journal/timeline.js";
import { page, since, view } from "../shared/view.js";

const period = () => ({ since: view().get("from") ?? since(), until: view().get("to") });

function periodInWords() {
  const { since: start, until } = period();
  const from = view().has("from") ? ["from ", moment(start)] : `in the last ${start}`;
  return [from, until && [" until ", moment(until)], (until || view().has("from")) && " UTC"];
}

/** Its private stores are known by its entries. */
function revertButtons(principal, entries) {
  const known = view().has("store") ? [view().get("store")] : [...sharedStores(), ...entries.map((entry) => entry.store)];
  const stores = [...new Set(known)].filter(hasHistory);
  const { since: start, until } = period();
  return stores.map((store) => {
    const title = ["Revert what ", chosen(principal), ` changed in ${store} `, periodInWords()];
    const selection = { store, principal, since: start, ...(until && { until }) };
    return revertButton(stores.length > 1 ? `Revert in ${store}…` : "Revert…", title, selection);
  });
}

function showHeading(principal, entries) {
  const stopped = suspended().includes(principal);
  show(byId("principal-title"), chosen(principal), stopped && [" ", badge("bad", "suspended")]);
  show(byId("principal-facts"), h("span", {}, "What it did ", periodInWords()));
  show(byId("principal-actions"), may("operate") ? [suspendButton(principal), revertButtons(principal, entries)] : lacking("Suspending or reverting", "operate"));
  show(
    byId("principal-notices"),
    suspendProblem(principal),
    stopped && notice("bad", "Its calls are refused on every store and replica. ", muted("What it has written stays until you revert it.")),
  );
}

const changes = (answer) => paged(answer, timeline, view().has("outcome") ? "No entry matches." : "It has no entry in this period.");

feed({
  question() {
    const whose = { store: view().get("store"), principal: view().get("who") };
    return page() === "principal" && ["journal", { ...whose, ...period(), ...outcomeFilter(), order: "newest", ...paging() }];
  },
  rests: restAfterSearch,
  draw(answer, failure) {
    showHeading(view().get("who"), answer?.entries ?? []);
    panels({ changes })(answer, failure);
    show(byId("changes-note"), !may("content") && lacking("Seeing diffs", "content"));
  },
});
