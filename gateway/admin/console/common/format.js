// Numbers, times and outcomes, as the console words them.

import { badge, h, muted } from "./dom.js";

export const TONES = {
  applied: "good",
  merged: "calm",
  unchanged: "good",
  conflict: "warn",
  drift: "odd",
  baseline: "plain",
  held: "calm",
  approved: "good",
  rejected: "plain",
  expired: "plain",
  imported: "odd",
  unverified: "odd",
  unknown: "bad",
  not_applied: "bad",
  partial: "bad",
  failed: "bad",
  input_required: "plain",
  precondition_required: "plain",
  forbidden: "plain",
  invalid: "plain",
  busy: "plain",
  unavailable: "plain",
  rate_limited: "plain",
  suspended: "odd",
  resumed: "odd",
  reverted: "odd",
  forgot: "odd",
  reloaded: "plain",
  reload_refused: "bad",
};

export const outcome = (name) => badge(TONES[name] ?? "plain", name);
export const count = (number = 0) => number.toLocaleString("en-US");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function percent(part, whole) {
  if (!whole) return "–";
  return part && part / whole < 0.001 ? "<0.1%" : `${((100 * part) / whole).toFixed(1)}%`;
}

/** The gateway words some messages to follow a colon. */
export const sentence = (text) => text.replace(/^[a-z]/, (first) => first.toUpperCase()).replace(/(?<![.?!])$/, ".");

// In UTC, like the logs and the journal that an operator compares them with.
export const day = (time) => time.slice(0, 10);
export const clock = (time) => time.slice(11, 19);
export const moment = (time) => h("time", { datetime: time }, muted(day(time)), " ", clock(time));

export function ago(time, now) {
  if (!time) return muted("–");
  const seconds = Math.max((Date.parse(now) - Date.parse(time)) / 1000, 0);
  const units = [["d", 86400], ["h", 3600], ["min", 60]];
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? ["s", 1];
  const words = seconds < 1 ? "just now" : `${Math.floor(seconds / size)} ${unit} ago`;
  return h("time", { datetime: time, title: time }, words);
}
