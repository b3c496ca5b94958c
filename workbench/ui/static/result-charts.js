// Graphs of results: latency against load, each listener's wait over a run, and a sizing.
import { duration } from "./dom.js";
import { baseLayout } from "./plots.js";

const MARGIN = { l: 56, r: 12, t: 24, b: 40 };
const TICKS_S = [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100];
const RUN_COLOURS = ["accent", "conditioning", "generation", "vocoder", "language", "memory"];
const CARD_COLOURS = [...RUN_COLOURS, "text", "waiting"];

// Plotly treats tags in a name as markup, so they are escaped.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

function drawTimes(plotly, element, traces, across, look, size) {
  const layout = baseLayout(look, size, MARGIN);
  Object.assign(layout.xaxis, { title: { text: across, standoff: 6 }, rangemode: "tozero" });
  Object.assign(layout.yaxis, { type: "log", tickvals: TICKS_S, ticktext: TICKS_S.map(duration) });
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  plotly.react(element, traces, { ...layout, showlegend: true, legend }, { staticPlot: true });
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
  drawTimes(plotly, element, traces, "requests a second (at 0, a request is alone)", look, size);
}

export function drawWaits(plotly, element, runs, look, size) {
  const traces = runs.map(({ name, waits }, index) => ({
    name: asText(name),
    x: waits.map((_, place) => place + 1),
    y: waits,
    mode: "markers",
    marker: { color: look[RUN_COLOURS[index % RUN_COLOURS.length]], size: 6, opacity: 0.8 },
  }));
  drawTimes(plotly, element, traces, "requests, in order of arrival", look, size);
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
  drawTimes(plotly, element, traces, "listeners on one card (a bar is its range)", look, size);
}
