// What an item holds, and what a write changed in it.

import { h, muted } from "./dom.js";
import { plural } from "./format.js";
import { chosen, prose } from "./text.js";

const SHOWN_AT_FIRST = 20_000; // characters: a page of whole texts could take seconds to lay out
const TONES = { "+": "good", "-": "bad", " ": "" };

/** `draw` makes nodes of a text. */
function block(kind, text, draw) {
  const frame = (attributes, ...children) => h("pre", { class: kind, tabindex: 0, ...attributes }, children);
  if (text.length <= SHOWN_AT_FIRST) return frame({}, draw(text));
  const showAll = ({ target }) => target.closest("pre").replaceChildren(...frame({}, draw(text)).childNodes);
  const button = h("button", { type: "button", onclick: showAll }, `Show all ${plural(text.length, "character")}`);
  return Object.assign(frame({}, draw(text.slice(0, SHOWN_AT_FIRST)), h("div", {}, button)), { madeFrom: text });
}

function row(text) {
  if (!(text[0] in TONES)) return h("div", { class: "muted" }, prose(text));
  return h("div", { class: TONES[text[0]] }, h("span", { class: "sign" }, text[0]), prose(text.slice(1)));
}

const rows = (text) => text.replace(/\n$/, "").split("\n").map(row);

export const diff = (changes) => block("diff", changes, rows);
export const content = (value) => block("content", typeof value === "string" ? value : JSON.stringify(value, null, 2), prose);

/** A call's arguments. A text is shown with its lines, not as JSON would spell them. */
export const fields = (values) =>
  h("div", { class: "fields" }, Object.entries(values).map(([name, value]) => [h("code", {}, muted(chosen(name))), content(value)]));
