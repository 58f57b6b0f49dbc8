// Signs in, and then shows the page that the address names.

import { signIn } from "./frame/operator.js";
import { followFilters } from "./journal/filters.js";
import { byId } from "./common/dom.js";
import { keepFresh, redraw } from "./common/feeds.js";
import { choosePlace } from "./common/place.js";
import { elsewhere, go, page, since, view } from "./common/view.js";
import "./frame/stores.js";
import "./frame/loss.js";
import "./overview/overview.js";
import "./memory/memory.js";
import "./item/item.js";
import "./principal/principal.js";
import "./review/review.js";
import "./revert/result.js";

let shown = {};

const section = () => view().has("at") && `${view().get("at")}-section`;

function follow() {
  getSelection().removeAllRanges(); // It would hold the previous view in place.
  const subject = JSON.stringify(["page", "item", "in", "who", "revert"].map((name) => view().get(name)));
  const moved = subject !== shown.subject;
  choosePlace(shown.address, { moved, section: section() });
  document.body.dataset.page = page();
  for (const each of document.querySelectorAll(".page")) each.hidden = each.id !== page();
  for (const link of document.querySelectorAll("a[data-page]")) {
    link.href = elsewhere({ page: link.dataset.page });
    link.ariaCurrent = link.dataset.page === page() ? "page" : null;
  }
  for (const radio of byId("period").elements) radio.checked = radio.value === since() && !view().has("from");
  followFilters(moved);
  if (moved && shown.subject) byId(page()).focus({ preventScroll: true });
  shown = { subject, address: location.hash };
  redraw();
}

addEventListener("hashchange", () => view().has("token") && location.reload());
if (await signIn()) {
  byId("store").addEventListener("change", ({ target }) => go({ store: target.value || null }));
  byId("period").addEventListener("change", ({ target }) => go({ since: target.value, from: null, to: null }));
  // A link to where the address already points changes nothing.
  addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && byId(section())?.scrollIntoView());
  addEventListener("hashchange", follow);
  keepFresh();
  follow();
}
