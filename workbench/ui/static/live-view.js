// The live view: tiles and graphs, fed with the server's frames.
import { basisOf, describeSimulation } from "./basis.js";
import { describeKv, drawKv, drawPhases } from "./charts.js";
import { duration, multiple } from "./dom.js";
import { ExplanationCard } from "./explanation.js";
import { wireGestures } from "./gestures.js";
import { Lanes, silence, WINDOW_S } from "./lanes.js";
import { BANDS, describeMemory, drawMemory } from "./memory-chart.js";
import { PHASES, readLook, SERIES } from "./plots.js";
import { Replicas } from "./replicas.js";
import { INTERRUPTIONS, Timeline } from "./timeline.js";
import { Viewport } from "./viewport.js";

const TRIM_EVERY_S = 5;
const MOVES_A_SPAN = 150; // when zoomed out, the graphs move in steps of this part of their width
const HINT = "click a lane to explain it";
const KEYS =
  "Lanes. Up and Down explain a request, and Enter the worst. Space pauses, Left and Right " +
  "scroll, plus and minus zoom, and End goes back to the present.";

const heading = (title) => `<h2><span>${title}</span><em class="wb-basis"></em></h2>`;
const tile = (name, label) => `
  <div class="wb-card wb-tile" data-tile="${name}">${heading(label)}<b>–</b><small></small></div>`;
// An entry is a name and its colour, or one word for both.
const keyItem = ([name, colour = name]) =>
  `<li data-key="${name}"><i style="background: var(--wb-${colour})"></i>${name}</li>`;
const key = (entries) =>
  `<ul class="wb-key">${entries.map((entry) => keyItem([entry].flat())).join("")}</ul>`;
const chart = (name, title, aside) => `
  <div class="wb-card wb-chart" data-chart="${name}">
    <div class="wb-heading">${heading(title)}${aside}</div>
    <div class="wb-plot"><div></div></div>
  </div>`;
const MEMORY_KEY = [
  ...BANDS.map((band) => band.slice(1)),
  ["measured", "text"],
  ["predicted", "text"],
  ["budget", "underrun"],
];
const LANE_KEY = [
  ...["waiting", ["waits for text", "text-wait"], ["waits for memory", "memory"]],
  ...[...SERIES, "playback", "underrun"],
  ...Object.entries(INTERRUPTIONS).map(([cause, name]) => [name, `${cause}-band`]),
];
const VIEWPORT = '<div class="wb-viewport" role="group" aria-label="Time shown"></div>';
// The labels of the viewer's own request.
const YOURS = {
  lane: "you",
  request: "Your request",
  first: "Your first audio",
  player: "your",
  pause: "Pause",
  follow: "Back to live",
};
const markup = (words) => `
  <p class="wb-card wb-alert" role="alert" hidden></p>
  <p class="wb-simulated" hidden></p>
  <div class="wb-tiles">
    ${tile("first", words.first)}${tile("speed", "× real time")}
    ${tile("smooth", "Smooth streams")}${tile("buffered", "Audio buffered")}
  </div>
  <div class="wb-replicas" role="group" aria-label="Replicas" hidden></div>
  ${chart("timeline", "Requests", `${VIEWPORT}<small></small>${key(LANE_KEY)}`)}
  <div data-explanation hidden></div>
  <div class="wb-charts">
    ${chart("queue", "Queue depth", key(SERIES))}${chart("batch", "Batch size", key(SERIES))}
    ${chart("kv", "KV cache, tokens", "<small></small>")}${chart("memory", "Memory", `<small></small>${key(MEMORY_KEY)}`)}
  </div>`;

