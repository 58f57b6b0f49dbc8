// Builds the page from nodes. No string is ever parsed as markup, so callers' text stays text.

export const byId = (id) => document.getElementById(id);
export const nodes = (...children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(node, { onclick, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  if (onclick) node.onclick = onclick;
  node.append(...nodes(children));
  return node;
}

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const muted = (...children) => h("span", { class: "muted" }, children);
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);
export const empty = (...children) => h("p", { class: "empty" }, h("span", {}, children));
export const notice = (tone, ...children) => h("p", { class: `notice ${tone}` }, children);
export const remark = (...children) => h("p", { class: "remark" }, h("span", {}, children));
export const joined = (parts) => parts.flatMap((part, index) => (index ? [", ", part] : [part]));

/** The second click of a double click does nothing, as another button may have come under it. */
export function button(label, press, attributes) {
  return h("button", { type: "button", "data-id": label, onclick: ({ detail: clicks }) => clicks < 2 && press(), ...attributes }, label);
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

/** `columns` are [heading, class, the cell for a row]. `identify` names a row across refreshes. */
export function table(columns, rows, identify) {
  const headings = columns.map(([title, kind]) => h("th", { scope: "col", class: kind }, title));
  const cell = (row) => ([, kind, content], index) =>
    h("td", { class: kind, "data-title": headings[index].textContent }, content(row));
  const line = (row) => h("tr", { "data-id": JSON.stringify(identify(row)) }, columns.map(cell(row)));
  return h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map(line)));
}
