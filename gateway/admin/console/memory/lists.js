// A store's items, and its changes.

import { pager } from "../journal/filters.js";
import { diff } from "../common/content.js";
import { badge, empty, h, joined, muted, remark } from "../common/dom.js";
import { count, moment, plural } from "../common/format.js";
import { endIn, instant, periodInWords } from "../common/period.js";
import { prose } from "../common/text.js";
import { keyLink, principalLink, view } from "../common/view.js";

const LINES_SHOWN = 3;
const TONES = { added: "good", changed: "calm", removed: "bad" };

function frame({ items, next }, summary, row, nothing) {
  const rows = h("ul", { class: "items" }, items.map((item) => h("li", { "data-id": item.key }, row(item))));
  return [remark(summary), items.length ? rows : empty(nothing), pager(next, "In the order of their keys", ["Previous", "Next"])];
}

export function itemList(store, answer) {
  const then = instant(endIn("asof")), searched = view().has("part") || view().has("text");
  const row = ({ key, revision, lines = [] }) => [
    h("p", {}, keyLink(store, key, { asof: view().get("asof") }), revision === null && badge("plain", "content not known")),
    lines.slice(0, LINES_SHOWN).map((line) => h("pre", {}, prose(line))),
    lines.length > LINES_SHOWN && muted(`and ${plural(lines.length - LINES_SHOWN, "more line")}`),
  ];
  const summary = [h("b", {}, plural(answer.total, searched ? "matching item" : "item")), then && [" at ", moment(then), " UTC"]];
  return frame(answer, summary, row, searched ? "No item matches." : "No item is on record.");
}

export function changeList(store, answer) {
  const author = (name) => (name === "outside" ? muted("outside the gateway") : principalLink(name));
  const row = ({ key, change, time, authors, changes }) => [
    h("p", {}, badge(TONES[change], change), keyLink(store, key), h("span", { class: "end" }, h("span", {}, joined(authors.map(author))), moment(time))),
    changes === null ? muted("One of its versions is not kept.") : changes && diff(changes),
  ];
  const counts = Object.keys(TONES).map((kind) => `${count(answer.counts[kind])} ${kind}`).join(", ");
  const summary = [h("b", {}, counts), " ", periodInWords(), view().has("part") && `; ${count(answer.total)} with such a key`];
  return frame(answer, summary, row, view().has("part") ? "No change matches." : "Nothing changed in this period.");
}
