// Builds the page from nodes. No string is ever parsed as markup, so callers' text stays text.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const muted = (...children) => h("span", { class: "muted" }, children);
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);
export const empty = (text) => h("p", { class: "empty" }, text);
export const joined = (nodes) => nodes.flatMap((node, index) => (index ? [", ", node] : [node]));

/** Text that a caller chose. What is invisible, or would reorder the line, is spelled out. */
export function chosen(text) {
  const spell = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  const shown = text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spell) || '""';
  return h("bdi", { title: shown }, shown);
}

/** `parts` are [tone, share of the full width]. It repeats figures beside it, so it has no label. */
export function bar(...parts) {
  const segments = parts.map(([tone, share]) => {
    const segment = h("span", { class: tone });
    segment.style.width = `${(share * 100).toFixed(1)}%`;
    return segment;
  });
  return h("span", { class: "bar", "aria-hidden": "true" }, segments);
}

/** `columns` are [heading, class, the cell for a row]. */
export function table(columns, rows) {
  const heading = ([title, kind]) => h("th", { scope: "col", class: kind }, title);
  const cells = (row) => columns.map(([, kind, cell]) => h("td", { class: kind }, cell(row)));
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, columns.map(heading))),
    h("tbody", {}, rows.map((row) => h("tr", {}, cells(row)))),
  );
}

/** Replaces what `place` shows, without taking away the reader's place or selection. */
export function show(place, node) {
  const selection = getSelection();
  const selected = selection.type === "Range" && place.contains(selection.anchorNode);
  if (selected || node.isEqualNode(place.firstChild)) return;
  const active = document.activeElement;
  const focused = place !== active && place.contains(active) ? active.dataset.id : undefined;
  const scrolled = place.querySelector(".rows")?.scrollLeft;
  place.replaceChildren(node);
  if (scrolled) place.querySelector(".rows")?.scrollTo(scrolled, 0);
  if (focused === undefined) return;
  const again = [...place.querySelectorAll("[data-id]")].find((e) => e.dataset.id === focused);
  if (!again) place.tabIndex = -1;
  (again ?? place).focus({ preventScroll: true });
}
