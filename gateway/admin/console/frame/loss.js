// The banner for a store that has lost most of its items.

import { bringBack } from "../revert/dialog.js";
import { button, byId, h } from "../common/dom.js";
import { feed } from "../common/feeds.js";
import { count, moment } from "../common/format.js";
import { show } from "../common/patch.js";
import { chosen } from "../common/text.js";
import { elsewhere } from "../common/view.js";
import { lacking, may } from "./operator.js";

function banner({ store, loss: { at, lost, had } }) {
  return h(
    "div",
    { class: "notice bad banner", "data-id": store },
    h("span", {}, h("b", {}, chosen(store), ` has lost ${count(lost)} of its ${count(had)} items.`), " They were found missing at ", moment(at), " UTC."),
    h("a", { href: elsewhere({ page: "memory", store, tab: "changes", from: at }) }, "See what is gone"),
    may("operate") ? button("Bring it all back…", () => bringBack(store, at), { class: "danger" }) : lacking("Bringing them back", "operate"),
  );
}

feed({
  question: () => ["scans"],
  rests: () => 10,
  draw: (answer) => show(byId("losses"), answer?.stores.filter((each) => each.loss).map(banner)),
});
