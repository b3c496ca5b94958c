// Queue depth, batch size and KV cache over time.
import { WINDOW_S } from "./lanes.js";
import { baseLayout, draw, SERIES } from "./plots.js";

const MARGIN = { l: 34, r: 14, t: 6, b: 22 };
const POOLS = { generation: "speech", language: "LM" };

/** `key` is "queue" or "batch". A phase that ran no step during a frame has no batch size in it. */
export function drawPhases(plotly, element, frames, key, names, look, size) {
  drawCounts(plotly, element, frames, (frame, name) => frame[key][name], names, look, size);
}

/** Tokens in use. A frame leaves out a pool that has no requests. */
export function drawKv(plotly, element, frames, look, size) {
  const used = ({ kv }, name) => kv[name]?.used ?? 0;
  drawCounts(plotly, element, frames, used, Object.keys(POOLS), look, size);
}

/** The share of each pool that is reserved. New requests wait once it is 100%. */
export function describeKv(kv) {
  const shares = Object.entries(kv).map(
    ([name, { reserved, total }]) => `${POOLS[name]} ${Math.round((100 * reserved) / total)}%`,
  );
  return `set aside: ${shares.join(" · ") || "none"}`;
}

function drawCounts(plotly, element, frames, count, names, look, size) {
  const x = ages(frames);
  const traces = names.map((name) => ({
    name,
    x,
    y: frames.map((frame) => count(frame, name)),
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
  const layout = timeLayout(look, size);
  Object.assign(layout.yaxis, { range: [-0.03 * top, 1.04 * top], dtick: top / 4 });
  if (top > 1024) layout.yaxis.tickformat = ".2~s"; // or the labels would not fit the margin
  draw(plotly, element, traces, layout);
}

export function ages(frames) {
  const nowS = frames.at(-1).now_s;
  return frames.map((frame) => frame.now_s - nowS);
}

export function timeLayout(look, size) {
  const layout = baseLayout(look, size, MARGIN);
  const ticks = { tickvals: [-10, -5, 0], ticktext: ["-10 s", "-5 s", "now"] };
  Object.assign(layout.xaxis, { range: [-WINDOW_S, 0], showgrid: false, ...ticks });
  return layout;
}
