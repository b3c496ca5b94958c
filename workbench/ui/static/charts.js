// Queue depth, batch size and KV cache over time. Each function that draws returns its graph in words.
import { WINDOW_S } from "./lanes.js";
import { baseLayout, draw, SERIES } from "./plots.js";
import { timeAxis } from "./viewport.js";

const MARGIN = { l: 34, r: 14, t: 6, b: 22 };
const MAX_POINTS = 150; // of a line, when zoomed out
const POOLS = { generation: "speech", language: "LM" };

/** `key` is "queue" or "batch". A phase that ran no step during a frame has no batch size in it. */
export function drawPhases(plotly, element, frames, key, names, range, look, size) {
  const count = (frame, name) => frame[key][name];
  return drawCounts(plotly, element, frames, count, names, range, look, size);
}

/** Tokens in use. A frame leaves out a pool that has no requests. */
export function drawKv(plotly, element, frames, range, look, size) {
  const used = ({ kv }, name) => kv[name]?.used ?? 0;
  return drawCounts(plotly, element, frames, used, Object.keys(POOLS), range, look, size);
}

/** The share of each pool that is reserved. New requests wait once it is 100%. */
export function describeKv(kv) {
  const shares = Object.entries(kv).map(
    ([name, { reserved, total }]) => `${POOLS[name]} ${Math.round((100 * reserved) / total)}%`,
  );
  return `set aside: ${shares.join(" · ") || "none"}`;
}

function drawCounts(plotly, element, frames, count, names, range, look, size) {
  const groups = grouped(frames, range);
  const x = groups.map((group) => group.at(-1).now_s - range.zeroS);
  const higher = (a, b) => (a === null || b > a ? b : a);
  const traces = names.map((name) => ({
    name,
    x,
    y: groups.map((group) => group.map((frame) => count(frame, name) ?? null).reduce(higher)),
    mode: "lines",
    connectgaps: true,
    // Later phases are drawn thinner, so that none hides another at the same value.
    line: {
      color: look[name],
      width: Math.max(1.2, 2.2 - 0.5 * SERIES.indexOf(name)),
      shape: "hv",
    },
  }));
  // Powers of two, so that the axis does not twitch with every frame.
  const top = 2 ** Math.ceil(Math.log2(Math.max(4, ...traces.flatMap(({ y }) => y))));
  const layout = timeLayout(range, look, size);
  Object.assign(layout.yaxis, { range: [-0.03 * top, 1.04 * top], dtick: top / 4 });
  if (top > 1024) layout.yaxis.tickformat = ".2~s"; // or the labels would not fit the margin
  draw(plotly, element, traces, layout);
  return traces.map(describeLine).join(" ");
}

function describeLine({ name, y }) {
  const counts = y.filter((count) => count !== null);
  if (!counts.length) return `${name}: none.`;
  return `${name}: latest ${counts.at(-1)}, peak ${Math.max(...counts)}.`;
}

/** The frames of each point. A point of several frames shows their peak. */
export function grouped(frames, { spanS }) {
  if (spanS <= WINDOW_S) return frames.map((frame) => [frame]);
  return [...Map.groupBy(frames, ({ now_s }) => Math.floor((now_s * MAX_POINTS) / spanS)).values()];
}

export function timeLayout(range, look, size) {
  const layout = baseLayout(look, size, MARGIN);
  const most = Math.max(3, Math.min(7, size.width / 100));
  const zero = range.zero === "now" ? "now" : "0 s"; // the margin has no room for more
  Object.assign(layout.xaxis, { ...timeAxis({ ...range, zero }, most), showgrid: false });
  return layout;
}
