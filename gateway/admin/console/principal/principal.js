// A principal's page: what it did in a period, and how to stop it and put that back.

import { lacking, may } from "../frame/operator.js";
import { hasHistory, sharedStores } from "../frame/stores.js";
import { suspendButton, suspended, suspensionNotices } from "../frame/suspension.js";
import { reverts } from "../journal/actions.js";
import { applyFilters, outcomeFilter, paged, paging, restAfterSearch } from "../journal/filters.js";
import { timeline } from "../journal/timeline.js";
import { preview } from "../revert/dialog.js";
import { badge, button, byId, empty, h, joined } from "../common/dom.js";
import { feed, panels } from "../common/feeds.js";
import { show } from "../common/patch.js";
import { backwards, period, periodInWords } from "../common/period.js";
import { chosen } from "../common/text.js";
import { address, page, view } from "../common/view.js";
import { refusals } from "./refusals.js";

const CONFLICTS_SHOWN = 5, REFUSALS_READ = 200;

const here = () => page() === "principal";
const who = () => view().get("who");
const entries = (more) => ["journal", { store: view().get("store"), principal: who(), ...period(), order: "newest", ...more }];

const changedStores = feed({ question: () => here() && ["changed-stores", { principal: who(), ...period() }], rests: () => 10 });

/** The period is the one in the fields, even if Filter has not been pressed. */
function revert(store) {
  if (!applyFilters(byId("principal-filters"))) return;
  if (backwards()) return byId("changes").scrollIntoView({ block: "nearest" });
  const { since, until } = period();
  preview(["Revert what ", chosen(who()), ` changed in ${store} `, periodInWords()], { store, principal: who(), since, ...(until && { until }) });
}

/** A store that it has not changed has a button too, since a longer period may have been typed. */
function revertButtons(changed) {
  const others = view().has("store") ? [view().get("store")] : sharedStores();
  const stores = [...new Set([...changed, ...others])].filter(hasHistory);
  return stores.map((store) => button(stores.length > 1 ? `Revert in ${store}…` : "Revert…", () => revert(store)));
}

function showHeading() {
  const changed = changedStores.answer?.stores ?? [];
  const named = (store) => [h("b", {}, chosen(store)), !hasHistory(store) && " (no history, so no revert)"];
  show(byId("principal-title"), chosen(who()), suspended().includes(who()) && [" ", badge("bad", "suspended")]);
  show(
    byId("principal-facts"),
    h("span", {}, "What it did ", periodInWords()),
    changed.length > 0 && h("span", {}, "It changed ", joined(changed.map(named))),
  );
  show(byId("principal-actions"), may("operate") ? [suspendButton(who()), revertButtons(changed)] : lacking("Suspending or reverting", "operate"));
  show(byId("principal-notices"), suspensionNotices(who()), reverts((entry) => entry.subject === who()));
}

function changes(answer) {
  if (backwards()) return empty(backwards());
  return paged(answer, timeline, view().has("outcome") ? "No entry matches." : "It changed nothing in this period.");
}

feed({
  question: () => here() && entries({ ...(view().has("outcome") ? outcomeFilter() : { lane: "writes" }), ...paging() }),
  rests: restAfterSearch,
  draw(answer, failure) {
    showHeading();
    show(byId("changes-title"), view().has("outcome") ? "Entries" : "Changes");
    panels({ changes })(answer, failure);
    show(byId("changes-note"), !may("content") && lacking("Seeing diffs", "content"));
  },
});

/** A section for one lane of the journal. It is there only if it has entries, and no outcome is chosen. */
function section(lane, limit, content) {
  feed({
    question: () => here() && entries({ lane, limit }),
    draw(answer) {
      const wanted = answer?.entries.length > 0 && !view().has("outcome");
      byId(`${lane}-section`).hidden = !wanted;
      show(byId(lane), wanted && content(answer));
    },
  });
}

const every = (outcome, title) => h("a", { class: "button", href: address({ outcome }) }, title);

section("conflicts", CONFLICTS_SHOWN, (answer) => [timeline(answer.entries), answer.next && h("footer", {}, every("conflict", "All its conflicts"), every("held", "All its held writes"))]);
section("refusals", REFUSALS_READ, refusals);
