// Who is suspended, and the button that changes it.

import { byWhom, newestActions } from "../journal/actions.js";
import { post } from "../common/api.js";
import { button, byId, h, joined, muted, notice } from "../common/dom.js";
import { feed, redraw, refreshAll } from "../common/feeds.js";
import { show } from "../common/patch.js";
import { chosen } from "../common/text.js";
import { page, principalLink } from "../common/view.js";

const PATIENCE_MS = 15_000;
let last = null; // what came of the last press: its `principal` and `action`, and `known` or a `problem`

const source = feed({
  question: () => ["suspended"],
  draw() {
    const names = page() === "overview" ? suspended() : [];
    show(byId("suspended"), names.length > 0 && notice("bad", h("b", {}, "Suspended: "), joined(names.map(principalLink))));
  },
});

export const suspended = () => source.answer?.principals ?? [];

const entries = feed({ question: () => page() === "principal" && suspended().length > 0 && newestActions("suspended") });

async function change(action, principal) {
  last = { principal, action, asking: true };
  redraw();
  const came = await post(action, { principal }, AbortSignal.timeout(PATIENCE_MS)).catch(({ message }) => ({ problem: message }));
  last = { principal, action, ...came };
  redraw();
  refreshAll();
}

/** Its id changes with its meaning, so that neither a second Enter nor a double click undoes the first. */
export function suspendButton(principal) {
  if (source.loading) return null;
  const [action, title, tone] = suspended().includes(principal) ? ["resume", "Resume", "primary"] : ["suspend", "Suspend", "danger"];
  return button(title, () => change(action, principal), { class: tone });
}

export function suspensionNotices(principal) {
  const { action, asking, problem, known } = last?.principal === principal ? last : {};
  const stopped = suspended().includes(principal), name = h("b", {}, chosen(principal));
  const entry = entries.answer?.entries.find((each) => each.subject === principal);
  return [
    asking && notice("plain", "Waiting for the gateway to confirm…"),
    problem && action === "suspend" && !stopped && notice("bad", "The suspension is not confirmed, so ", name, ` may still be running. ${problem} Try again, or stop the agent itself.`),
    problem && action === "resume" && stopped && notice("bad", name, ` may still be suspended. ${problem}`),
    stopped && known === false && notice("warn", "No token and no entry has the name ", name, ". If it is mistyped, the agent that you mean is still running."),
    stopped && notice("bad", entry && ["Suspended ", byWhom(entry.principal, entry.time), ". "], "Its calls are refused on every store and replica. ", muted("What it has written stays until you revert it.")),
  ];
}
