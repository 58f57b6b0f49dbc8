// The Review page: the queue of held writes. Its length is on every page.

import { lacking, may } from "../frame/operator.js";
import { badge, button, byId, empty, h, muted, remark } from "../common/dom.js";
import { detailOf, feed, isPaused, redraw, refreshAll } from "../common/feeds.js";
import { count, plural } from "../common/format.js";
import { show } from "../common/patch.js";
import { page } from "../common/view.js";
import { decide } from "./decision.js";
import { effect, facts, heading, keysOnly, verdict } from "./hold.js";

const SHOWN = 20;
const LOOK_AGAIN_MS = 10_000; // Each look reads the store.

const selected = new Set();
const decided = new Map(); // by id: the hold and its result. It keeps its place until the page is left.
let open = []; // the holds on show that can be decided, each with `seen` once its diff is there
let looked = 0;

function act(action, holds) {
  const allowed = action === "reject" || holds.every((hold) => hold.seen);
  if (!holds.length || !may("operate") || !allowed) return;
  decide(action, holds, (results) => {
    for (const result of results) {
      decided.set(result.id, { hold: holds.find((each) => each.id === result.id), result });
      selected.delete(result.id);
    }
    looked = Date.now(); // What was approved may change what the others would do.
    redraw();
    refreshAll();
    cards().find((each) => each.dataset.id === holds.at(-1).id)?.focus();
  });
}

function select(holds, wanted) {
  for (const { id } of holds) selected[wanted ? "add" : "delete"](id);
  redraw();
}

const picked = () => open.filter((hold) => selected.has(hold.id));
const cards = () => [...byId("queue").querySelectorAll("article")];

function checkbox(label, holds) {
  const checked = holds.every((hold) => selected.has(hold.id));
  return h("input", { type: "checkbox", "aria-label": label, checked, onclick: () => select(holds, !checked) });
}

const buttons = (holds, which) => [
  button(`Reject${which}…`, () => act("reject", holds), { disabled: !holds.length }),
  may("content") && button(`Approve${which}…`, () => act("approve", holds), { class: "primary", disabled: !holds.length || !holds.every((hold) => hold.seen) }),
];

function card(hold) {
  const { result } = decided.get(hold.id) ?? {}, live = open.find((each) => each.id === hold.id);
  const operable = live && may("operate");
  return h(
    "article",
    { class: "card", "data-id": hold.id, tabindex: -1 },
    h("header", {}, operable && checkbox("Select", [live]), heading(hold)),
    h("div", { class: "body" }, facts(hold), result && verdict(result), live?.found ? effect(live.found) : keysOnly(hold)),
    operable && h("footer", {}, buttons([live], "")),
  );
}

function showQueue(holds) {
  const oldestFirst = (one, other) => (one.time + one.id).localeCompare(other.time + other.id);
  const isOver = ({ id }) => decided.get(id)?.result.outcome && !decided.get(id).result.held;
  const waiting = holds.filter((hold) => !isOver(hold)).sort(oldestFirst);
  if (!isPaused() && Date.now() - looked > LOOK_AGAIN_MS) looked = Date.now();
  open = waiting.slice(0, SHOWN).map((hold) => {
    const found = may("content") && detailOf("review/show", { id: hold.id }, looked);
    return { ...hold, found, seen: Boolean(found?.answer) };
  });
  const all = new Map([...[...decided.values()].map(({ hold }) => hold), ...open].map((hold) => [hold.id, hold]));
  show(byId("review-title"), waiting.length ? `${plural(waiting.length, "write")} waiting` : "Nothing is waiting");
  show(
    byId("review-actions"),
    may("operate") && open.length > 1 && [h("label", {}, checkbox("Select all on show", open), `${count(picked().length)} selected`), buttons(picked(), " selected")],
    !may("operate", "content") && lacking(may("operate") ? "Seeing and approving a write" : "Deciding", "operate", "content"),
  );
  show(
    byId("queue"),
    all.size ? [...all.values()].sort(oldestFirst).map(card) : h("div", { class: "card" }, empty("A write that a store's review rule matches waits here until a person decides.")),
    waiting.length > SHOWN && remark(muted(`${count(waiting.length - SHOWN)} more come up as these are decided.`)),
  );
}

feed({
  question: () => ["review/list"],
  rests: () => 5,
  draw(answer, failure) {
    show(byId("review-count"), answer?.holds.length > 0 && badge("warn", count(answer.holds.length)));
    if (page() !== "review") return decided.clear();
    if (answer) showQueue(answer.holds);
    else show(byId("queue"), empty(failure?.message ?? "Loading…"));
  },
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (page() !== "review" || event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog, select, #sign-in-form")) return;
  const all = cards(), at = all.indexOf(target.closest("article"));
  const own = open.filter((hold) => hold.id === all[at]?.dataset.id), holds = picked().length ? picked() : own;
  const keys = {
    j: () => all[at + 1]?.focus(),
    k: () => all[Math.max(at - 1, 0)]?.focus(),
    x: () => select(own, !selected.has(own[0]?.id)),
    a: () => act("approve", holds),
    r: () => act("reject", holds),
  };
  if (!Object.hasOwn(keys, key)) return;
  event.preventDefault();
  keys[key]();
});
