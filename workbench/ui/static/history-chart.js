// The History tab's graphs: load, first audio and trouble over time, and a window chosen on them.
import { duration, make } from "./dom.js";
import { baseLayout, readLook } from "./plots.js";
import { showTime, showWindow } from "./times.js";

const MARGIN = { l: 52, r: 10, t: 4, b: 22 };
const MINUTE_S = 60;
const TICKS_S = [
  10,
  30,
  ...[1, 2, 5, 10, 15, 30, 60, 120, 360, 720, 1440, 2880].map((n) => n * MINUTE_S),
];
const DAY_S = 86_400;
const TROUBLES = { late: "conditioning", stuttered: "underrun", failed: "text" };

export class HistoryChart {
  #root;
  #readout;
  #plotly;
  #onChoice;
  #band = make("div", { className: "wb-band", hidden: true });
  #overview = null;
  #window = null;
  #anchor = 0; // the bucket at which a drag or Shift and an arrow began
  #cursor = null;

  /** `root` has a `.wb-plot` for each graph. `onChoice` gets a window: its `since` and `until`. */
  constructor(root, readout, plotly, onChoice) {
    this.#root = root;
    this.#readout = readout;
    this.#plotly = plotly;
    this.#onChoice = onChoice;
    root.append(this.#band);
    new ResizeObserver(() => this.#draw()).observe(root);
    root.addEventListener("pointerdown", (event) => {
      if (event.button || !this.#overview) return;
      root.setPointerCapture(event.pointerId);
      this.#anchor = this.#bucketAt(event);
      this.#extend(this.#anchor);
    });
    root.addEventListener("pointermove", (event) => {
      if (root.hasPointerCapture(event.pointerId)) this.#extend(this.#bucketAt(event));
      else if (this.#overview) this.#describe(this.#bucketAt(event));
    });
    root.addEventListener("pointerup", (event) => {
      if (root.hasPointerCapture(event.pointerId)) onChoice(this.#dragged);
    });
    root.addEventListener("pointercancel", () => this.mark(this.#window)); // a touch scrolled the page
    root.addEventListener("keydown", (event) => this.#press(event));
  }

  show(overview) {
    [this.#overview, this.#cursor] = [overview, null];
    const isEmpty = !overview.buckets.some(({ requests }) => requests);
    this.#readout.textContent = isEmpty
      ? "No request was recorded in this time."
      : "Click or drag on the graphs to choose a window.";
    this.#root.ariaDescription = summarise(overview);
    this.#draw();
  }

  mark(window) {
    this.#window = window;
    this.#place(window);
  }

  #place(window) {
    const { since, until } = this.#overview ?? {};
    this.#band.hidden = !(window?.until > since && window.since < until);
    if (this.#band.hidden) return;
    const share = (at) => Math.max(0, Math.min(1, (at - since) / (until - since)));
    const across = (part) => `${part} * (100% - ${MARGIN.l + MARGIN.r}px)`;
    this.#band.style.left = `calc(${MARGIN.l}px + ${across(share(window.since))})`;
    this.#band.style.width = `calc(${across(share(window.until) - share(window.since))})`;
  }

  get #dragged() {
    const { buckets, bucket_s } = this.#overview;
    const [first, last] = [this.#anchor, this.#cursor].sort((a, b) => a - b);
    return { since: buckets[first].at, until: buckets[last].at + bucket_s };
  }

  #extend(bucket) {
    this.#cursor = Math.max(0, Math.min(this.#overview.buckets.length - 1, bucket));
    this.#describe(this.#cursor);
    this.#place(this.#dragged);
  }

  #press(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Escape") this.#onChoice(null);
    if (!by || !this.#overview || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const last = this.#overview.buckets.length - 1;
    const to = this.#cursor === null ? last : Math.max(0, Math.min(last, this.#cursor + by));
    if (!event.shiftKey || this.#cursor === null) this.#anchor = to;
    this.#extend(to);
    this.#onChoice(this.#dragged);
  }

  #bucketAt({ clientX }) {
    const { left, width } = this.#root.getBoundingClientRect();
    const { since, until, buckets } = this.#overview;
    const share = (clientX - left - MARGIN.l) / (width - MARGIN.l - MARGIN.r);
    const at = since + share * (until - since);
    return Math.max(
      0,
      buckets.findLastIndex((bucket) => bucket.at <= at),
    );
  }

  #describe(index) {
    const { buckets, bucket_s } = this.#overview;
    const { at, requests, first_audio_p95_s: p95, ...bucket } = buckets[index];
    const parts = [
      showWindow({ since: at, until: at + bucket_s }),
      `${requests} request${requests === 1 ? "" : "s"}`,
      p95 !== null && `p95 first audio ${duration(p95)}`,
      ...Object.keys(TROUBLES).map((name) => bucket[name] && `${bucket[name]} ${name}`),
    ];
    this.#readout.textContent = parts.filter(Boolean).join(" · ");
  }

  #draw() {
    if (!this.#overview || !this.#root.clientWidth) return;
    const { since, until, buckets, bucket_s } = this.#overview;
    const look = readLook(this.#root);
    const x = buckets.map(({ at }) => at + bucket_s / 2 - since);
    const series = (name, key) => ({ name, x, y: buckets.map((bucket) => bucket[key]) });
    const bars = (name, color) => ({ ...series(name, name), type: "bar", marker: { color } });
    const line = (name, key, color, mode) => {
      return { ...series(name, key), mode, line: { color, width: 1.5 }, marker: { size: 4 } };
    };
    const graphs = [
      [bars("requests", look.waiting), line("listeners", "listeners", look.accent, "lines")],
      [
        line("p50", "first_audio_p50_s", look.waiting, "lines+markers"),
        line("p95", "first_audio_p95_s", look.vocoder, "lines+markers"),
      ],
      Object.entries(TROUBLES).map(([name, colour]) => bars(name, look[colour])),
    ];
    const frames = [...this.#root.querySelectorAll(".wb-plot")];
    const sizes = frames.map(({ clientWidth: width, clientHeight: height }) => ({ width, height }));
    graphs.forEach((traces, index) => {
      const [isTime, isLast] = [index === 1, index === graphs.length - 1];
      const layout = baseLayout(look, sizes[index], { ...MARGIN, b: isLast ? MARGIN.b : 6 });
      const ticks = timeTicks(since, until, sizes[index].width / 70);
      Object.assign(layout.xaxis, {
        range: [0, until - since],
        ...ticks,
        showticklabels: isLast,
        showgrid: true,
      });
      const heights = isLast
        ? x.map((_, at) => traces.reduce((sum, { y }) => sum + y[at], 0))
        : traces.flatMap(({ y }) => y);
      const top = roundUp(Math.max(isTime ? 0.01 : 2, ...heights));
      const tickvals = [0, top / 2, top].filter((value) => isTime || Number.isInteger(value));
      const ticktext = tickvals.map((value) => (isTime && value ? duration(value) : `${value}`));
      Object.assign(layout.yaxis, { range: [0, 1.1 * top], tickvals, ticktext });
      const figure = { ...layout, barmode: "stack", bargap: 0.15 };
      this.#plotly.react(frames[index].firstElementChild, traces, figure, { staticPlot: true });
    });
    this.#place(this.#window);
  }
}

/** The graphs in words, for a screen reader. */
function summarise({ buckets }) {
  const total = (name) => `${name}: ${buckets.reduce((sum, bucket) => sum + bucket[name], 0)}.`;
  const worstS = Math.max(0, ...buckets.map(({ first_audio_p95_s }) => first_audio_p95_s));
  const totals = ["requests", ...Object.keys(TROUBLES)].map(total).join(" ");
  return worstS ? `${totals} Highest p95 first audio: ${duration(worstS)}.` : totals;
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 10].find((step) => step * power >= value);
}

/** Round times of day in the browser's zone, counted in seconds from `since`. */
function timeTicks(since, until, most) {
  const everyS = TICKS_S.find((s) => (until - since) / s <= most) ?? TICKS_S.at(-1);
  const day = new Date(1000 * since);
  const [tickvals, ticktext] = [[], []];
  const local = (seconds) =>
    new Date(day.getFullYear(), day.getMonth(), day.getDate(), 0, 0, seconds);
  for (let seconds = 0; local(seconds) <= 1000 * until; seconds += everyS) {
    const at = local(seconds) / 1000;
    if (at < since) continue;
    const time = showTime(at, false);
    const date = local(seconds).toLocaleDateString([], { month: "short", day: "numeric" });
    tickvals.push(at - since);
    ticktext.push(seconds % DAY_S ? time.slice(0, everyS < MINUTE_S ? 8 : 5) : date);
  }
  return { tickvals, ticktext, tickangle: 0 };
}
