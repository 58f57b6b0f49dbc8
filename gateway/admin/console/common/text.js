// Text that callers and models chose. What is invisible, or would reorder the line, is spelled out.

import { h } from "./dom.js";

// A joiner is part of the spelling between two letters of these scripts, and within an emoji.
const SCRIPTS = "Arab Syrc Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh".split(" ");
const LETTER = String.raw`(?=[\p{L}\p{M}])[${SCRIPTS.map((script) => String.raw`\p{scx=${script}}`).join("")}]`;
const IN_WORD = String.raw`(?<=${LETTER})[\u200c\u200d]${LETTER}`;
const IN_EMOJI = String.raw`(?<=\p{ExtPict}[\p{EMod}\ufe0f]?)\u200d\p{ExtPict}`;
const UNSEEN = String.raw`(?=[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}])(?!${IN_WORD}|${IN_EMOJI})[^]`;
// In a name also a space that a reader would miss, and whatever could be taken for a spelling.
const UNSEEN_IN_NAME = new RegExp(String.raw`${UNSEEN}|(?! )\p{Zs}|^ | $|(?<= ) |\\(?=u\{)|^"(?="$)`, "gu");
const UNSEEN_IN_CONTENT = new RegExp(String.raw`((?![\t\n])${UNSEEN})`, "u");

const escaped = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;

export const spell = (name) => name.replace(UNSEEN_IN_NAME, escaped) || '""';

/** So that a name can be typed as it is shown. */
export function unspell(shown) {
  const character = (_, hex) => String.fromCodePoint(parseInt(hex, 16));
  return shown === '""' ? "" : shown.replace(/\\u\{((?:10|[0-9a-f])?[0-9a-f]{1,4})\}/g, character);
}

export const chosen = (name) => h("bdi", { title: spell(name) }, spell(name));

export function prose(text) {
  const unseen = (character) => h("span", { class: "unseen" }, character === "\r" ? "\\r" : escaped(character));
  return text.split(UNSEEN_IN_CONTENT).map((part, index) => (index % 2 ? unseen(part) : part));
}
