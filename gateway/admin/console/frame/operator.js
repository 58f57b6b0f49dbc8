// Who is at the console: the sign-in page, and what the operator may do.

import { Failure, get } from "../common/api.js";
import { byId, h, muted } from "../common/dom.js";
import { feed } from "../common/feeds.js";
import { show } from "../common/patch.js";
import { chosen } from "../common/text.js";
import { borrowToken, dropToken, keepToken, offeredToken, signOut, token } from "./token.js";

const PATIENCE_MS = 5000;
const form = byId("sign-in-form");
let operator = null, reloading = false;

export const may = (...rights) => rights.every((right) => operator.may.includes(right));

async function identify(secret) {
  // No header could carry any other, and no token is made of any other.
  if (/[^ -~]/.test(secret ?? "")) throw new Failure("This is no token: it has characters that none has.", 401);
  operator = await get("operator", {}, { secret, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (secret) keepToken(secret);
}

function askToSignIn(problem = "") {
  document.body.classList.add("signing-in");
  byId("sign-in-problem").textContent = problem;
  byId("sign-in-back").hidden = !operator;
  form.elements.token.select();
  form.elements.token.focus();
}

/** In place of what needs these rights. */
export function lacking(purpose, ...rights) {
  const missing = rights.filter((right) => !may(right));
  const names = missing.map((right, index) => [index > 0 && " and ", h("code", {}, right)]);
  const button = h("button", { type: "button", onclick: () => askToSignIn() }, "Sign in");
  const words = h("span", {}, `${purpose} takes a token with the right${missing.length > 1 ? "s" : ""} `, names, ".");
  return h("p", { class: "lacking" }, muted(words), button);
}

/** Whether there is someone to show the console to. */
export async function signIn() {
  const offered = offeredToken();
  let problem = "";
  if (offered) await identify(offered).catch((failure) => (problem = `The link did not sign in. ${failure.message}`));
  if (!operator) {
    if (!token()) await borrowToken();
    await identify(token()).catch(async (failure) => {
      if (failure.status !== 401) return (problem = failure.message);
      if (!token()) return;
      problem = "The gateway no longer accepts the token that you signed in with.";
      dropToken();
      await identify(null).catch(() => {});
    });
  }
  if (problem || !operator) askToSignIn(problem);
  if (operator) show(byId("operator"), badge());
  return Boolean(operator);
}

function badge() {
  if (!operator.name) return h("button", { type: "button", onclick: () => askToSignIn() }, "Sign in");
  const name = h("span", { class: "who", title: `May ${operator.may.join(", ")}` }, chosen(operator.name));
  // Without a token of ours, a proxy or the browser supplies the credential.
  return [name, token() && h("button", { type: "button", onclick: signOut }, "Sign out")];
}

// A reload of the config, or a restart, can change the rights. Nothing that needed one may stay on the page.
feed({
  question: () => ["operator"],
  draw(answer, failure) {
    const changed = failure?.status === 401 || (answer && JSON.stringify(answer) !== JSON.stringify(operator));
    if (changed && !reloading) location.reload();
    reloading ||= changed;
  },
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  identify(form.elements.token.value.trim()).then(
    () => location.reload(),
    (failure) => askToSignIn(failure.message),
  );
});
byId("sign-in-back").addEventListener("click", () => document.body.classList.remove("signing-in"));
