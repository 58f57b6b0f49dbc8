// The documented /api/v1/ is the console's only source.

import { sentence } from "./format.js";
import { token } from "../frame/token.js";

/** Its message is for the operator. `status` is 0 if nothing answered. */
export class Failure extends Error {
  constructor(message, status = 0) {
    super(sentence(message));
    this.status = status;
  }
}

const silence = () => new Failure("The gateway does not answer.");

async function send(route, parameters, { secret = token(), headers, ...options }) {
  // Not from the page's own address: fetch refuses one with a password in it.
  const url = new URL(`api/v1/${route}`, location.origin + location.pathname);
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== null) url.searchParams.set(name, value);
  }
  const credential = secret && { Authorization: `Bearer ${secret}` };
  const sent = { ...options, headers: { "X-Requested-With": "console", ...credential, ...headers } };
  const response = await fetch(url, sent).catch(() => Promise.reject(silence()));
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Failure(body?.error ?? `The gateway answered with HTTP ${response.status}.`, response.status);
}

const parsed = (response) => response.json().catch(() => Promise.reject(silence()));

/** Leaves out parameters that are null. `options` are fetch's, and `secret` for a token to try. */
export const get = (route, parameters = {}, options = {}) => send(route, parameters, options).then(parsed);

const posted = (route, body, signal) =>
  send(route, {}, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), signal });

export const post = (route, body, signal) => posted(route, body, signal).then(parsed);

// These change nothing, but take their parameters as a body.
const ASKED_BY_POST = ["readers", "review/list", "review/show"];

export const ask = (route, parameters = {}, signal) =>
  ASKED_BY_POST.includes(route) ? post(route, parameters, signal) : get(route, parameters, { signal });

/** Each line of JSON, as it arrives. */
export async function* stream(route, body, signal) {
  const reader = (await posted(route, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(() => Promise.reject(silence()));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
