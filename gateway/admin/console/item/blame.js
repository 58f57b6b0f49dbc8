// An item's lines, each beside who wrote it.

import { h, joined, muted } from "../common/dom.js";
import { moment, plural } from "../common/format.js";
import { chosen, prose } from "../common/text.js";
import { principalLink } from "../common/view.js";

const MOST_LINES = 2000, MOST_CHARACTERS = 100_000; // More could take seconds to lay out.

const name = ({ author, principal }) => (principal === null ? muted(author) : principalLink(principal));
const text = ({ value }) => (typeof value === "string" ? value.replace(/\n$/, "") : JSON.stringify(value));

/** Lines that follow each other and have one origin are one row. */
export function blame(lines) {
  const runs = [];
  let characters = 0;
  const shown = lines.slice(0, MOST_LINES).filter((line) => (characters += text(line).length) <= MOST_CHARACTERS);
  for (const line of shown) {
    const origin = JSON.stringify([line.author, line.entry, line.again]);
    if (runs.at(-1)?.origin === origin) runs.at(-1).lines.push(line);
    else runs.push({ ...line, origin, lines: [line] });
  }
  const row = (run) => [
    h("dt", {}, name(run), run.chat && muted(" in ", chosen(run.chat)), run.time && h("div", {}, moment(run.time)), run.again && h("div", {}, "again by ", joined(run.again.map(name)))),
    h("dd", {}, run.lines.map((line) => h("pre", {}, line.field !== null && muted(chosen(line.field), ": "), prose(text(line))))),
  ];
  const rest = lines.length - shown.length;
  return [h("dl", { class: "blame", tabindex: 0 }, runs.map(row)), rest > 0 && h("footer", {}, muted(`Plain text has ${plural(rest, "more line")}.`))];
}
