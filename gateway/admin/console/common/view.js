// What is being looked at lives in the address, so that a view can be shared and Back works.

import { h } from "./dom.js";
import { chosen } from "./text.js";

export const view = () => new URLSearchParams(location.hash.slice(1));
export const since = () => view().get("since") ?? "15m";

export function page() {
  if (view().has("item")) return "item";
  if (view().has("revert")) return "result";
  if (view().has("who")) return "principal";
  return ["memory", "review"].find((each) => each === view().get("page")) ?? "overview";
}

/** A change to null removes that part. Unless it is named, the journal's page goes back to the first. */
export function address(changes, from = view()) {
  for (const [name, value] of Object.entries({ older: null, at: null, ...changes })) {
    from.delete(name);
    for (const each of [value ?? []].flat()) from.append(name, each);
  }
  return `#${from}`;
}

/** Another page keeps only the store and the period. */
export const elsewhere = (parts) =>
  address({ store: view().get("store"), since: view().get("since"), ...parts }, new URLSearchParams());

export function go(changes) {
  location.hash = address(changes);
}

/** A very large entry has only the start of a key, and its digest. No page can be found by that. */
export function keyLink(store, key, more) {
  if (/…#[0-9a-f]{24}$/.test(key)) return h("span", { class: "key" }, chosen(key));
  return h("a", { href: elsewhere({ in: store, item: key, ...more }), class: "key" }, chosen(key));
}

export const principalLink = (who) => h("a", { href: elsewhere({ who }) }, chosen(who));
export const revertLink = (store, id, title) => h("a", { href: elsewhere({ in: store, revert: id }) }, title);
