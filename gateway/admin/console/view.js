// What is being looked at lives in the address, so that a view can be shared and Back works.

import { chosen, h } from "./dom.js";

export const view = () => new URLSearchParams(location.hash.slice(1));

/** A change to null removes that part. */
export function address(changes) {
  const next = view();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) next.delete(name);
    else next.set(name, value);
  }
  return `#${next}`;
}

export function go(changes) {
  location.hash = address(changes);
}

/** `row` tells apart the links of one table that lead to the same place. */
function link(changes, text, row, kind) {
  const id = JSON.stringify([changes, row]);
  return h("a", { href: address(changes), class: kind, "data-id": id }, chosen(text));
}

export const keyLink = (store, key, row) => link({ in: store, item: key }, key, row, "key");
export const principalLink = (principal, row) => link({ principal }, principal, row, "principal");
