// The timeline: a row of bars for each request, and the choice of a step whose reason is shown.
import { lastMoment, MAX_ROWS, WINDOW_S } from "./lanes.js";
import { baseLayout, draw, INTERRUPTIONS, SERIES } from "./plots.js";
import { StepTip } from "./step-tip.js";
import { timeAxis } from "./viewport.js";

const FUTURE = 1 / 6; // of the span, for audio that is made but not yet played
const MAX_STEP_BARS = 1500; // when zoomed out. Plotly makes an element for each bar
const NEAR_PX = 24; // a click this far from a lane still picks it
const MARGIN = { l: 46, r: 8, t: 2, b: 22 };

export class Timeline {
  #plot;
  #tip;
  #plotly;
  #words;
  #shown = null;
  #marked = null; // the step or the wait that the keyboard has chosen, in the chosen lane

  /** The serial number of the lane that is marked as chosen. */
  chosen = null;

  constructor(plot, plotly, words) {
    this.#words = words;
    this.#plot = plot;
    this.#tip = new StepTip(plot);
    this.#plotly = plotly;
  }

  /** Returns a note of what it left out, or "". */
  draw(lanes, interruptions, ownSerials, range, look, size) {
    const { fromS, toS, spanS, nowS, zeroS } = range;
    const others = lanes.filter((lane) => !ownSerials.has(lane.serial) && lane.row < MAX_ROWS);
    const used = others.reduce((most, { row }) => Math.max(most, row + 1), 0);
    const rows = Math.max(8, 4 * Math.ceil(used / 4));
    const ownRows = Math.max(1.4, rows / 9); // the visitor's own lane is on top, and taller
    const isAnswered = lanes.some((lane) => lane.writes && ownSerials.has(lane.serial));
    const [ownY, answerY] = [-0.6 - ownRows / 2, -0.6 - 1.5 * ownRows];
    const top = -0.6 - ownRows * (isAnswered ? 2 : 1);
    const rowPx = (size.height - MARGIN.t - MARGIN.b) / (rows - top);
    const pixelS = (spanS * (1 + FUTURE)) / (size.width - MARGIN.l - MARGIN.r);
    const placed = lanes.flatMap((lane) => {
      if (ownSerials.has(lane.serial))
        return [{ lane, y: lane.writes ? answerY : ownY, own: true }];
      return lane.row < MAX_ROWS ? [{ lane, y: lane.row, own: false }] : [];
    });
    placed.sort((a, b) => a.y - b.y);

    const bars = (name, color, thickness, spansOf) =>
      [false, true].map((own) => {
        const places = placed.filter((place) => place.own === own);
        const width = Math.max(1, thickness * Math.min(rowPx, 26) * (own ? ownRows : 1));
        const line = { color: (own && look[`own-${color}`]) || look[color], width };
        const points = barPoints(places, spansOf, range, pixelS);
        return { name: own ? `your ${name}` : name, ...points, mode: "lines", line };
      });
    const isZoomedOut = spanS > WINDOW_S;
    const waits = (spans) =>
      until(spans, nowS).filter(({ startS, endS }) => !isZoomedOut || endS - startS > 2 * pixelS);
    const steps = SERIES.map((name) =>
      bars(name, name, 0.8, ({ steps, writes }) =>
        steps.filter((step) => name === (writes ? "language" : step.phase)),
      ),
    );
    const numStepBars = steps.reduce((sum, [theirs]) => sum + theirs.x.length / 3, 0);
    const lacksSteps = isZoomedOut && numStepBars > MAX_STEP_BARS;
    if (lacksSteps) for (const [theirs] of steps) Object.assign(theirs, { x: [], y: [] });
    const traces = [
      ...Object.entries(INTERRUPTIONS).map(([cause, name]) => {
        const spans = interruptions.filter((each) => each.cause === cause);
        const points = bandPoints(spans, range, pixelS, top, rows);
        return { name, ...points, mode: "none", fill: "toself", fillcolor: look[`${cause}-band`] };
      }),
      ...bars("chosen", "chosen", 1.1, (lane) =>
        lane.serial === this.chosen ? [life(lane, nowS)] : [],
      ),
      ...bars("waiting", "waiting", 0.3, (lane) => waits([waiting(lane)])),
      ...bars("waits for text", "text-wait", 0.3, (lane) => waits(lane.textWaits)),
      ...bars("playback", "playback", 0.52, (lane) => lane.playback),
      ...bars("waits for memory", "memory", 0.3, (lane) => waits(lane.memoryWaits)),
      ...steps.flat(),
      ...bars("underrun", "underrun", 0.4, (lane) => underruns(lane, nowS)),
    ];

    const layout = baseLayout(look, size, MARGIN);
    const axis = timeAxis(range, Math.min(7, size.width / 70), spanS * FUTURE);
    Object.assign(layout.xaxis, axis);
    Object.assign(layout.yaxis, {
      range: [rows - 0.4, top],
      showgrid: false,
      tickvals: isAnswered ? [ownY, answerY] : [ownY],
      ticktext: [`<b>${this.#words.lane}</b>`, "<b>LM</b>"],
      tickfont: { color: look.accent, size: 12 },
    });
    const box = { type: "rect", line: { width: 0 }, x1: axis.range[1], y0: top };
    const edge = toS - zeroS;
    layout.shapes = [
      { ...box, x0: axis.range[0], y1: -0.6, fillcolor: look["own-band"], layer: "below" },
      { ...box, x0: edge, y1: rows, fillcolor: look.future },
      {
        type: "line",
        x0: edge,
        x1: edge,
        y0: top,
        y1: rows,
        line: { color: look.muted, width: 1 },
      },
    ];
    draw(this.#plotly, this.#plot, traces, layout);
    this.#shown = { placed, fromS, toS, spanS, nowS, pixelS, top, rowPx, ownRows };
    this.#plot.ariaDescription = describeLanes(lanes, nowS);
    if (this.#marked) this.#showMarked();
    const notes = [
      placed.length < lanes.length && `${placed.length} of ${lanes.length} drawn`,
      lacksSteps && "zoom in for steps",
    ];
    return notes.filter(Boolean).join(" · ");
  }

  /** The width of the span, without what lies beyond its end. */
  get spanPx() {
    return this.#shown ? this.#shown.spanS / this.#shown.pixelS : Infinity;
  }

  /** How far across the span the pointer is, from 0 to 1. */
  shareAt({ clientX }) {
    const left = clientX - this.#plot.getBoundingClientRect().left - MARGIN.l;
    return Math.max(0, Math.min(1, left / this.spanPx));
  }

  laneAt(event) {
    const found = this.#locate(event);
    return found?.distancePx <= NEAR_PX ? found.lane : null;
  }

  /** The lane after the chosen one, or before it: along its row, and then down. */
  neighbour(offset) {
    const lanes = this.#shown?.placed.map(({ lane }) => lane) ?? [];
    const at = lanes.findIndex(({ serial }) => serial === this.chosen);
    return at < 0 ? lanes[0] : lanes[at + offset];
  }

  /** The lane in view whose listener has waited longest. */
  get worst() {
    const waitS = (lane) => {
      const { startS, endS } = waiting(lane);
      return Math.min(endS, this.#shown.nowS) - startS + lane.underrunS + lane.dryS;
    };
    const lanes = this.#shown?.placed.map(({ lane }) => lane) ?? [];
    return lanes.reduce((a, b) => (waitS(b) > waitS(a) ? b : a), lanes[0]);
  }

  /** Marks the next step or wait in view of the chosen lane, or the one before. */
  markStep(offset) {
    if (!this.#chosenPlace) return;
    const [{ lane }, { fromS, toS }] = [this.#chosenPlace, this.#shown];
    const steps = [...lane.memoryWaits, ...lane.textWaits, ...lane.steps]
      .filter(({ startS, endS }) => endS >= fromS && startS <= toS)
      .sort((a, b) => a.startS - b.startS);
    const at = steps.indexOf(this.#marked);
    this.#marked = at < 0 ? steps.at(offset > 0 ? 0 : -1) : (steps[at + offset] ?? steps[at]);
    this.#showMarked();
  }

  get isChosenInView() {
    return Boolean(this.#chosenPlace);
  }

  get #chosenPlace() {
    return this.#shown?.placed.find(({ lane }) => lane.serial === this.chosen);
  }

  #showMarked() {
    const [place, { fromS, nowS, pixelS, top, rowPx }] = [this.#chosenPlace, this.#shown];
    if (!place || !this.#marked || this.#marked.endS < fromS) return this.hideTip();
    const [step] = until([this.#marked], nowS);
    const left = MARGIN.l + (Math.max(fromS, step.startS) - fromS) / pixelS;
    const down = MARGIN.t + (place.y - top) * rowPx;
    this.#tip.show(this.#name(place), step, place.lane, { left, down }, true);
  }

  #name({ lane, own }) {
    return own ? this.#words.request : `Request ${lane.serial}`;
  }

  hideTip() {
    this.#marked = null;
    this.#tip.hide();
  }

  // Plotly's own hover label vanishes at each redraw, and a step two pixels wide is hard to hit. This
  // one stays until the pointer moves, and takes the nearest step.
  showTip(event) {
    const found = this.#locate(event);
    this.#plot.classList.toggle("is-on-lane", found?.distancePx <= NEAR_PX);
    const step = found && nearestStep(found.lane, found.atS, this.#shown.nowS);
    this.hideTip();
    if (step) this.#tip.show(this.#name(found), step, found.lane, found, false);
  }

  /** The nearest lane in the pointer's row. */
  #locate({ clientX, clientY }) {
    if (!this.#shown) return null;
    const { placed, fromS, nowS, pixelS, top, rowPx, ownRows } = this.#shown;
    const box = this.#plot.getBoundingClientRect();
    const [left, down] = [clientX - box.left, clientY - box.top];
    const atS = fromS + (left - MARGIN.l) * pixelS;
    const atY = top + (down - MARGIN.t) / rowPx;
    let best = null;
    for (const { lane, y, own } of placed) {
      if (Math.abs(y - atY) > (own ? ownRows : 1) / 2) continue;
      const { startS, endS } = life(lane, nowS);
      const distancePx = Math.max(0, startS - atS, atS - endS) / pixelS;
      if (!best || distancePx <= best.distancePx) best = { lane, own, distancePx, atS, left, down };
    }
    return best;
  }
}

/** Bars are two pixels long at least. Those that touch are one: a GPU takes hundreds of steps a second. */
function barPoints(places, spansOf, { fromS, toS, spanS, zeroS }, pixelS) {
  const [x, y] = [[], []];
  for (const place of places) {
    for (const { startS, endS } of spansOf(place.lane)) {
      if (endS < fromS || startS > toS + spanS * FUTURE) continue;
      const [from, to] = [startS - zeroS, Math.max(endS, startS + 2 * pixelS) - zeroS];
      if (y.at(-2) === place.y && x.at(-3) <= from && from <= x.at(-2) + pixelS) {
        x[x.length - 2] = Math.max(x.at(-2), to);
      } else {
        x.push(from, to, null);
        y.push(place.y, place.y, null);
      }
    }
  }
  return { x, y };
}

/** Rectangles across all of the rows. */
function bandPoints(spans, range, pixelS, top, bottom) {
  const { x: ends } = barPoints([{ y: 0 }], () => spans, range, pixelS);
  const [x, y] = [[], []];
  for (let at = 0; at < ends.length; at += 3) {
    x.push(ends[at], ends[at + 1], ends[at + 1], ends[at], null);
    y.push(top, top, bottom, bottom, null);
  }
  return { x, y };
}

/** A wait that covers the moment, or else the step nearest to it. */
function nearestStep(lane, atS, nowS) {
  const covers = ({ startS, endS }) => startS <= atS && atS <= endS;
  const idle = lane.playback.some(covers) ? [] : lane.textWaits;
  const distance = ({ startS, endS }) => Math.abs((startS + endS) / 2 - atS);
  return (
    until([...lane.memoryWaits, ...idle], nowS).find(covers) ??
    lane.steps.reduce((a, b) => (distance(b) < distance(a) ? b : a), lane.steps[0])
  );
}

/** The graph in words, for a screen reader. */
function describeLanes(lanes, nowS) {
  const count = (has) => lanes.filter(has).length;
  const waitS = (lane) => Math.min(waiting(lane).endS, nowS) - lane.arrivedS;
  const longestS = lanes.reduce((most, lane) => Math.max(most, waitS(lane)), 0);
  return (
    `Requests in view: ${lanes.length}. ` +
    `Waiting to start: ${count((lane) => waiting(lane).endS === Infinity)}. ` +
    `With an underrun: ${count((lane) => lane.underrunS || lane.dryS)}. ` +
    `Longest wait to start: ${longestS.toFixed(1)} s.`
  );
}

function underruns({ underruns, dryS }, nowS) {
  return dryS ? [...underruns, { startS: nowS - dryS, endS: nowS }] : underruns;
}

function until(spans, nowS) {
  return spans.map((span) => (span.endS > nowS ? { ...span, endS: nowS } : span));
}

function life(lane, nowS) {
  const heardS = Math.max(nowS, lane.playback.at(-1)?.endS ?? nowS);
  return { startS: lane.arrivedS, endS: Math.min(lastMoment(lane), heardS) };
}

function waiting(lane) {
  const endS = lane.firstAudioS ?? lane.firstStepS ?? lane.endedS ?? Infinity;
  return { startS: lane.arrivedS, endS };
}