export function loadPlotly(src) {
  return new Promise((resolve, onerror) => {
    const onload = () => resolve(window.Plotly);
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}

export class LiveView {
  #root;
  #plotly;
  #own;
  #words;
  #about;
  #timeline;
  #replicas;
  #viewport;
  #explanation;
  #ownSerials = new Set();
  #lanes = new Lanes();
  #frames = []; // without their events
  #latest = null;
  #trimmedS = -Infinity;
  #drawnS = null; // where the graphs ended when they were last drawn, or null if they must be again
  #drawnText = ""; // the colour of their text, which changes with the theme
  #smoothUnderrunS = 0;
  #drawPending = false;

  /** `own` has the viewer's latest `serial` and `answerSerial`, the one that they are `hearing`,
   * and their `bufferedS`. `about(serial)` gives the source of a lane's explanation. */
  constructor(root, plotly, own, about, words = YOURS) {
    this.#words = words;
    this.#root = root;
    this.#plotly = plotly;
    this.#own = own;
    this.#about = about;
    root.className = "wb-view";
    root.innerHTML = markup(words);
    const [plot, find] = [this.#plot("timeline"), (selector) => root.querySelector(selector)];
    const tip = Object.assign(document.createElement("div"), { className: "wb-tip", hidden: true });
    tip.innerHTML = "<b></b><span></span><small></small>";
    plot.after(tip);
    Object.assign(plot, { tabIndex: 0, role: "application", ariaLabel: KEYS });
    this.#timeline = new Timeline(plot, tip, plotly, words);
    this.#replicas = new Replicas(find(".wb-replicas"), () => this.redraw());
    this.#viewport = new Viewport(find(".wb-viewport"), words, () => this.redraw());
    this.#explanation = new ExplanationCard(find("[data-explanation]"), () => {
      this.explain(null);
      plot.focus({ preventScroll: true });
    });
    wireGestures(plot, this.#timeline, this.#viewport, (lane) =>
      this.explain(lane?.serial ?? null),
    );
    new ResizeObserver(() => this.redraw()).observe(plot.parentElement);
  }

  reset({ smooth_underrun_s }) {
    this.#smoothUnderrunS = smooth_underrun_s;
    this.explain(null);
    this.rewind();
  }

  /** Forgets its frames, to be given those of the same engine again. */
  rewind() {
    this.#lanes = new Lanes();
    this.#ownSerials.clear();
    [this.#frames, this.#latest, this.#trimmedS] = [[], null, -Infinity];
    for (const figure of this.#root.querySelectorAll(".wb-tile b")) figure.textContent = "–";
    this.follow();
  }

  /** For the frames of another engine, which may not need the same graphs. */
  restart() {
    this.reset({ smooth_underrun_s: this.#smoothUnderrunS });
    const marks = [...this.#root.classList].filter((name) => name.startsWith("has-"));
    this.#root.classList.remove(...marks);
  }

  /** Ends a pause. */
  follow() {
    this.#viewport.follow();
  }

  /** Marks a request's lane and shows its explanation, or with null closes that. */
  explain(serial) {
    this.#timeline.chosen = serial;
    const name = this.#ownSerials.has(serial) ? this.#words.request : `Request ${serial}`;
    if (serial === null) this.#explanation.close();
    else this.#explanation.open(name, this.#about(serial));
    this.redraw();
  }

  /** When a request's audio so far runs out. */
  dryAtS(serial) {
    return this.#lanes.get(serial)?.playback.at(-1)?.endS ?? -Infinity;
  }

  add(frame) {
    this.#take(frame);
    for (const serial of this.#ownSerials) {
      if (serial !== this.#own.hearing) silence(this.#lanes.get(serial), frame.now_s);
    }
    this.#drawSoon();
  }

  /** Adds past frames. Unlike `add`, it does not cut the playback of speech that has ended. */
  catchUp(frames) {
    for (const frame of frames) this.#take(frame);
    this.redraw();
  }

  #take(frame) {
    const { now_s, queue, batch, kv, memory, budget, replicas } = frame;
    this.#latest = frame;
    this.#lanes.add(frame);
    this.#frames.push({ now_s, queue, batch, kv, memory, budget, replicas });
    this.#viewport.advance(this.#frames[0].now_s, now_s);
    for (const serial of this.#latestOwn) this.#ownSerials.add(serial);
    if (now_s >= this.#trimmedS + TRIM_EVERY_S) this.#trim(now_s);
    // These graphs, series and keys are hidden until an engine needs them.
    if (Object.keys(frame.kv).length) this.#root.classList.add("has-kv");
    if (frame.batch.language) this.#root.classList.add("has-language", "has-kv");
    for (const { kind, cause } of frame.events) {
      if (kind === "text") this.#root.classList.add("has-text");
      if (kind === "interruption" && Object.hasOwn(INTERRUPTIONS, cause))
        this.#root.classList.add(`has-${cause}`);
    }
  }

  #trim(nowS) {
    const isKept = (startS, endS) => this.#viewport.keeps(startS, endS);
    this.#trimmedS = nowS;
    this.#frames = this.#frames.filter(({ now_s }) => isKept(now_s, now_s));
    this.#lanes.trim(nowS, isKept, this.#ownSerials);
    for (const serial of this.#ownSerials) {
      if (!this.#latestOwn.includes(serial) && !this.#lanes.get(serial))
        this.#ownSerials.delete(serial);
    }
  }

  redraw() {
    this.#drawnS = null;
    this.#drawSoon();
  }

  #drawSoon() {
    if (this.#drawPending) return; // a hidden tab draws nothing, and a slow one skips frames
    this.#drawPending = true;
    requestAnimationFrame(() => {
      this.#drawPending = false;
      if (this.#latest) this.#draw();
    });
  }

  get #latestOwn() {
    return [this.#own.serial, this.#own.answerSerial].filter(Boolean);
  }

  #plot(name) {
    return this.#root.querySelector(`[data-chart=${name}] .wb-plot > div`);
  }

  #lanesBetween(fromS, toS) {
    return this.#lanes.between(fromS, toS).filter((lane) => this.#replicas.shows(lane));
  }

  /** The tiles always tell of the present. The graphs are drawn only if they have moved. */
  #draw() {
    const [latest, range] = [this.#latest, this.#viewport.range];
    this.#showPolicyError(latest.policy_error ?? "");
    this.#showBasis(latest);
    this.#replicas.draw(latest);
    const look = readLook(this.#root);
    const leastS = range.spanS > WINDOW_S ? range.spanS / MOVES_A_SPAN : 0;
    const hasMoved = !this.#viewport.isPaused && range.toS - this.#drawnS >= leastS;
    if (this.#drawnS === null || hasMoved || look.text !== this.#drawnText)
      this.#drawGraphs(range, look);
    const recent = this.#lanesBetween(latest.now_s - WINDOW_S, Infinity);
    this.#fillTiles(
      recent.filter(({ writes }) => !writes),
      this.#replicas.narrow(latest),
    );
  }

  #drawGraphs(range, look) {
    const [plotly, { fromS, toS }] = [this.#plotly, range];
    // Everything is measured before any graph is changed, so that the browser lays out once.
    const [timeline, queue, batch, kv, memory] = ["timeline", "queue", "batch", "kv", "memory"].map(
      (name) => {
        const { clientWidth: width, clientHeight: height } = this.#plot(name).parentElement;
        return { width, height };
      },
    );
    if (!timeline.width) return;
    [this.#drawnS, this.#drawnText] = [toS, look.text];
    const lanes = this.#lanesBetween(fromS, this.#viewport.isPaused ? toS : Infinity);
    const interruptions = this.#lanes.interruptions.filter(
      (each) => each.replica === undefined || this.#replicas.shows(each),
    );
    this.#root.querySelector("[data-chart=timeline] small").textContent =
      this.#timeline.draw(lanes, interruptions, this.#ownSerials, range, look, timeline) || HINT;

    // An idle engine sends a notebook no frames, so there may be none in the range.
    const end = this.#frames.findLastIndex(({ now_s }) => now_s <= toS) + 1 || 1;
    const start = this.#frames.findIndex(({ now_s }) => now_s >= fromS - 0.2);
    const frames = this.#frames
      .slice(Math.min(start, end - 1), end)
      .map((frame) => this.#replicas.narrow(frame));
    const names = this.#root.classList.contains("has-language") ? SERIES : PHASES;
    drawPhases(plotly, this.#plot("queue"), frames, "queue", names, range, look, queue);
    drawPhases(plotly, this.#plot("batch"), frames, "batch", names, range, look, batch);
    if (kv.width) drawKv(plotly, this.#plot("kv"), frames, range, look, kv);
    this.#root.querySelector("[data-chart=kv] small").textContent = describeKv(frames.at(-1).kv);
    drawMemory(plotly, this.#plot("memory"), frames, range, look, memory);
    const [title, figures] = this.#root.querySelectorAll("[data-chart=memory] :is(h2 span, small)");
    [title.textContent, figures.textContent] = describeMemory(frames.at(-1));
  }

  #showBasis(frame) {
    const [note, sentence] = [this.#root.querySelector(".wb-simulated"), describeSimulation(frame)];
    if (note.textContent === sentence) return;
    Object.assign(note, { textContent: sentence, hidden: !sentence });
    this.#root.classList.toggle("is-simulated", Boolean(sentence));
    for (const mark of this.#root.querySelectorAll(".wb-basis")) mark.textContent = basisOf(frame);
  }

  #showPolicyError(message) {
    const alert = this.#root.querySelector(".wb-alert");
    if (alert.textContent === message) return; // a screen reader would announce it again
    alert.textContent = message;
    alert.hidden = !message;
  }

  #fillTiles(lanes, { now_s, x_realtime, busy_share, active, waiting_for_memory }) {
    const waitS = (lane) => (lane.firstAudioS ?? now_s) - lane.arrivedS;
    const timed = (lane) => lane?.sawArrival && (lane.firstAudioS || !lane.endedS);
    const own = this.#lanes.get(this.#own.serial);
    const waits = lanes.filter((lane) => timed(lane) && lane !== own).map(waitS);
    const worst = waits.length ? `others wait up to ${duration(Math.max(...waits))}` : "";
    this.#fill("first", timed(own) && duration(waitS(own)), worst || "from request to first chunk");

    const busy = `while working · busy ${Math.round(100 * busy_share)}%`;
    this.#fill("speed", x_realtime && multiple(x_realtime), busy);

    const heard = lanes.filter(({ firstAudioS }) => firstAudioS);
    const smooth = heard.filter((l) => l.underrunS + l.dryS <= this.#smoothUnderrunS).length;
    const unheard = lanes.filter((lane) => !lane.firstAudioS && !lane.endedS).length;
    const cause = waiting_for_memory
      ? `${waiting_for_memory} wait for memory`
      : `${unheard} not started`;
    const queued = `${active} unfinished · ${cause}`;
    this.#fill("smooth", heard.length ? `${smooth} of ${heard.length}` : "–", queued);
    this.#root.querySelector("[data-tile=smooth]").classList.toggle("bad", smooth < heard.length);

    this.#fill(
      "buffered",
      `${this.#own.bufferedS.toFixed(1)} s`,
      `in ${this.#words.player} player`,
    );
  }

  /** With no value, the tile keeps its last one. */
  #fill(name, value, note) {
    const [, figure, small] = this.#root.querySelector(`[data-tile=${name}]`).children;
    if (value) figure.textContent = value;
    small.textContent = note;
  }
}
