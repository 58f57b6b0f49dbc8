// Keeps each part of the page in step with the address, and with the gateway.

import { ask } from "./api.js";
import { byId, empty } from "./dom.js";
import { show } from "./patch.js";
import { keepPlace } from "./place.js";

const REFRESH_MS = 2000;
const LONGEST_REST_MS = 60_000;
const PATIENCE_MS = 30_000, RETRY_MS = 10_000;
const GATHER_MS = 30; // Answers that arrive together are drawn together.

const feeds = [];
let paused = false, drawing = null, drawnAt = 0;

const isOutage = ({ status }) => !status || status >= 500;

class Feed {
  #source;
  #asked;
  #call;
  #timer;
  #took = 0;
  answer = null;
  failure = null;

  constructor(source) {
    this.#source = { patience: PATIENCE_MS, rests: () => 0, ...source };
  }

  get loading() {
    return this.#source.question?.() && !this.answer && !this.failure;
  }

  /** An answer to another question is never left on show. */
  follow() {
    const asked = JSON.stringify(this.#source.question?.() || null);
    if (asked !== this.#asked) {
      this.#asked = asked;
      this.answer = this.failure = null;
      this.#took = 0;
      this.refresh();
    }
  }

  draw() {
    if (!this.#source.question || this.#source.question()) this.#source.draw?.(this.answer, this.failure);
  }

  async refresh() {
    clearTimeout(this.#timer);
    this.#call?.abort();
    const { question, patience, rests } = this.#source;
    if (!question?.()) return;
    const call = (this.#call = new AbortController()), started = performance.now();
    const signal = AbortSignal.any([call.signal, AbortSignal.timeout(patience)]);
    const [route, parameters] = question();
    const result = await ask(route, parameters, signal).then((answer) => ({ answer }), (failure) => ({ failure }));
    if (call.signal.aborted) return;
    const isNews = result.failure || this.failure || JSON.stringify(result.answer) !== JSON.stringify(this.answer);
    Object.assign(this, { failure: null }, result);
    if (this.failure && !isOutage(this.failure)) this.answer = null; // No bar would say that it is old.
    const took = performance.now() - started;
    const times = this.failure ? 0 : rests(this.answer);
    const rest = Math.min(took, this.#took) * times; // One slow answer is chance.
    this.#took = times ? took : 0;
    this.#timer = setTimeout(() => isWatched() && this.refresh(), Math.min(Math.max(rest, REFRESH_MS), LONGEST_REST_MS));
    if (isNews || performance.now() - drawnAt > REFRESH_MS) redrawSoon();
  }
}

export const isPaused = () => paused;
const isWatched = () => !paused && !document.hidden;

/**
 * `question()` gives [route, parameters], or something false while this part is not on show.
 * A part without one is always drawn, from the answers of others.
 * `draw(answer, failure)` gets the last answer to that question, if there has been one.
 * `patience` is in milliseconds.
 * `rests(answer)` is for a costly question: it waits so many times as long as the answer took.
 */
export function feed(source) {
  feeds.push(new Feed(source));
  return feeds.at(-1);
}

let details = new Map(), earlier = new Map(); // Only those on show are kept.
const queues = [Promise.resolve(), Promise.resolve()]; // Few at a time, so that the feeds have connections left.

/**
 * Gives the `answer` or `failure` of a question about one row, or neither while it is being asked.
 * Call it while drawing. It is asked again after a failure, and when `version` changes.
 */
export function detailOf(route, parameters, version = null) {
  const name = JSON.stringify([route, parameters]);
  const found = details.get(name) ?? earlier.get(name) ?? {};
  details.set(name, found);
  if (found.asking || (found.version === version && !(found.retry < Date.now()))) return found;
  const load = async () => {
    if (details.get(name) !== found) return;
    const result = await ask(route, parameters, AbortSignal.timeout(PATIENCE_MS)).then(
      (answer) => ({ answer, failure: null, retry: Infinity }),
      (failure) => ({ answer: null, failure, retry: Date.now() + RETRY_MS }),
    );
    Object.assign(found, result, { asking: false, version });
    redrawSoon();
  };
  found.asking = true;
  queues.push(queues.shift().then(load));
  return found;
}

/** Draws all of it, since one part may draw on another's answer. Only what differs is touched. */
export function redraw() {
  clearTimeout(drawing);
  drawnAt = performance.now();
  [drawing, earlier, details] = [null, details, new Map()];
  for (const each of feeds) each.follow();
  for (const each of feeds) each.draw();
  const failure = feeds.map((each) => each.failure).find((each) => each && isOutage(each));
  const words = failure ? `${failure.message} What is shown may be out of date.` : "";
  if (byId("problem").textContent !== words) byId("problem").textContent = words;
  keepPlace(feeds.some((each) => each.loading) || [...details.values()].some((each) => each.asking));
}

const redrawSoon = () => (drawing ??= setTimeout(redraw, GATHER_MS));

/** A `draw` that fills the element with each id. */
export const panels = (contents) => (answer, failure) => {
  for (const [id, content] of Object.entries(contents)) {
    const place = byId(id);
    // While it waits it keeps its height, or the page would jump.
    place.style.minHeight = answer || failure ? "" : `${place.offsetHeight}px`;
    show(place, answer ? content(answer) : empty(failure?.message ?? "Loading…"));
  }
};

export const refreshAll = () => feeds.forEach((each) => each.refresh());

export function keepFresh() {
  const resume = () => isWatched() && refreshAll();
  document.addEventListener("visibilitychange", resume);
  byId("pause").addEventListener("click", ({ target }) => {
    paused = !paused;
    target.textContent = paused ? "Continue" : "Pause";
    target.classList.toggle("on", paused);
    redraw();
    resume();
  });
}
