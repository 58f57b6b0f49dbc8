// A revert's page: who ran it, what it left, and what it put back.

import { may } from "../frame/operator.js";
import { byWhom } from "../journal/actions.js";
import { paged, paging } from "../journal/filters.js";
import { timeline } from "../journal/timeline.js";
import { button, byId, h, muted, notice, remark } from "../common/dom.js";
import { feed, panels } from "../common/feeds.js";
import { count } from "../common/format.js";
import { show } from "../common/patch.js";
import { chosen } from "../common/text.js";
import { keyLink, page, principalLink, view } from "../common/view.js";
import { revertButton } from "./dialog.js";
import { standing, stop } from "./progress.js";

const named = () => ({ store: view().get("in"), id: view().get("revert") });

function draw(answer, failure) {
  const { store, id } = named(), revert = answer?.reverts[0];
  const { operator, subject, time, state, undo, keys = [], left = 0 } = revert ?? {};
  show(byId("result-title"), subject ? ["Of what ", principalLink(subject), " wrote in "] : "In ", chosen(store ?? ""));
  show(byId("result-facts"), time && h("span", {}, "Run ", byWhom(operator, time)));
  show(byId("result-standing"), answer ? notice(...standing(revert)) : notice("plain", failure?.message ?? "Loading…"));
  const actions = [state === "running" && button("Stop", () => stop(id)), undo && revertButton("Undo this revert…", "Undo this revert", undo)];
  show(byId("result-actions"), may("operate") && actions);
  byId("left-section").hidden = !left;
  byId("put-back-section").hidden = !undo;
  show(
    byId("left"),
    h("div", { class: "readers" }, keys.map((key) => h("p", {}, keyLink(store, key)))),
    left > keys.length && remark(muted(`${count(left - keys.length)} more are not named here. A new preview lists them all.`)),
  );
}

const source = feed({ question: () => page() === "result" && ["reverts", named()], draw });

feed({
  question() {
    const undo = page() === "result" && source.answer?.reverts[0]?.undo;
    return undo && ["journal", { ...undo, lane: "writes", ...paging() }];
  },
  rests: () => 20,
  draw: panels({ "put-back": (answer) => paged(answer, timeline, "Its entries are no longer in the journal.") }),
});
