// The conflict rate over time, above the writes that it is a share of.

import { byId, empty, svg } from "../common/dom.js";
import { clock, count, day, percent, plural } from "../common/format.js";
import { show } from "../common/patch.js";
import { go } from "../common/view.js";

const LEFT = 54, RIGHT = 16, TOP = 14, BOTTOM = 26, VOLUME = 44, GAP = 20;
const CEILINGS = [0.04, 0.08, 0.2, 0.4, 0.6, 0.8, 1];
const TICK_SECONDS = [60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800];

const chart = byId("chart");
let summary = null;
let picked = null; // a bucket's time, so that it stays picked as the series moves on

export function showChart(latest, failure) {
  summary = latest;
  if (!summary) show(chart, empty(failure?.message ?? "Loading…"));
  draw();
}

const pickedIndex = () => summary.series.findIndex((bucket) => bucket.time === picked);

function step({ stepSeconds: seconds }) {
  if (seconds >= 3600) return `${seconds / 3600} h`;
  return seconds >= 60 ? `${seconds / 60} min` : `${seconds} s`;
}

function draw() {
  if (!summary || !chart.clientWidth) return;
  const { series, writes } = summary;
  const index = pickedIndex();
  const bucket = series.at(index);
  const reading =
    `${clock(bucket.time)} UTC · ${percent(bucket.conflicts, bucket.writes)} · ` +
    `${plural(bucket.conflicts, "conflict")} in ${plural(bucket.writes, "write")}, ${count(bucket.merged)} merged`;
  byId("readout").textContent = index < 0 ? `Below: writes per ${step(summary)} · UTC · open a step for its entries` : reading;
  chart.ariaValueMax = series.length - 1;
  chart.ariaValueNow = series.indexOf(bucket);
  chart.ariaValueText = reading;
  show(chart, writes ? plot(index) : empty("No writes in this period."));
}

function plot(index) {
  const { series, stepSeconds } = summary;
  const { clientWidth: width, clientHeight: height } = chart;
  const floor = height - BOTTOM, base = floor - VOLUME - GAP;
  const slot = (width - LEFT - RIGHT) / series.length;
  const rate = (bucket) => (bucket.writes ? bucket.conflicts / bucket.writes : 0);
  const lines = runs(series);
  const ceiling = CEILINGS.find((each) => lines.flat().every((i) => rate(series[i]) <= each));
  const most = Math.max(...series.map((bucket) => bucket.writes));
  const x = (i) => LEFT + (i + 0.5) * slot;
  const y = (share) => base - (share / ceiling) * (base - TOP);
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  const rule = (at, text) => [
    svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: at, y2: at }),
    label(LEFT - 8, at + 4, "end", text),
  ];
  const dot = (i, r) => svg("circle", { cx: x(i), cy: y(rate(series[i])), r });
  const column = (i, number, kind) => {
    const tall = (number / most) * VOLUME;
    const place = { x: x(i) - slot * 0.36, y: floor - tall, width: slot * 0.72, height: tall };
    return number > 0 && svg("rect", { class: kind, ...place });
  };
  const line = (run) => {
    if (run.length === 1) return dot(run[0], 2.5);
    const points = run.map((i) => `${x(i)},${y(rate(series[i]))}`).join(" ");
    const closed = `${x(run[0])},${base} ${points} ${x(run.at(-1))},${base}`;
    return [svg("polygon", { points: closed }), svg("polyline", { points })];
  };
  const every = TICK_SECONDS.find((s) => s % stepSeconds === 0 && (s / stepSeconds) * slot >= 70);
  const tick = ({ time }, i) => {
    const text = every >= 86400 ? day(time).slice(5) : clock(time).slice(0, 5);
    return Date.parse(time) % (every * 1000) === 0 && label(x(i), height - 9, "middle", text);
  };
  return svg(
    "svg",
    { width, height, "aria-hidden": "true" },
    [0, 1, 2, 3, 4].map((n) => rule(y((ceiling * n) / 4), `${Math.round(ceiling * n * 25)}%`)),
    rule(floor, "0"),
    label(LEFT - 8, floor - VOLUME + 6, "end", count(most)),
    series.map((b, i) => [column(i, b.writes, "writes"), column(i, b.merged && b.conflicts + b.merged, "merged"), column(i, b.conflicts, "conflicts")]),
    lines.map(line),
    series.map(tick),
    index >= 0 && svg("line", { class: "cursor", x1: x(index), x2: x(index), y1: TOP, y2: floor }),
    lines.flat().includes(index) && dot(index, 4),
  );
}

/** Without writes there is no rate, so the line breaks there instead of falling to zero. */
function runs(series) {
  const found = [];
  series.forEach((bucket, i) => {
    // The period cuts its first and last step short, and a sliver's rate would swing the line.
    const whole = { 0: series[1], [series.length - 1]: series.at(-2) }[i];
    if (!bucket.writes || bucket.writes < whole?.writes / 2) return;
    if (found.at(-1)?.at(-1) === i - 1) found.at(-1).push(i);
    else found.push([i]);
  });
  return found;
}

function pick(index) {
  const { series } = summary;
  picked = series[Math.min(Math.max(index, 0), series.length - 1)].time;
  draw();
}

function unpick() {
  picked = null;
  draw();
}

function point(event) {
  const { left, width } = chart.getBoundingClientRect();
  const share = (event.clientX - left - LEFT) / (width - LEFT - RIGHT);
  if (summary) pick(Math.floor(share * summary.series.length));
}

function openStep() {
  if (!picked || !summary?.writes) return;
  const to = new Date(Date.parse(picked) + summary.stepSeconds * 1000 - 1).toISOString();
  go({ from: picked, to, at: "journal" });
}

chart.addEventListener("pointermove", point);
chart.addEventListener("click", (event) => {
  point(event);
  openStep();
});
chart.addEventListener("keydown", (event) => {
  if (!summary || event.altKey || event.metaKey) return;
  if (event.key === "Enter") return openStep();
  const last = summary.series.length - 1;
  const at = pickedIndex() < 0 ? last : pickedIndex();
  const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  pick(next);
});
chart.addEventListener("pointerleave", unpick);
chart.addEventListener("blur", unpick);
new ResizeObserver(draw).observe(chart);
