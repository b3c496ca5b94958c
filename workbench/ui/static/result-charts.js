// Graphs of results: latency against load, each listener's wait over a run, and a sizing.
import { duration } from "./dom.js";
import { baseLayout } from "./plots.js";

const MARGIN = { l: 56, r: 12, t: 24, b: 40 };
const MAX_TICKS = 8;
const RUN_COLOURS = ["accent", "conditioning", "generation", "vocoder", "language", "memory"];
const CARD_COLOURS = [...RUN_COLOURS, "text", "waiting"];

// Plotly treats tags in a name as markup, so they are escaped.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** Round times for a logarithmic axis, from one below all of the values to one above them. */
function timeTicks(values) {
  const times = values.filter((seconds) => seconds > 0);
  const [least, most] = times.length
    ? [times.reduce((a, b) => Math.min(a, b)) / 1.1, times.reduce((a, b) => Math.max(a, b)) * 1.1]
    : [0.1, 1];
  const ladders = [[1, 2, 5], [1, 3], [1]].map((steps) => {
    const all = [];
    for (let power = Math.floor(Math.log10(least)); !(all.at(-1) >= most); power++) {
      all.push(...steps.map((step) => Number(`${step}e${power}`)));
    }
    const first = all.findLastIndex((seconds) => seconds <= least);
    return all.slice(Math.max(0, first), all.findIndex((seconds) => seconds >= most) + 1);
  });
  return ladders.find(({ length }) => length <= MAX_TICKS) ?? ladders.at(-1);
}

const showTick = (seconds) =>
  seconds < 1 ? `${+(1000 * seconds).toPrecision(1)} ms` : `${seconds} s`;

function describeTrace({ name, y }) {
  const times = y.filter((seconds) => seconds !== null).sort((a, b) => a - b);
  const ends = new Set(times.length ? [times[0], times.at(-1)].map(duration) : ["none"]);
  return `${name}: ${[...ends].join(" to ")}.`;
}

/** `inWords` is the graph for a screen reader. */
function drawTimes(plotly, element, traces, across, inWords, look, size) {
  const layout = baseLayout(look, size, MARGIN);
  const tickvals = timeTicks(traces.flatMap(({ y }) => y));
  const range = [Math.log10(tickvals[0]) - 0.02, Math.log10(tickvals.at(-1)) + 0.02];
  Object.assign(layout.xaxis, { title: { text: across, standoff: 6 }, rangemode: "tozero" });
  Object.assign(layout.yaxis, { type: "log", range, tickvals, ticktext: tickvals.map(showTick) });
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  plotly.react(element, traces, { ...layout, showlegend: true, legend }, { staticPlot: true });
  Object.assign(element, { role: "img", ariaLabel: inWords.join(" ") });
}

export function drawCurve(plotly, element, { points, target_s }, look, size) {
  const x = points.map(({ rate }) => rate);
  const line = (name, color) => ({ name, x, y: points.map((p) => p[name]), line: { color } });
  const marker = {
    size: 9,
    color: points.map(({ passes }) => (passes ? look.accent : look.underrun)),
    symbol: points.map(({ passes }) => (passes ? "circle" : "x")),
  };
  const target = { name: "target", x: [0, Math.max(0, ...x)], y: [target_s, target_s] };
  // A percentile that falls on failed requests has no value, so it is marked above the rest.
  const topS = 2 * Math.max(target_s, ...points.map(({ p50, p95 }) => p95 ?? p50));
  const lost = points.filter(({ p95 }) => p95 === null).map(({ rate }) => rate);
  const never = { name: "p95: never", x: lost, y: lost.map(() => topS), mode: "markers" };
  const traces = [
    { ...never, marker: { size: 11, color: look.underrun, symbol: "triangle-up" } },
    { ...line("p95", look.accent), mode: "lines+markers", marker },
    { ...line("p50", look.waiting), mode: "lines+markers" },
    { ...target, mode: "lines", line: { color: look.underrun, dash: "dash", width: 1 } },
  ];
  const inWords = points.map(({ rate, p95, passes }) => {
    const load = rate ? `At ${+rate.toPrecision(3)} a second` : "Alone";
    return `${load}: ${p95 === null ? "never" : duration(p95)}, ${passes ? "passes" : "misses"}.`;
  });
  const across = "requests a second (0: alone)";
  drawTimes(plotly, element, traces, across, ["p95 first audio by load.", ...inWords], look, size);
}

export function drawWaits(plotly, element, runs, look, size) {
  const traces = runs.map(({ name, waits }, index) => ({
    name: asText(name),
    x: waits.map((_, place) => place + 1),
    y: waits,
    mode: "markers",
    marker: { color: look[RUN_COLOURS[index % RUN_COLOURS.length]], size: 6, opacity: 0.8 },
  }));
  const inWords = ["Waits.", ...runs.map(({ name, waits }) => describeTrace({ name, y: waits }))];
  drawTimes(plotly, element, traces, "requests, in order of arrival", inWords, look, size);
}

/** A bar on the target's line spans the listeners that a card holds, from cautious to hopeful. */
export function drawSizing(plotly, element, { cards, target_s }, look, size) {
  const traces = cards.flatMap(({ name, curve, listeners_each_range }, index) => {
    const color = look[CARD_COLOURS[index]];
    const symbol = curve.map(({ meets_target }) => (meets_target ? "circle" : "x"));
    const [x, y] = [curve.map(({ listeners }) => listeners), curve.map(({ p95_s }) => p95_s)];
    const range = { x: listeners_each_range, y: [target_s, target_s], showlegend: false };
    return [
      { name, x, y, mode: "lines+markers", line: { color }, marker: { size: 7, symbol } },
      { name: `${name}: range`, ...range, mode: "lines", line: { color, width: 9 }, opacity: 0.35 },
    ];
  });
  const most = Math.max(1, ...traces.flatMap(({ x }) => x));
  const line = { color: look.underrun, dash: "dash", width: 1 };
  traces.push({ name: "target", x: [0, most], y: [target_s, target_s], mode: "lines", line });
  const lines = traces.filter(({ showlegend }) => showlegend !== false);
  const inWords = ["Simulated p95 first audio, as a card fills.", ...lines.map(describeTrace)];
  const across = "listeners a card (bar: range)";
  drawTimes(plotly, element, traces, across, inWords, look, size);
}
