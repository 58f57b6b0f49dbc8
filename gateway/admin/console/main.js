// Signs in, and then shows the page that the address names.

import { byId } from "./shared/dom.js";
import { followAddress, keepFresh } from "./shared/feeds.js";
import { followFilters } from "./journal/filters.js";
import { signIn } from "./frame/operator.js";
import { elsewhere, go, page, since, view } from "./shared/view.js";
import "./frame/stores.js";
import "./overview/overview.js";
import "./item/item.js";
import "./principal/principal.js";

const scrolled = new Map(); // by page: the browser would restore it before the page is there
let shown;

function follow() {
  getSelection().removeAllRanges(); // It would hold the previous view in place.
  const now = JSON.stringify(["item", "in", "who"].map((name) => view().get(name)));
  const moved = now !== shown;
  scrolled.set(shown, scrollY);
  document.body.dataset.page = page();
  for (const each of document.querySelectorAll("a.home")) each.href = elsewhere({});
  for (const radio of byId("period").elements) radio.checked = radio.value === since();
  followFilters();
  followAddress();
  if (moved && shown) byId(page()).focus({ preventScroll: true });
  if (moved) scrollTo(0, scrolled.get(now) ?? 0);
  shown = now;
  scrollToSection();
}

const scrollToSection = () => byId(`${view().get("at")}-section`)?.scrollIntoView();

addEventListener("hashchange", () => view().has("token") && location.reload());
if (await signIn()) {
  history.scrollRestoration = "manual";
  byId("store").addEventListener("change", ({ target }) => go({ store: target.value || null }));
  byId("period").addEventListener("change", ({ target }) => go({ since: target.value, from: null, to: null }));
  // A link to where the address already points changes nothing.
  addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && scrollToSection());
  addEventListener("hashchange", follow);
  keepFresh();
  follow();
}
