// Who is suspended, and the button that changes it.

import { post } from "../shared/api.js";
import { byId, h, joined, notice } from "../shared/dom.js";
import { feed, redraw, refreshAll } from "../shared/feeds.js";
import { show } from "../shared/patch.js";
import { page, principalLink } from "../shared/view.js";

const PATIENCE_MS = 15_000;
let failed = null;

const source = feed({
  question: () => ["suspended"],
  draw() {
    const names = page() === "overview" ? suspended() : [];
    show(byId("suspended"), names.length > 0 && notice("bad", h("b", {}, "Suspended: "), joined(names.map(principalLink))));
  },
});

export const suspended = () => source.answer?.principals ?? [];

async function change(action, principal) {
  failed = null;
  await post(action, { principal }, AbortSignal.timeout(PATIENCE_MS)).catch(({ message }) => (failed = { principal, message }));
  redraw();
  refreshAll();
}

/** Its id changes with its meaning, so that neither a second Enter nor a double click undoes the first. */
export function suspendButton(principal) {
  if (!source.answer) return null;
  const [action, title, tone] = suspended().includes(principal) ? ["resume", "Resume", "primary"] : ["suspend", "Suspend", "danger"];
  const onclick = ({ detail: clicks }) => clicks < 2 && change(action, principal);
  return h("button", { type: "button", class: tone, "data-id": action, onclick }, title);
}

export const suspendProblem = (principal) => failed?.principal === principal && notice("bad", failed.message);
