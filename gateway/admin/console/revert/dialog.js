// The dialog that puts things back: a preview, a confirmation, progress, and the result.

import { may } from "../frame/operator.js";
import { readerList } from "../journal/readers.js";
import { Failure, stream } from "../common/api.js";
import { diff } from "../common/content.js";
import { badge, button, byId, h, muted, nodes, remark } from "../common/dom.js";
import { refreshAll } from "../common/feeds.js";
import { count, moment, plural, sentence } from "../common/format.js";
import { show } from "../common/patch.js";
import { instant } from "../common/period.js";
import { chosen } from "../common/text.js";
import { keyLink, revertLink } from "../common/view.js";
import { finish, stop, tally, watch } from "./progress.js";

const dialog = byId("revert"), progress = byId("revert-progress"), both = byId("revert-both");
const confirm = byId("revert-confirm"), close = byId("revert-close"), stopping = byId("revert-stop");
const lists = { left: byId("revert-left"), changed: byId("revert-changed") };
let shown = null; // the run that the dialog shows

export const revertButton = (label, title, selection) => button(label, () => preview(title, selection));

/** `when` is a time or an age. */
export function bringBack(store, when) {
  const at = instant(when) ?? when;
  preview(["Bring all of ", chosen(store), " back to how it was at ", moment(at), " UTC"], { store, all: true, at });
}

function say(tone, ...words) {
  byId("revert-status").className = tone;
  byId("revert-status").replaceChildren(...nodes(words));
}

function laterWrite({ principal, time, changes }) {
  const who = principal === null ? "a change around the gateway" : chosen(principal);
  return h("div", { class: "later" }, muted("Later, at ", moment(time), ": ", h("b", {}, who)), changes && diff(changes));
}

/** An item that is left keeps its content, so it has no diff unless part of it is put back. */
function list(store, { key, state, reason, changes, partly, later = [] }) {
  if (state === "unchanged") return;
  const place = lists[state === "left" ? "left" : "changed"];
  const name = key === null ? muted("The store as a whole") : h("span", {}, keyLink(store, key), partly && [" ", badge("warn", "put back in part")]);
  const own = changes && (state !== "left" || partly) && diff(changes);
  place.lastElementChild.append(h("li", {}, h("p", {}, name, reason && muted(sentence(reason))), own, later.map(laterWrite)));
  place.hidden = false;
}

function leave() {
  if (shown?.dryRun) shown.call.abort(); // One that writes is read to its end.
  shown = null;
}

function begin(dryRun, doing, headings) {
  leave();
  for (const [name, place] of Object.entries(lists)) {
    place.hidden = true;
    place.replaceChildren(h("h3", {}, headings[name]), h("ul"));
  }
  byId("revert-notes").replaceChildren();
  confirm.hidden = stopping.hidden = true;
  progress.hidden = false;
  progress.removeAttribute("value");
  close.textContent = dryRun ? "Cancel" : "Close";
  say("", `${doing}…`);
  return (shown = { dryRun, doing, address: location.hash, call: new AbortController() });
}

/** Gives the `result`, or else the `problem`. It draws only while the dialog shows this run. */
async function follow(run, body, onStart) {
  try {
    for await (const line of stream("revert", body, run.call.signal)) {
      if (line.error) throw new Failure(line.error);
      if (line.result) return line;
      if (line.id) onStart(line.id);
      if (run !== shown) continue;
      if (line.total) progress.max = line.total;
      if (!line.item) continue;
      progress.value = line.done;
      say("", `${run.doing}: ${count(line.done)} of ${count(progress.max)}`, !run.dryRun && ". It goes on if you close this.");
      list(body.store, line.item);
    }
    return { problem: "The gateway stopped before the end." };
  } catch ({ message }) {
    return { problem: message };
  } finally {
    if (run === shown) progress.hidden = stopping.hidden = true;
  }
}

function notes({ readers, copies = [] }) {
  const copy = ({ key, from }) => h("p", {}, h("code", {}, chosen(key)), muted(" has lines that were written to "), from.map((each) => [h("code", {}, chosen(each)), " "]));
  return nodes(
    !may("content") && remark(muted("There are no diffs here, since this token lacks the right ", h("code", {}, "content"), ".")),
    readers && [h("h3", {}, "Who read what this undoes"), readerList(readers, true)],
    copies.length > 0 && [h("h3", {}, "Copies that stay"), h("div", { class: "readers" }, copies.map(copy))],
  );
}

export async function preview(title, selection) {
  show(byId("revert-title"), title);
  both.checked = Boolean(selection.both);
  both.onchange = () => preview(title, { ...selection, both: both.checked });
  both.parentElement.hidden = "key" in selection || "all" in selection;
  const run = begin(true, "Looking", { left: "Cannot be put back", changed: "Will be put back" });
  if (!dialog.open) dialog.showModal();
  const { result, problem } = await follow(run, { ...selection, dryRun: true, later: true });
  if (run !== shown) return;
  if (problem) return say("bad", `${problem} Nothing has been changed.`);
  const writes = result.pending + (result.partly ?? 0);
  byId("revert-notes").replaceChildren(...notes(result));
  say(result.left ? "warn" : "", tally(result, true), writes > 0 && " Nothing has been changed yet.");
  confirm.textContent = `Put back ${plural(writes, "item")}`;
  confirm.onclick = () => carryOut(result.selection); // It selects no more than was shown.
  confirm.hidden = !writes;
}

async function carryOut(selection) {
  const run = begin(false, "Putting back", { left: "Left alone", changed: "Put back" }), { store } = selection;
  both.parentElement.hidden = true;
  close.focus();
  const { result, problem } = await follow(run, { ...selection, detach: true }, (id) => {
    watch({ store, id: (run.id = id) });
    if (run !== shown) return;
    stopping.hidden = false;
    stopping.onclick = ({ detail: clicks }) => clicks < 2 && stop(id);
  });
  if (result) finish(run.id, result);
  if (!run.id) watch({ store, problem });
  refreshAll();
  if (run !== shown) return;
  if (run.id) byId("revert-notes").replaceChildren(remark(revertLink(store, run.id, "This result has a page of its own")));
  if (problem) say("bad", `${problem} Some items may have been put back. It is safe to run it again.`);
  else say(result.left ? "warn" : "good", tally(result, false));
}

// The second click of a double click on Put back would land here.
close.addEventListener("click", ({ detail: clicks }) => clicks < 2 && dialog.close());
dialog.addEventListener("close", () => !dialog.open && leave());
dialog.addEventListener("click", ({ target }) => target.closest("a") && dialog.close());
// A button may apply the page's filters just before it opens this.
addEventListener("hashchange", () => location.hash !== shown?.address && dialog.close());
