// The forms that narrow a list of journal entries, and the list's pages. All of it is in the address.

import { empty, h, muted } from "../shared/dom.js";
import { TONES } from "../shared/format.js";
import { spell, unspell } from "../shared/text.js";
import { address, go, view } from "../shared/view.js";

const PAGE = 25;
// These are more than an outcome: observe mode lets a conflict through, and a merge is `applied`.
const MARKS = ["conflict", "merged"];

const forms = [...document.querySelectorAll("form.filters")];
const fields = (form) => [...form.elements].filter((field) => field.name);

/** A field for a time shows UTC, and has no place for the Z. */
const toField = ({ type }, value) => (type === "datetime-local" ? value.slice(0, 19) : spell(value));
const fromField = ({ type, value }) => (type === "datetime-local" ? `${value}Z` : unspell(value));

export function followFilters() {
  for (const field of forms.flatMap(fields)) {
    field.value = view().has(field.name) ? toField(field, view().get(field.name)) : "";
  }
}

export function outcomeFilter() {
  const outcome = view().get("outcome");
  return MARKS.includes(outcome) ? { marked: outcome } : { outcome };
}

/** No index has outcomes, so the gateway may have read far for a page of one. */
export const restAfterSearch = ({ next }) => (next && view().has("outcome") ? 100 : 0);

/** The first page is live. An older one stands still, as its cursor does. */
export const paging = () => ({ limit: PAGE, cursor: view().getAll("older").at(-1) ?? null });

/** `content` is what the page's entries look like, and `nothing` what to say of none. */
export function paged({ entries, next }, content, nothing) {
  const trail = view().getAll("older");
  const button = (title, older) =>
    h("a", { class: "button", "data-id": title, href: address({ older: older || trail }), "aria-disabled": !older }, title);
  if (trail.length) nothing = "There is nothing older.";
  if (next) nothing = "No match among the entries searched so far. Older searches on.";
  const footer = h(
    "footer",
    {},
    muted(trail.length ? `Page ${trail.length + 1}` : "Newest entries"),
    button("Newer", trail.length > 0 && trail.slice(0, -1)),
    button("Older", next && [...trail, next]),
  );
  return [entries.length ? content(entries) : empty(nothing), (next || trail.length > 0) && footer];
}

for (const form of forms) {
  const apply = () => go(Object.fromEntries(fields(form).map((each) => [each.name, each.value ? fromField(each) : null])));
  form.elements.outcome?.append(...Object.keys(TONES).map((name) => new Option(name, name)));
  form.elements.outcome?.addEventListener("change", apply);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply();
  });
  form.addEventListener("reset", () => go(Object.fromEntries(fields(form).map((each) => [each.name, null]))));
}
