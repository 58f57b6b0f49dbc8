// Who was given an item, or what a revert undoes.

import { badge, h, joined, muted } from "../common/dom.js";
import { count, moment, sentence } from "../common/format.js";
import { chosen } from "../common/text.js";
import { principalLink } from "../common/view.js";

const KEYS_SHOWN = 3;

/** With `withKeys`, each reader's line names what it read. */
export function readerList({ readers, gaps }, withKeys) {
  const named = (keys) => [
    joined(keys.slice(0, KEYS_SHOWN).map((key) => h("code", {}, chosen(key)))),
    keys.length > KEYS_SHOWN && ` and ${count(keys.length - KEYS_SHOWN)} more`,
  ];
  const reader = ({ principal, agent, certain, first, keys, perhaps }) =>
    h(
      "p",
      { "data-id": JSON.stringify([principal, agent]) },
      [principalLink(principal), agent && muted(" as ", chosen(agent)), " ", !certain && [badge("plain", "may have seen it"), " "]],
      [withKeys && [named(certain ? keys : perhaps), " "], muted("first at ", moment(first))],
    );
  const gap = ({ since, until, reason }) => h("p", { class: "muted" }, "Not known ", since && ["from ", moment(since), " "], "until ", moment(until), ". ", sentence(reason));
  return h("div", { class: "readers" }, readers.length ? readers.map(reader) : h("p", {}, "No read is on record."), gaps.map(gap));
}
