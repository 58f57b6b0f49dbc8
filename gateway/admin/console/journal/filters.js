// The forms that narrow a list, and the list's pages. All of it is in the address.

import { empty, h, muted } from "../common/dom.js";
import { TONES } from "../common/format.js";
import { instant } from "../common/period.js";
import { spell, unspell } from "../common/text.js";
import { address, go, view } from "../common/view.js";

const PAGE = 25;
// These are more than an outcome: observe mode lets a conflict through, and a merge is `applied`.
const KINDS = { changes: { lane: "writes" }, conflict: { marked: "conflict" }, merged: { marked: "merged" } };

const forms = [...document.querySelectorAll("form.filters")];
const fields = (form) => [...form.elements].filter((field) => field.name);
const filled = new Map(); // by field: the address's value, and how the field showed it

/** A field for a time shows UTC, and has no place for the Z. */
const toField = ({ type }, value) => (type === "datetime-local" ? (instant(value)?.slice(0, 19) ?? "") : spell(value));

function fromField(field) {
  if (!field.value) return null;
  if (field.value === filled.get(field).shown) return filled.get(field).given;
  return field.type === "datetime-local" ? `${field.value}Z` : unspell(field.value);
}

/** What has been typed stays, unless the page or the address's value for that field has changed. */
export function followFilters(moved) {
  for (const field of forms.flatMap(fields)) {
    const given = view().get(field.name);
    if (!moved && given === filled.get(field).given) continue;
    field.value = given === null ? "" : toField(field, given);
    filled.set(field, { given, shown: field.value });
  }
}

/** Puts what has been typed into the address. Gives false, and points at the field, if one is half filled. */
export function applyFilters(form) {
  if (!form.reportValidity()) return false;
  const typed = fields(form).map((field) => [field.name, fromField(field)]);
  if (typed.some(([name, value]) => value !== view().get(name))) go(Object.fromEntries(typed));
  return true;
}

export function outcomeFilter() {
  const outcome = view().get("outcome");
  return Object.hasOwn(KINDS, outcome) ? KINDS[outcome] : { outcome };
}

/** No index has outcomes, so the gateway may have read far for a page of one. */
export const restAfterSearch = ({ next }) => (next && view().has("outcome") ? 100 : 0);

/** Where the page on show starts. The first is live; an older one stands still, as its cursor does. */
export const cursor = () => view().getAll("older").at(-1) ?? null;
export const paging = () => ({ order: "newest", limit: PAGE, cursor: cursor() });

export function pager(next, first, [back, on]) {
  const trail = view().getAll("older");
  const button = (title, older) =>
    h("a", { class: "button", "data-id": title, href: address({ older: older || trail }), "aria-disabled": !older }, title);
  const buttons = [button(back, trail.length > 0 && trail.slice(0, -1)), button(on, next !== null && [...trail, next])];
  return (next !== null || trail.length > 0) && h("footer", {}, muted(trail.length ? `Page ${trail.length + 1}` : first), buttons);
}

/** `content` is what the page's entries look like, and `nothing` what to say of none. */
export function paged({ entries, next }, content, nothing) {
  if (cursor()) nothing = "There is nothing older.";
  if (next) nothing = "No match among the entries searched so far. Older searches on.";
  return [entries.length ? content(entries) : empty(nothing), pager(next, "Newest entries", ["Newer", "Older"])];
}

for (const form of forms) {
  form.elements.outcome?.append(...["changes", ...Object.keys(TONES)].map((name) => new Option(name, name)));
  form.elements.outcome?.addEventListener("change", () => applyFilters(form));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    applyFilters(form);
  });
  form.addEventListener("reset", () => go(Object.fromEntries(fields(form).map((each) => [each.name, null]))));
}
