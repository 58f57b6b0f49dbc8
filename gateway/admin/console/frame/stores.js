// Each store's health and mode, and who may do what. It is also how a silent gateway is noticed.

import { badge, byId, empty, h, joined, muted, notice, table } from "../common/dom.js";
import { feed, isPaused } from "../common/feeds.js";
import { count, plural } from "../common/format.js";
import { show } from "../common/patch.js";
import { chosen, prose } from "../common/text.js";
import { elsewhere, page, view } from "../common/view.js";
import { may } from "./operator.js";

const PATIENCE_MS = 3000;
const MOST_NOTICES = 3;

/** A private store, such as mine/alice, is listed only while it runs. Its settings are those of `mine`. */
const configured = (stores, name) => stores.find((store) => store.name === name || (store.perPrincipal && name?.startsWith(`${store.name}/`)));

/** Each is [tone, in a word, in full]. */
function troubles(store) {
  const withheld = Object.entries(store.withheld);
  return [
    !store.healthy && ["bad", "store down", `The store ${store.problem}.`],
    store.ledgerProblem && ["bad", "ledger down", `The ledger ${store.ledgerProblem}.`],
    store.writesInDoubt && ["warn", "in doubt", `${plural(store.writesInDoubt, "write")} not answered yet.`],
    ...withheld.map(([tool, why]) => ["warn", "tool withheld", [chosen(tool), `: ${why}.`]]),
  ].filter(Boolean);
}

function lastWords({ name, healthy }) {
  const said = !healthy && words.answer?.stores.find((each) => each.store === name);
  return said && h("pre", { class: "content" }, prose(said.lines.join("\n")));
}

function health(store) {
  const lines = troubles(store).map(([tone, word, text]) => h("p", {}, badge(tone, word), " ", text));
  return lines.length ? [lines, lastWords(store)] : badge("good", "healthy");
}

function grant({ who, may, keys }) {
  const name = (each) => (each === "*" ? "Every caller" : chosen(each));
  const limit = keys ? [muted(" on "), joined(keys.map((key) => h("code", {}, chosen(key))))] : [];
  return h("p", {}, joined(who.map(name)), muted(" may "), may.join(", "), limit);
}

const mode = (store) =>
  joined([store.isolation ? store.mode : "plain proxy", store.readOnly && "read-only", store.history && "history", store.merge && "merge", store.perPrincipal && "one for each principal"].filter(Boolean));

function storeTable(stores, known) {
  const columns = [
    ["Store", "bare", (store) => h("b", {}, store.name)],
    ["Health", "prose bare", known ? health : () => badge("plain", "unknown")],
    ["Mode", "", mode],
    ["Pack", "name", (store) => chosen(store.policy)],
    ["Isolation", "", (store) => store.isolation ?? muted("–")],
    ["Who may do what", "prose line bare", ({ access }) => (access.length ? access.map(grant) : muted("Nobody"))],
  ];
  return stores.length ? table(columns, stores, (store) => store.name) : empty("No such store is configured.");
}

function showChoice(stores, selected) {
  const all = page() === "memory" && selected ? [] : [""];
  const names = [...new Set([...all, ...stores.filter((store) => !store.perPrincipal).map((store) => store.name), selected ?? ""])];
  show(byId("store"), names.map((name) => h("option", { value: name, "data-id": name }, name || "All stores")));
  byId("store").value = selected ?? "";
}

function draw(answer, failure) {
  const stores = answer?.stores ?? [], selected = view().get("store");
  const named = view().get("in") ?? selected;
  const missing = answer && named && !configured(stores, named);
  const troubled = failure ? [] : stores.filter((store) => troubles(store).length);
  let state = badge("good", `${plural(stores.length, "store")} healthy`);
  if (missing) state = badge("warn", "no such store");
  if (troubled.length) state = badge("bad", `${plural(troubled.length, "store")} in trouble`);
  if (isPaused() && !troubled.length) state = badge("plain", "paused: health unknown");
  if (failure || !answer) state = badge("plain", "health unknown");
  show(byId("health"), h("a", { href: elsewhere({ store: null, at: "stores" }) }, state));

  const down = troubled.flatMap((store) => troubles(store).filter(([tone]) => tone === "bad").map(([, , text]) => [store, text]));
  show(
    byId("store-notices"),
    missing && notice("warn", "There is no store named ", h("b", {}, chosen(named)), " here. Only entries from when there was one can appear."),
    stores.some((store) => store.perPrincipal && store.name === named) &&
      notice("plain", `Each principal has its own ${named}/NAME. Choose one of those, or all stores.`),
    down.slice(0, MOST_NOTICES).map(([store, text]) => h("div", { class: "notice bad" }, h("b", {}, store.name), ": ", text, lastWords(store))),
    down.length > MOST_NOTICES && notice("bad", h("a", { href: elsewhere({ store: null, at: "stores" }) }, `and ${count(down.length - MOST_NOTICES)} more`)),
  );
  showChoice(stores, page() === "memory" ? browsedStore() : selected);
  if (answer) show(byId("stores"), storeTable(stores.filter((store) => !selected || configured([store], selected)), !failure && !isPaused()));
  document.body.classList.toggle("stale", Boolean(failure));
}

const source = feed({ question: () => ["stores"], draw, patience: PATIENCE_MS });
const words = feed({ question: () => may("content") && source.answer?.stores.some((store) => !store.healthy) && ["last-words"] });

export const hasHistory = (name) => configured(source.answer?.stores ?? [], name)?.history;
export const sharedStores = () => (source.answer?.stores ?? []).filter((store) => !store.perPrincipal && !store.name.includes("/")).map((store) => store.name);

/** The Memory page shows one store at a time. */
export const browsedStore = () => view().get("store") ?? sharedStores().find(hasHistory);
