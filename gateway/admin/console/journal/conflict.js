// A conflict: what its author tried, beside the change that it lost to.

import { fields } from "../common/content.js";
import { h } from "../common/dom.js";
import { detailOf } from "../common/feeds.js";
import { moment } from "../common/format.js";
import { chosen } from "../common/text.js";
import { keyLink } from "../common/view.js";
import { change, changed, loaded, showsContent } from "./change.js";

const SEARCHED = 20;

/** The item's last change before the conflict, unless the conflict names only other writers. */
function lostTo({ store, time, rivals = [] }, key, named) {
  const found = detailOf("journal", { store, key, lane: "writes", until: time, order: "newest", limit: SEARCHED });
  const draw = ({ entries }) => {
    const last = entries.find((each) => changed(each, key));
    if (!last || (last.principal !== null && !rivals.includes(last.principal))) return null;
    const who = last.principal === null ? "Found outside the gateway" : h("b", {}, chosen(last.principal));
    return change(last, key, [who, named && keyLink(store, key), moment(last.time)]);
  };
  return loaded(found, draw, ["No change of ", chosen(key), " that it lost to is on record."]);
}

/** `keys` are those of its items to show, and `named` says whether to name each. */
export function conflict(entry, keys, named) {
  const side = (title, ...children) => h("div", {}, h("h3", {}, title), children);
  const links = named && keys.map((key) => [" ", keyLink(entry.store, key)]);
  const nothing = h("p", {}, h("b", {}, "Nothing was written."), links);
  if (!showsContent(entry.store)) return nothing;
  const tried = loaded(detailOf("attempt", { entry: entry.id }), (answer) => answer.arguments && fields(answer.arguments), "The attempt is not kept.");
  const sides = [side(["What ", chosen(entry.principal), " tried"], tried), side("The last change before it", keys.map((key) => lostTo(entry, key, keys.length > 1)))];
  return [nothing, h("div", { class: "beside" }, sides)];
}
