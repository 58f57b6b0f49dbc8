// The documented /api/v1/ is the console's only source.

const PATIENCE_MS = 30_000;

/** Leaves out parameters that are null. Throws an Error whose message is for the operator. */
export async function get(route, parameters = {}) {
  // Not from the page's own address: fetch refuses one with a password in it.
  const url = new URL(`api/v1/${route}`, location.origin + location.pathname);
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== null) url.searchParams.set(name, value);
  }
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new Error(body?.error ?? `The gateway answered with HTTP ${response.status}.`);
}
