// The timeline: a row of bars for each request, and the step's reason on hover.
import { WINDOW_S } from "./lanes.js";
import { baseLayout, draw, SERIES } from "./plots.js";

const FUTURE_S = 2; // audio that is made but not yet played
const MAX_ROWS = 72;
const UNITS = {
  conditioning: "characters or tokens",
  generation: "frames",
  vocoder: "frames",
  language: "tokens",
};
const MARGIN = { l: 46, r: 8, t: 2, b: 22 };

export class Timeline {
  #plot;
  #tip;
  #plotly;
  #words;
  #shown = null;

  constructor(plot, tip, plotly, words) {
    this.#words = words;
    this.#plot = plot;
    this.#tip = tip;
    this.#plotly = plotly;
    plot.addEventListener("pointermove", (event) => this.#explain(event));
    plot.addEventListener("pointerdown", (event) => this.#explain(event));
    plot.addEventListener("pointerleave", () => {
      tip.hidden = true;
    });
  }

  /** Returns how many of the lanes had room. */
  draw(lanes, ownSerials, nowS, look, size) {
    const others = lanes.filter((lane) => !ownSerials.has(lane.serial) && lane.row < MAX_ROWS);
    const rows = Math.max(8, 4 * Math.ceil(Math.max(0, ...others.map(({ row }) => row + 1)) / 4));
    const ownRows = Math.max(1.4, rows / 9); // the visitor's own lane is on top, and taller
    const isAnswered = lanes.some((lane) => lane.writes && ownSerials.has(lane.serial));
    const [ownY, answerY] = [-0.6 - ownRows / 2, -0.6 - 1.5 * ownRows];
    const top = -0.6 - ownRows * (isAnswered ? 2 : 1);
    const rowPx = (size.height - MARGIN.t - MARGIN.b) / (rows - top);
    const leastS = (2 * (WINDOW_S + FUTURE_S)) / size.width; // two pixels, so that each step shows
    const placed = lanes.flatMap((lane) => {
      if (ownSerials.has(lane.serial))
        return [{ lane, y: lane.writes ? answerY : ownY, own: true }];
      return lane.row < MAX_ROWS ? [{ lane, y: lane.row, own: false }] : [];
    });

    const traces = [];
    const bars = (name, color, thickness, spansOf) => {
      for (const own of [false, true]) {
        const x = [];
        const y = [];
        for (const place of placed.filter((place) => place.own === own)) {
          for (const { startS, endS } of spansOf(place.lane)) {
            const [from, to] = [startS - nowS, Math.max(endS, startS + leastS) - nowS];
            // Bars that touch are drawn as one, since a GPU takes hundreds of steps a second.
            if (y.at(-2) === place.y && x.at(-3) <= from && from <= x.at(-2)) {
              x[x.length - 2] = Math.max(x.at(-2), to);
            } else {
              x.push(from, to, null);
              y.push(place.y, place.y, null);
            }
          }
        }
        const width = Math.max(1, thickness * Math.min(rowPx, 26) * (own ? ownRows : 1));
        const line = { color: (own && look[`own-${color}`]) || look[color], width };
        traces.push({ name: own ? `your ${name}` : name, x, y, mode: "lines", line });
      }
    };
    bars("waiting", "waiting", 0.3, (lane) => [waiting(lane, nowS)]);
    bars("playback", "playback", 0.52, (lane) => lane.playback);
    bars("waits for memory", "memory", 0.3, (lane) => memoryWaits(lane, nowS));
    for (const name of SERIES) {
      bars(name, name, 0.8, ({ steps, writes }) =>
        steps.filter((step) => name === (writes ? "language" : step.phase)),
      );
    }
    bars("underrun", "underrun", 0.4, (lane) => underruns(lane, nowS));

    const layout = baseLayout(look, size, MARGIN);
    const ticks = [-12, -10, -8, -6, -4, -2, 0];
    Object.assign(layout.xaxis, {
      range: [-WINDOW_S, FUTURE_S],
      tickvals: ticks,
      ticktext: ticks.map((s) => (s ? `${s} s` : "now")),
    });
    Object.assign(layout.yaxis, {
      range: [rows - 0.4, top],
      showgrid: false,
      tickvals: isAnswered ? [ownY, answerY] : [ownY],
      ticktext: [`<b>${this.#words.lane}</b>`, "<b>LM</b>"],
      tickfont: { color: look.accent, size: 12 },
    });
    const box = { type: "rect", line: { width: 0 }, x1: FUTURE_S, y0: top };
    layout.shapes = [
      { ...box, x0: -WINDOW_S, y1: -0.6, fillcolor: look["own-band"], layer: "below" },
      { ...box, x0: 0, y1: rows, fillcolor: look.future },
      { type: "line", x0: 0, x1: 0, y0: top, y1: rows, line: { color: look.muted, width: 1 } },
    ];
    draw(this.#plotly, this.#plot, traces, layout);
    this.#shown = { placed, nowS, top, rowPx, size, ownRows };
    return placed.length;
  }

  // Plotly's own hover label vanishes at each redraw, and a step two pixels wide is hard to hit. This
  // one stays until the pointer moves, and takes the nearest step.
  #explain({ clientX, clientY }) {
    if (!this.#shown) return;
    const { placed, nowS, top, rowPx, size, ownRows } = this.#shown;
    const box = this.#plot.getBoundingClientRect();
    const [left, down] = [clientX - box.left, clientY - box.top];
    const across = (left - MARGIN.l) / (size.width - MARGIN.l - MARGIN.r);
    const atS = nowS - WINDOW_S + across * (WINDOW_S + FUTURE_S);
    const atY = top + (down - MARGIN.t) / rowPx;

    let best = null;
    for (const { lane, y, own } of placed) {
      if (Math.abs(y - atY) > (own ? ownRows : 1) / 2) continue;
      for (const wait of memoryWaits(lane, nowS)) {
        if (wait.startS <= atS && atS <= wait.endS) best = { lane, own, step: wait, distance: 0 };
      }
      for (const step of lane.steps) {
        const distance = Math.abs((step.startS + step.endS) / 2 - atS);
        if (!best || distance < best.distance) best = { lane, own, step, distance };
      }
    }
    this.#tip.hidden = !best;
    if (!best) return;
    const [title, reason, figures] = this.#tip.children;
    const { lane, own, step } = best;
    const [what, why, work] = describe(step, lane);
    const where = step.replica === undefined ? "" : ` · replica ${step.replica + 1}`;
    title.textContent = `${own ? this.#words.request : `Request ${lane.serial}`} · ${what}${where}`;
    reason.textContent = `Why: ${why}`;
    figures.textContent =
      work + (lane.underrunS ? `. Underruns so far: ${ms(lane.underrunS)}` : "");
    this.#tip.style.left = `${Math.max(0, Math.min(left + 12, size.width - this.#tip.offsetWidth))}px`;
    this.#tip.style.top = `${down + 16}px`;
  }
}

/** The tooltip's three lines, for a step or a wait for memory. */
function describe({ phase, reason, units, batch, isMerged, startS, endS }, { writes }) {
  const took = ms(endS - startS);
  if (!phase)
    return ["waiting for memory", "its next segment does not fit beside the others", took];
  const how = isMerged ? `batches of up to ${batch} over` : `a batch of ${batch} that took`;
  const size = `${units} ${UNITS[writes ? "language" : phase]}, in ${how} ${took}`;
  return [writes ? `language model, ${phase}` : phase, reason, size];
}

function ms(seconds) {
  return `${Math.round(seconds * 1000)} ms`;
}

function underruns({ underruns, dryS }, nowS) {
  return dryS ? [...underruns, { startS: nowS - dryS, endS: nowS }] : underruns;
}

function memoryWaits(lane, nowS) {
  return lane.memoryWaits.map(({ startS, endS }) => ({ startS, endS: Math.min(endS, nowS) }));
}

function waiting(lane, nowS) {
  return {
    startS: lane.arrivedS,
    endS: lane.firstAudioS ?? lane.firstStepS ?? lane.endedS ?? nowS,
  };
}
