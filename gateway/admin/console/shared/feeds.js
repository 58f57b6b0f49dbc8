// Keeps each part of the page in step with the address, and with the gateway.

import { get } from "./api.js";
import { byId, empty } from "./dom.js";
import { show } from "./patch.js";

const REFRESH_MS = 2000;
const LONGEST_REST_MS = 60_000;

const feeds = [];
let paused = false;

class Feed {
  #source;
  #asked;
  #call;
  #timer;
  #took = 0;
  answer = null;
  failure = null;

  constructor(source) {
    this.#source = { patience: 30_000, rests: () => 0, ...source };
  }

  /** An answer to another question is never left on show. */
  follow() {
    const asked = JSON.stringify(this.#source.question() || null);
    if (asked !== this.#asked) {
      this.#asked = asked;
      this.answer = this.failure = null;
      this.#took = 0;
      this.refresh();
    }
  }

  draw() {
    if (this.#source.question()) this.#source.draw?.(this.answer, this.failure);
  }

  async refresh() {
    clearTimeout(this.#timer);
    this.#call?.abort();
    const { question, patience, rests } = this.#source;
    if (!question()) return;
    const call = (this.#call = new AbortController()), started = performance.now();
    const signal = AbortSignal.any([call.signal, AbortSignal.timeout(patience)]);
    const [route, parameters] = question();
    const result = await get(route, parameters, { signal }).then((answer) => ({ answer }), (failure) => ({ failure }));
    if (call.signal.aborted) return;
    // The token has been withdrawn. Signing in says so, and no content stays on the page.
    if (result.failure?.status === 401) return location.reload();
    Object.assign(this, { failure: null }, result);
    const took = performance.now() - started;
    const times = this.failure ? 0 : rests(this.answer);
    const rest = Math.min(took, this.#took) * times; // One slow answer is chance.
    this.#took = times ? took : 0;
    this.#timer = setTimeout(() => isWatched() && this.refresh(), Math.min(Math.max(rest, REFRESH_MS), LONGEST_REST_MS));
    redraw();
  }
}

const isWatched = () => !paused && !document.hidden;

/** All of it, since one part may draw on another's answer. Only what differs is touched. */
export function redraw() {
  for (const each of feeds) each.draw();
  const failure = feeds.map((each) => each.failure).find((each) => each && (!each.status || each.status >= 500));
  const words = failure ? `${failure.message} What is shown may be out of date.` : "";
  if (byId("problem").textContent !== words) byId("problem").textContent = words;
}

/**
 * `question()` gives [route, parameters], or something false while this part is not on show.
 * `draw(answer, failure)` gets the last answer to that question, if there has been one.
 * `patience` is in milliseconds.
 * `rests(answer)` is for a costly question: it waits so many times as long as the answer took.
 */
export function feed(source) {
  feeds.push(new Feed(source));
  return feeds.at(-1);
}

/** A `draw` that fills the element with each id. */
export const panels = (contents) => (answer, failure) => {
  for (const [id, content] of Object.entries(contents)) {
    const place = byId(id);
    // While it waits it keeps its height, or the page would jump.
    place.style.minHeight = answer || failure ? "" : `${place.offsetHeight}px`;
    show(place, answer ? content(answer) : empty(failure?.message ?? "Loading…"));
  }
};

export function followAddress() {
  for (const each of feeds) each.follow();
  redraw();
}

export const refreshAll = () => feeds.forEach((each) => each.refresh());

export function keepFresh() {
  const resume = () => isWatched() && refreshAll();
  document.addEventListener("visibilitychange", resume);
  byId("pause").addEventListener("click", ({ target }) => {
    paused = !paused;
    target.textContent = paused ? "Continue" : "Pause";
    target.classList.toggle("on", paused);
    resume();
  });
}
