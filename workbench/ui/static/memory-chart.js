// Memory over time: the budget's parts, stacked, beside what the device measures.
import { grouped, timeLayout } from "./charts.js";
import { draw } from "./plots.js";

const GIB = 2 ** 30;
// Each band, from the bottom: its parts in a frame, its name, and its colour.
export const BANDS = [
  [["runtime", "voices"], "runtime", "waiting"],
  [["conditioning"], "conditioning", "conditioning"],
  [["generation"], "generation", "generation"],
  [["vocoder"], "vocoder", "vocoder"],
  [["requests"], "requests", "own-playback"],
  [["kv_used"], "KV used", "language"],
  [["kv_free"], "KV free", "kv-free"],
];

/** Returns the graph in words. */
export function drawMemory(plotly, element, all, range, look, size) {
  const fuller = (a, b) => (b.memory.allocated_bytes > a.memory.allocated_bytes ? b : a);
  const groups = grouped(all, range);
  const frames = groups.map((group) => group.reduce(fuller));
  const x = groups.map((group) => group.at(-1).now_s - range.zeroS);
  const { memory } = frames.at(-1);
  const isGpu = memory.kind === "gpu";
  let below = frames.map(() => 0);
  const bands = BANDS.map(([keys, name, colour], index) => {
    below = frames.map(({ budget }, i) =>
      keys.reduce((y, key) => y + budget.parts[key] / GIB, below[i]),
    );
    const fill = { fill: index ? "tonexty" : "tozeroy", fillcolor: look[colour] };
    return { name, x, y: below, mode: "none", ...fill };
  });
  const series = (name, bytesOf, color, dash = "solid") => {
    const y = frames.map((frame) => bytesOf(frame) / GIB);
    return { name, x, y, mode: "lines", line: { color, dash, width: 1.5 } };
  };
  const measured = (name, key, ...style) => series(name, (frame) => frame.memory[key], ...style);
  const limit = series("budget", ({ budget }) => usable(budget), look.underrun, "dash");
  const lines = isGpu
    ? [
        measured("allocated", "allocated_bytes", look.text),
        measured("reserved", "reserved_bytes", look.text, "dot"),
        measured("total", "total_bytes", look.muted, "dot"),
      ]
    : [measured("process RAM", "allocated_bytes", look.text)];
  // A budget far above the use is left off the top, or the parts would be too thin to see.
  const most = Math.max(...below, ...lines[0].y);
  const shown = Math.max(most, limit.y.at(-1) < 3 * most ? limit.y.at(-1) : 0);
  const top = isGpu ? memory.total_bytes / GIB : Math.ceil(4.4 * shown) / 4;
  const layout = timeLayout(range, look, size);
  Object.assign(layout.yaxis, { range: [0, 1.04 * top], nticks: 5 });
  draw(plotly, element, [...bands, ...lines, limit], layout);
  const [{ name, y }] = lines;
  const [latest, peak, budget] = [y.at(-1), Math.max(...y), limit.y.at(-1)].map((n) =>
    n.toFixed(2),
  );
  return `${name}: latest ${latest}, peak ${peak}. Budget: ${budget}.`;
}

/** The graph's title, and its current figures. */
export function describeMemory({ memory, budget }) {
  const gib = (bytes) => (bytes / GIB).toFixed(bytes < 10 * GIB ? 2 : 1);
  const figures = `${gib(memory.allocated_bytes)} of ${gib(usable(budget))}`;
  if (memory.kind !== "gpu") return ["Process RAM, GiB", `${figures} · no GPU`];
  return ["GPU memory, GiB", `${figures} · ${gib(memory.reserved_bytes)} reserved`];
}

function usable(budget) {
  return budget.total_bytes - budget.parts.other_programs;
}
