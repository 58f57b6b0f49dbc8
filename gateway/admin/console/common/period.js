// The period that the address names. Times are shown to the second, and an end includes all of its second.

import { moment } from "./format.js";
import { since, view } from "./view.js";

const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Reads an age or a time as the gateway does, and gives it in ISO 8601; or null if it is neither. */
export function instant(text) {
  const [, number, unit] = /^([\d.]+)(ms|s|m|h|d)$/.exec(text) ?? [];
  if (unit) return new Date(Date.now() - number * UNITS[unit]).toJSON();
  if (!/^\d{4}-\d\d-\d\d/.test(text)) return null;
  const time = text.replace(/^(.{10}) /, "$1T").replace(" ", "+"); // An address makes a space of a plus.
  return new Date(/T[\d:.]+$/.test(time) ? `${time}Z` : time).toJSON();
}

/** An age stays one, and what cannot be read is left for the gateway to refuse. */
function timeIn(name) {
  const text = view().get(name);
  return (text?.includes("-") && instant(text)) || text;
}

export function endIn(name) {
  const time = timeIn(name);
  return time && !view().get(name).includes(".") ? time.replace(".000Z", ".999Z") : time;
}

export const from = () => timeIn("from");
export const period = () => ({ since: from() ?? since(), until: endIn("to") });

/** Says so if the period ends before it starts. `start` is null where a list has no start. */
export function backwards(start = period().since) {
  const [first, last] = [start, endIn("to")].map(instant);
  if (!first || !last || first <= last) return null;
  return from() ? "From is later than To. Change one of them." : `To is more than ${since()} ago. Set From as well.`;
}

export function periodInWords() {
  const [start, end] = [from(), endIn("to")].map(instant);
  return [start ? ["from ", moment(start)] : `in the last ${since()}`, end && [" until ", moment(end)], (start || end) && " UTC"];
}
