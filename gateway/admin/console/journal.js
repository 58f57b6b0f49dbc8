// Pages of the journal: everything, or one item's history.

import { get } from "./api.js";
import { badge, chosen, empty, h, joined, muted, show, table } from "./dom.js";
import { moment, outcome } from "./format.js";
import { keyLink, principalLink } from "./view.js";

const PAGE = 25, KEYS_SHOWN = 3;

function detail({ outcome, mode, reason, rivals, convergent }) {
  if (outcome === "drift") return "changed around the gateway";
  return [
    mode === "observe" && [badge("warn", "would be refused"), " "],
    reason,
    rivals?.length > 0 && [muted(" against "), joined(rivals.map(chosen))],
    convergent && muted(" (same value)"),
  ];
}

function keys({ id, store, keys }) {
  const links = keys.slice(0, KEYS_SHOWN).map((key) => keyLink(store, key, id));
  return [joined(links), keys.length > KEYS_SHOWN && muted(` and ${keys.length - KEYS_SHOWN} more`)];
}

function revision(revisions, key) {
  if (!Object.hasOwn(revisions ?? {}, key)) return muted("–");
  return revisions[key] === null ? muted("absent") : h("code", {}, revisions[key]);
}

const identifiers = ({ id, traceId }) =>
  h("code", { class: "muted" }, id, traceId && [h("br"), "trace ", traceId]);

const TIME = ["Time (UTC)", "", (entry) => moment(entry.time)];
const OUTCOME = ["Outcome", "", (entry) => outcome(entry.outcome)];
const TOOL = ["Tool", "name", (entry) => (entry.tool === null ? muted("–") : chosen(entry.tool))];
const DETAIL = ["Detail", "name detail", detail];
const principal = (cell) => ["Principal", "name", (e) => (e.principal === null ? muted("–") : cell(e))];

export const journalColumns = () => [
  TIME,
  OUTCOME,
  principal((entry) => principalLink(entry.principal, entry.id)),
  ["Store", "", (entry) => entry.store],
  TOOL,
  ["Keys", "name detail", keys],
  DETAIL,
  ["Entry", "", identifiers],
];

export const historyColumns = ({ key }) => [
  TIME,
  OUTCOME,
  principal((entry) => chosen(entry.principal)),
  TOOL,
  ["Revision before", "", (entry) => revision(entry.before, key)],
  ["Revision after", "", (entry) => revision(entry.after, key)],
  DETAIL,
];

/** The first page is live. An older one stands still, as its cursor does. */
export class Pages {
  #place;
  #columns;
  #reload;
  #filters;
  #cursors = [];

  constructor(place, columns, reload) {
    this.#place = place;
    this.#columns = columns;
    this.#reload = reload;
  }

  /** Gives a function that shows what was loaded. */
  async load(filters) {
    if (JSON.stringify(filters) !== this.#filters) this.#cursors = [];
    this.#filters = JSON.stringify(filters);
    const cursors = this.#cursors;
    const page = await get("journal", { ...filters, order: "newest", limit: PAGE, cursor: cursors.at(-1) ?? null });
    return () => show(this.#place, this.#page(page, filters, cursors));
  }

  #page({ entries, next }, filters, cursors) {
    const button = (title, to) => {
      // The cursor is an attribute too, so that a page that differs in nothing else is redrawn.
      const attributes = { type: "button", "data-id": title, "aria-disabled": !to, value: to?.at(-1) ?? "" };
      const node = h("button", attributes, title);
      node.addEventListener("click", () => {
        if (!to) return;
        this.#cursors = to;
        this.#reload();
      });
      return node;
    };
    const filtered = Object.values(filters).some((value) => value !== null);
    let nothing = filtered ? "No entry matches." : "The journal is empty. Every write and refusal will appear here.";
    if (cursors.length) nothing = "There is nothing older.";
    if (next) nothing = "No match among the entries searched so far. Older searches on.";
    const footer = h(
      "footer",
      {},
      muted(cursors.length ? `Page ${cursors.length + 1}` : "Newest entries"),
      button("Newer", cursors.length ? cursors.slice(0, -1) : null),
      button("Older", next && [...cursors, next]),
    );
    const rows = entries.length ? table(this.#columns(filters), entries) : empty(nothing);
    return h("div", {}, h("div", { class: "rows" }, rows), (next || cursors.length > 0) && footer);
  }
}
