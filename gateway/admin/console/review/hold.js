// One held write: who made it, and what approving it would do to the present.

import { loaded } from "../journal/change.js";
import { content, diff, fields } from "../common/content.js";
import { badge, h, muted, notice } from "../common/dom.js";
import { count, moment, plural, sentence } from "../common/format.js";
import { chosen } from "../common/text.js";
import { keyLink, principalLink } from "../common/view.js";

const ITEMS_OPEN = 20;

export const heading = ({ principal, agent, tool, store }) =>
  h("span", {}, h("b", {}, principalLink(principal)), agent && muted(" as ", chosen(agent)), " ", h("code", {}, chosen(tool)), muted(" in "), chosen(store));

const inWords = (rule) => Object.entries(rule).map(([name, value]) => `${name}: ${[value].flat().join(", ")}`).join("; ");

export const facts = ({ count: items, rule, time, expires }) =>
  h("p", { class: "facts" }, h("span", {}, plural(items, "item")), h("span", {}, "Held at ", moment(time), " UTC by the rule ", h("code", {}, chosen(inWords(rule)))), h("span", {}, "Dropped at ", moment(expires)));

export const keysOnly = ({ store, keys, count: items }) =>
  [keys.map((key) => h("p", {}, keyLink(store, key))), items > keys.length && muted(`and ${count(items - keys.length)} more`)];

function item(store, { key, taken, changes, content: present, changedSince, since, lastWriter }) {
  let own = changes ? diff(changes) : muted("It stays as it is.");
  if (changes === null) own = [muted("What becomes of it cannot be foreseen. ", present === null ? "It has no content on show." : "It holds:"), present !== null && content(present)];
  return h(
    "div",
    { class: "change" },
    h("p", {}, keyLink(store, key), taken && badge("warn", "goes with it")),
    own,
    changedSince && h("div", { class: "later" }, muted("Changed since it was held", lastWriter && [", last by ", h("b", {}, chosen(lastWriter))]), since && diff(since)),
  );
}

const folded = (title, children) => h("details", {}, h("summary", {}, title), children);

function forecast({ store, would, message, unnamed, items, arguments: given }) {
  const rest = items.slice(ITEMS_OPEN), unclear = unnamed || !items.length || items.some((each) => each.changes === null);
  return [
    would === "merge" && notice("calm", "It would be merged with what has changed since."),
    !["apply", "merge"].includes(would) && notice("warn", h("b", {}, `If approved, it would end as ${would}, and write nothing. `), message && sentence(message)),
    unnamed && notice("warn", "It may change items that are not named here."),
    items.slice(0, ITEMS_OPEN).map((each) => item(store, each)),
    rest.length > 0 && folded(plural(rest.length, "more item"), rest.map((each) => item(store, each))),
    unclear ? [h("h3", {}, "The call"), fields(given)] : folded("The call", fields(given)),
  ];
}

export const effect = (found) => loaded(found, forecast);

export function verdict({ outcome, tookEffect, held, merged, message }) {
  if (outcome === "rejected") return notice("plain", h("b", {}, "Rejected."), " Its author will be told.");
  if (tookEffect) return notice("good", h("b", {}, outcome === "unverified" ? "Approved and sent." : "Approved and written."), merged && ` ${message}`);
  if (outcome === null) return notice("bad", sentence(message));
  return notice("bad", h("b", {}, held ? "Not sent, and still held. " : `Approved, but it ended as ${outcome}. `), message && sentence(message));
}
