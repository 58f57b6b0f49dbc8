// The dialog that puts things back: a preview, a confirmation, progress, and the result.

import { Failure, stream } from "../shared/api.js";
import { diff } from "../shared/content.js";
import { byId, h, muted } from "../shared/dom.js";
import { refreshAll } from "../shared/feeds.js";
import { count, plural, sentence } from "../shared/format.js";
import { show } from "../shared/patch.js";
import { chosen } from "../shared/text.js";

const dialog = byId("revert"), progress = byId("revert-progress");
const confirm = byId("revert-confirm"), close = byId("revert-close");
const lists = { left: byId("revert-left"), changed: byId("revert-changed") };
let call, writing = false;

export function revertButton(label, title, selection) {
  return h("button", { type: "button", "data-id": label, onclick: () => preview(title, selection) }, label);
}

function say(tone, words) {
  byId("revert-status").className = tone;
  byId("revert-status").textContent = words;
}

function list({ key, state, reason, changes }) {
  if (state === "unchanged") return;
  const place = lists[state === "left" ? "left" : "changed"];
  const name = key === null ? muted("A write to the whole store") : h("code", {}, chosen(key));
  place.lastElementChild.append(h("li", {}, h("p", {}, name, reason && muted(sentence(reason))), changes && diff(changes)));
  place.hidden = false;
}

/** Gives the result, or throws a Failure. */
async function run(selection, dryRun, doing, headings) {
  const { signal } = (call = new AbortController());
  for (const [name, place] of Object.entries(lists)) {
    place.hidden = true;
    place.replaceChildren(h("h3", {}, headings[name]), h("ul"));
  }
  confirm.hidden = true;
  progress.hidden = false;
  progress.removeAttribute("value");
  say("", `${doing}…`);
  try {
    for await (const line of stream("revert", { ...selection, dryRun }, signal)) {
      if (line.error) throw new Failure(line.error);
      if (line.result) return line.result;
      if (line.total) progress.max = line.total;
      if (!line.item) continue;
      progress.value = line.done;
      say("", `${doing}: ${count(line.done)} of ${count(progress.max)}`);
      list(line.item);
    }
    throw new Failure("The gateway stopped before the end.");
  } catch (failure) {
    throw signal.aborted ? new Failure("Stopped.") : failure;
  } finally {
    progress.hidden = true;
  }
}

function tally(first, { left, unchanged, note }, isLeft) {
  const parts = [first, left && `${count(left)} ${isLeft}`, unchanged && `${count(unchanged)} with nothing to undo`, note];
  return sentence(parts.filter(Boolean).join("; "));
}

async function preview(title, selection) {
  show(byId("revert-title"), title);
  close.textContent = "Cancel";
  dialog.showModal();
  try {
    const result = await run(selection, true, "Looking", { left: "Cannot be put back", changed: "Will be put back" });
    const first = result.pending ? `${plural(result.pending, "item")} will be put back` : "There is nothing to put back";
    say(result.left ? "warn" : "", `${tally(first, result, "cannot be")}${result.pending ? " Nothing has been changed yet." : ""}`);
    confirm.textContent = `Put back ${plural(result.pending, "item")}`;
    confirm.onclick = () => carryOut(result.selection); // It selects no more than was shown.
    confirm.hidden = !result.pending;
  } catch ({ message }) {
    say("bad", `${message} Nothing has been changed.`);
  }
}

async function carryOut(selection) {
  writing = true;
  close.textContent = "Stop";
  close.focus();
  try {
    const result = await run(selection, false, "Putting back", { left: "Left alone", changed: "Put back" });
    say(result.left ? "warn" : "good", tally(`${plural(result.restored, "item")} put back`, result, "left alone"));
  } catch ({ message }) {
    say("bad", `${message} Some items may have been put back. It is safe to run it again.`);
  }
  writing = false;
  close.textContent = "Close";
  refreshAll();
}

// The second click of a double click would land on Stop.
close.addEventListener("click", ({ detail: clicks }) => clicks < 2 && (writing ? call.abort() : dialog.close()));
dialog.addEventListener("cancel", (event) => writing && event.preventDefault());
dialog.addEventListener("close", () => call.abort());
addEventListener("hashchange", () => !writing && dialog.close());
addEventListener("beforeunload", (event) => writing && event.preventDefault());
