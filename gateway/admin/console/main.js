// Keeps the page in step with its address, and with the gateway.

import { get } from "./api.js";
import { byId, chosen, h, muted } from "./dom.js";
import { TONES } from "./format.js";
import { historyColumns, journalColumns, Pages } from "./journal.js";
import { showHealthUnknown, showStores } from "./stores.js";
import { showSummary } from "./summary.js";
import { go, view } from "./view.js";

const FILTERS = ["key", "principal", "outcome"];
const REFRESH_MS = 2000;
const REST = 10; // times as long as a refresh took, so that a console costs a busy gateway little
const LONGEST_REST_MS = 10_000;

const form = byId("filters");
const dialog = byId("item");
const journal = new Pages(byId("journal"), journalColumns, refresh);
const itemHistory = new Pages(byId("history"), historyColumns, refresh);
let paused = false;
let latest = 0;
let timer;
let opener;

const since = () => view().get("since") ?? "15m";

async function refresh() {
  clearTimeout(timer);
  const round = ++latest, started = performance.now();
  const now = view(), store = now.get("store");
  const filters = Object.fromEntries(FILTERS.map((name) => [name, now.get(name)]));
  // Each part is shown as it arrives: the stores' health matters most when the ledger hangs.
  const part = async (loading, draw = (show) => show()) => {
    const loaded = await loading;
    if (round === latest) draw(loaded);
  };
  const results = await Promise.allSettled([
    part(get("stores"), ({ stores }) => showStores(stores, store)),
    part(get("summary", { store, since: since() }), showSummary),
    part(journal.load({ store, ...filters })),
    now.has("item") && part(itemHistory.load({ store: now.get("in"), key: now.get("item") })),
  ]);
  if (round !== latest) return;
  const failure = results.find((result) => result.reason)?.reason;
  if (results[0].reason) showHealthUnknown();
  const problem = failure ? `${failure.message} What is shown may be out of date.` : "";
  if (byId("problem").textContent !== problem) byId("problem").textContent = problem;
  byId("problem").hidden = !failure;
  const rest = failure ? 0 : Math.min((performance.now() - started) * REST, LONGEST_REST_MS);
  timer = setTimeout(refreshIfWatched, Math.max(rest, REFRESH_MS));
}

function refreshIfWatched() {
  if (!paused && !document.hidden) refresh();
}

function followAddress() {
  const now = view();
  getSelection().removeAllRanges(); // It would hold the previous view in place.
  for (const name of FILTERS) form.elements[name].value = now.get(name) ?? "";
  for (const radio of byId("period").elements) radio.checked = radio.value === since();
  if (now.has("item")) {
    const where = now.has("in") ? muted(" in ", chosen(now.get("in"))) : "";
    byId("item-title").replaceChildren(muted("History of "), h("code", {}, chosen(now.get("item"))), where);
    byId("history").replaceChildren();
    if (!dialog.open) dialog.showModal();
  } else {
    dialog.close();
  }
  refresh();
}

function filter(event) {
  event.preventDefault();
  const value = (name) => (event.type !== "reset" && form.elements[name].value) || null;
  go(Object.fromEntries(FILTERS.map((name) => [name, value(name)])));
}

form.elements.outcome.append(...Object.keys(TONES).map((name) => new Option(name, name)));
form.elements.outcome.addEventListener("change", filter);
form.addEventListener("submit", filter);
form.addEventListener("reset", (event) => {
  filter(event);
  for (const name of FILTERS) form.elements[name].value = "";
});
byId("store").addEventListener("change", ({ target }) => go({ store: target.value || null }));
byId("period").addEventListener("change", ({ target }) => go({ since: target.value }));
byId("pause").addEventListener("click", ({ target }) => {
  paused = !paused;
  target.textContent = paused ? "Resume" : "Pause";
  target.classList.toggle("held", paused);
  refreshIfWatched();
});
document.addEventListener("click", ({ target }) => {
  if (target.closest("a.principal")) byId("journal-section").scrollIntoView();
  if (target.closest("a.key")) opener = target.closest("a").dataset.id;
});
dialog.addEventListener("close", () => {
  if (dialog.open || !view().has("item")) return;
  go({ in: null, item: null });
  // The browser would do this, had a refresh not replaced the link meanwhile.
  [...document.querySelectorAll("a.key")].find((link) => link.dataset.id === opener)?.focus();
});
document.addEventListener("visibilitychange", refreshIfWatched);
addEventListener("hashchange", followAddress);
followAddress();
