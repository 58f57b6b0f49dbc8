// The reverts that this tab has started. Each is on every page, also after a reload, until it is dismissed.

import { post } from "../common/api.js";
import { button, byId, h } from "../common/dom.js";
import { detailOf, feed, redraw } from "../common/feeds.js";
import { count, plural, sentence } from "../common/format.js";
import { show } from "../common/patch.js";
import { chosen } from "../common/text.js";
import { revertLink } from "../common/view.js";

const TRIES = 10; // Only the replica that runs a revert can stop it.
const AGAIN_MS = 2000;

let watched = JSON.parse(sessionStorage.getItem("reverts")) ?? [];
const ended = new Map(); // by id

function keep(reverts) {
  sessionStorage.setItem("reverts", JSON.stringify((watched = reverts)));
  redraw();
}

/** `revert` has its `store`, and its `id` or else the `problem` with which it did not start. */
export const watch = (revert) => keep([...watched.filter(({ id }) => id && (ended.get(id)?.state !== "done" || ended.get(id).left)), revert]);

export function finish(id, result) {
  ended.set(id, { ...result, state: "done" });
  redraw();
}

export async function stop(id) {
  for (let tries = 0; tries < TRIES; tries++) {
    if (await post("stop-revert", { id }).catch(({ status }) => status !== 404)) return;
  }
}

export function tally({ pending, restored, left, partly, unchanged, note }, dryRun) {
  let first = `${plural(restored, "item")} put back`;
  if (dryRun) first = pending || partly ? `${plural(pending, "item")} will be put back` : "There is nothing to put back";
  const rest = left && `${count(left)} ${dryRun ? "cannot be" : "left alone"}${partly ? `, or only in part (${count(partly)})` : ""}`;
  return sentence([first, rest, unchanged && `${count(unchanged)} with nothing to undo`, note].filter(Boolean).join("; "));
}

/** Gives a tone and a sentence. `revert` is undefined if this replica knows nothing of it. */
export function standing(revert) {
  if (!revert) return ["warn", "No result is on record yet. Another replica is running it, or its gateway was stopped. It is safe to run it again."];
  if (revert.state === "running") return ["calm", `It is still running: ${count(revert.done)} of ${count(revert.total)}.`];
  if (revert.state === "stopped") return ["bad", `It stopped before the end, with ${plural(revert.restored, "item")} put back. Run it again for the rest.`];
  return [revert.left ? "warn" : "good", tally(revert, false)];
}

function look({ store, id, problem }) {
  if (!id) return ["bad", `It may not have started. ${problem}`];
  if (ended.has(id)) return standing(ended.get(id));
  const { answer, failure } = detailOf("reverts", { store, id }, Math.floor(Date.now() / AGAIN_MS));
  if (!answer) return failure ? ["warn", `How far it is cannot be said. ${failure.message}`] : ["plain", "Asking how far it is…"];
  const [revert] = answer.reverts;
  if (revert && revert.state !== "running") ended.set(id, revert);
  return standing(revert);
}

function banner(revert) {
  const { store, id } = revert, [tone, words] = look(revert);
  return h(
    "div",
    { class: `notice banner ${tone}`, "data-id": id },
    h("span", {}, h("b", {}, "Your revert in ", chosen(store), ". "), words),
    id && revertLink(store, id, "Its page"),
    button("Dismiss", () => keep(watched.filter((each) => each !== revert))),
  );
}

feed({ draw: () => show(byId("reverting"), watched.map(banner)) });
