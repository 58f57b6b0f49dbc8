// The dialog in which an operator confirms an approval, or gives a rejection its reason.

import { post } from "../common/api.js";
import { byId, h, muted } from "../common/dom.js";
import { count, plural } from "../common/format.js";
import { chosen } from "../common/text.js";

const dialog = byId("decision"), form = byId("decision-form"), { reason, confirm } = form.elements;

function line({ principal, tool, keys, count: items }) {
  const named = keys.length > 0 && [muted(" on "), h("code", {}, chosen(keys[0])), items > 1 && ` and ${count(items - 1)} more`];
  return h("p", {}, h("b", {}, chosen(principal)), " ", h("code", {}, chosen(tool)), named);
}

/** `action` is "approve" or "reject". `done` gets each hold's result, if the operator confirms. */
export function decide(action, holds, done) {
  const rejecting = action === "reject", title = `${rejecting ? "Reject" : "Approve"} ${plural(holds.length, "write")}`;
  byId("decision-title").textContent = `${title}?`;
  byId("decision-holds").replaceChildren(...holds.map(line));
  form.reset();
  reason.parentElement.hidden = !rejecting;
  Object.assign(confirm, { textContent: title, className: rejecting ? "danger" : "primary", disabled: false });
  form.onsubmit = async (event) => {
    event.preventDefault();
    const ids = holds.map((hold) => hold.id), asked = form.onsubmit;
    confirm.disabled = true;
    const unconfirmed = ({ message }) => ({ results: ids.map((id) => ({ id, outcome: null, message: `This was not confirmed, and may or may not have been done. ${message}` })) });
    const { results } = await post(`review/${action}`, { ids, ...(reason.value && { reason: reason.value }) }).catch(unconfirmed);
    if (form.onsubmit === asked) dialog.close();
    done(results);
  };
  dialog.showModal();
  (rejecting ? reason : confirm).focus();
}

form.elements.cancel.addEventListener("click", () => dialog.close());
// A key that is held down would open this and confirm it at once.
dialog.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
addEventListener("hashchange", () => dialog.close());
