// Changes what is on the page in place, so that a refresh takes no click, focus or selection away.

import { byId, nodes } from "./dom.js";

const waiting = new Map(); // for each place, what it is to show next
let pressed = false;

export function show(place, ...content) {
  waiting.set(place, nodes(content));
  showWaiting();
}

function isSelected(place) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(place, true);
}

function showWaiting() {
  if (pressed) return; // A row that moved between press and release would lose the click.
  for (const [place, content] of waiting) {
    if (isSelected(place)) continue;
    waiting.delete(place);
    const focused = place.contains(document.activeElement) && document.activeElement;
    patchChildren(place, content.map((each) => (each instanceof Node ? each : new Text(each))));
    if (focused) refocus(focused, place);
  }
  byId("held").hidden = !waiting.size;
}

/** If its row has gone, Tab goes on from the same panel, and not from the top of the page. */
function refocus(focused, place) {
  if (focused === document.activeElement) return;
  if (!focused.isConnected) place.tabIndex = -1;
  (focused.isConnected ? focused : place).focus({ preventScroll: true });
}

function patchChildren(parent, wanted) {
  const kind = (node) => `${node.nodeName} ${node.dataset?.id}`;
  const spare = Map.groupBy([...parent.childNodes].reverse(), kind);
  const kept = wanted.map((node) => patch(spare.get(kind(node))?.pop(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A node with `madeFrom` is left as the reader has it for as long as that stays the same. */
function patch(old, fresh) {
  if (!old || old.madeFrom !== fresh.madeFrom) {
    old?.remove();
    return fresh;
  }
  if (old.madeFrom) return old;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name) || name === "open") continue; // The reader opens and closes.
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = value; // The content policy forbids the attribute.
    else old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  if (old.type === "checkbox") old.checked = fresh.checked;
  patchChildren(old, [...fresh.childNodes]);
  return old;
}

function release() {
  pressed = false;
  setTimeout(showWaiting); // after the click
}

addEventListener("pointerdown", ({ button }) => (pressed = button === 0), true);
for (const name of ["pointerup", "pointercancel", "blur", "contextmenu"]) addEventListener(name, release);
// A drop-down list keeps the release to itself.
addEventListener("change", release, true);
addEventListener("pointermove", ({ buttons }) => pressed && !buttons && release());
addEventListener("click", ({ target }) => target.closest("button") && getSelection().removeAllRanges(), true);
document.addEventListener("selectionchange", showWaiting);
