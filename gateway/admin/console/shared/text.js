// Text that callers and models chose. What is invisible, or would reorder the line, is spelled out.

import { h } from "./dom.js";

// In a name also a space that a reader would miss, and whatever could be taken for a spelling.
const UNSEEN_IN_NAME = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]|(?! )\p{Zs}|^ | $|(?<= ) |\\(?=u\{)|^"(?="$)/gu;
const UNSEEN_IN_CONTENT = /((?![\t\n])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}])/u;
const TAIL = 16; // columns

const escaped = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;

export const spell = (name) => name.replace(UNSEEN_IN_NAME, escaped) || '""';

/** So that a name can be typed as it is shown. */
export function unspell(shown) {
  const character = (_, hex) => String.fromCodePoint(parseInt(hex, 16));
  return shown === '""' ? "" : shown.replace(/\\u\{((?:10|[0-9a-f])?[0-9a-f]{1,4})\}/g, character);
}

export const chosen = (name) => h("bdi", { title: spell(name) }, spell(name));

/** Where there is no room it loses its middle: paths differ at the end, and relations at the start. */
export function clipped(name) {
  const head = [...spell(name)], tail = [];
  for (let width = 0; head.length && width < TAIL; width += tail[0] > "\u2e7f" ? 2 : 1) tail.unshift(head.pop());
  const parts = [head.length > 0 && h("span", { class: "head" }, head.join("")), tail.join("")];
  return h("bdi", { class: "clipped", title: spell(name) }, parts);
}

export function prose(text) {
  const unseen = (character) => h("span", { class: "unseen" }, character === "\r" ? "\\r" : escaped(character));
  return text.split(UNSEEN_IN_CONTENT).map((part, index) => (index % 2 ? unseen(part) : part));
}
