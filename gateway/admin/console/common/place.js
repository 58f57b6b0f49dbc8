// Keeps the reader's place and focus while a view is filled, after Back, and after a reload.
// The browser would restore them before the rows are there.

import { byId } from "./dom.js";

const places = new Map(JSON.parse(sessionStorage.getItem("place"))); // by address
let wanted = null;

/** A selector that finds the same element once the page has been drawn anew. */
function selector(element) {
  if (element.id) return `#${element.id}`;
  const parent = element.parentElement.closest("[id], [data-id]");
  const name = ["data-id", "name", "href"].find((each) => element.hasAttribute(each));
  const own = name ? `[${name}="${CSS.escape(element.getAttribute(name))}"]` : "";
  return `${selector(parent)} ${element.localName}${own}`;
}

function present() {
  const focused = document.activeElement;
  if (!focused?.matches("#console :is(a, button, input, select)")) return { y: scrollY };
  const { top } = focused.getBoundingClientRect();
  return { y: scrollY, focus: selector(focused), top: top >= 0 && top < innerHeight ? top : null };
}

/** Call it before the view at the address `left` is taken down. `left` is undefined at first. */
export function choosePlace(left, { moved, section }) {
  const here = wanted ?? present(), known = places.get(location.hash);
  if (left !== undefined) places.set(left, here);
  if (section) wanted = (moved && known) || { section };
  else wanted = moved ? (known ?? { y: 0 }) : here;
}

/** Call it after each drawing. */
export function keepPlace(loading) {
  if (!wanted) return;
  const { y, focus, top, section } = wanted;
  const element = focus && document.querySelector(focus);
  if (element) element.focus({ preventScroll: true });
  if (section) byId(section)?.scrollIntoView();
  else scrollTo(0, element && top !== null ? scrollY + element.getBoundingClientRect().top - top : y);
  if (!loading) wanted = null;
}

history.scrollRestoration = "manual";
for (const name of ["wheel", "pointerdown", "keydown", "input"]) addEventListener(name, () => (wanted = null), { capture: true, passive: true });
addEventListener("pagehide", () => sessionStorage.setItem("place", JSON.stringify([[location.hash, wanted ?? present()]])));
