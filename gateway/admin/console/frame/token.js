// The operator's token. It stays in this origin's open tabs: a cookie would reach other ports too.

const tabs = new BroadcastChannel("token");
const WAIT_FOR_TABS_MS = 200;

// The time of the last sign-out also reaches a tab that was asleep or closed just then.
const signedOut = () => localStorage.getItem("signed-out");

export function token() {
  const kept = JSON.parse(sessionStorage.getItem("token"));
  return kept?.after === signedOut() ? kept.secret : null;
}

export const keepToken = (secret) => sessionStorage.setItem("token", JSON.stringify({ secret, after: signedOut() }));
export const dropToken = () => sessionStorage.removeItem("token");

/** A reload leaves nothing on the page that the token had shown. */
export function signOut() {
  dropToken();
  localStorage.setItem("signed-out", Date.now());
  location.reload();
}

/** What a link or the address's password offers, if anything. A link's is taken out of the address. */
export function offeredToken() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const linked = fragment.get("token");
  if (linked === null) return decodeURIComponent(new URL(document.URL).password);
  fragment.delete("token");
  history.replaceState(null, "", fragment.size ? `#${fragment}` : location.pathname);
  return linked;
}

/** From another open tab. If that is slow to answer, this page starts again with its answer. */
export async function borrowToken() {
  let next;
  tabs.onmessage = ({ data }) => {
    if (!data.secret || token()) return;
    tabs.onmessage = null;
    keepToken(data.secret);
    next();
  };
  tabs.postMessage({ wanted: true });
  await new Promise((done) => setTimeout((next = done), WAIT_FOR_TABS_MS));
  next = () => location.reload();
}

tabs.addEventListener("message", ({ data }) => {
  if (data.wanted && token()) tabs.postMessage({ secret: token() });
});
addEventListener("storage", ({ key }) => {
  if (key !== "signed-out") return;
  dropToken();
  location.reload();
});
