// Each store's health and mode, and who may do what.

import { badge, byId, chosen, h, joined, muted, show, table } from "./dom.js";
import { plural } from "./format.js";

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

function health(store) {
  const lines = troubles(store).map(([tone, word, text]) => h("p", {}, badge(tone, word), " ", text));
  return lines.length ? lines : badge("good", "healthy");
}

function grant({ who, may, keys }) {
  const name = (each) => (each === "*" ? "Every caller" : chosen(each));
  const limit = keys ? [muted(" on "), joined(keys.map((key) => h("code", {}, chosen(key))))] : [];
  return h("p", {}, joined(who.map(name)), muted(" may "), may.join(", "), limit);
}

export function showStores(stores, selected) {
  const troubled = stores.filter((store) => troubles(store).length).length;
  const words = troubled ? `${plural(troubled, "store")} in trouble` : `${plural(stores.length, "store")} healthy`;
  show(byId("health"), badge(troubled ? "bad" : "good", words));

  const select = byId("store");
  const names = [...new Set(["", ...stores.map((store) => store.name), selected ?? ""])];
  if (names.join() !== [...select.options].map((option) => option.value).join()) {
    select.replaceChildren(...names.map((name) => new Option(name || "All stores", name)));
  }
  select.value = selected ?? "";

  const columns = [
    ["Store", "", (store) => h("b", {}, store.name)],
    ["Health", "prose", health],
    ["Mode", "", (store) => [store.isolation ? store.mode : "plain proxy", store.readOnly && ", read-only"]],
    ["Pack", "", (store) => store.policy],
    ["Isolation", "", (store) => store.isolation ?? muted("–")],
    ["Who may do what", "prose", ({ access }) => (access.length ? access.map(grant) : muted("Nobody"))],
  ];
  show(byId("stores"), table(columns, stores.filter((store) => !selected || store.name === selected)));
}

export function showHealthUnknown() {
  show(byId("health"), badge("plain", "health unknown"));
}
