// The live view: tiles and graphs, fed with the server's frames.
import { basisOf, describeSimulation } from "./basis.js";
import { describeKv, drawKv, drawPhases } from "./charts.js";
import { ExplanationCard } from "./explanation.js";
import { wireGestures } from "./gestures.js";
import { Lanes, silence, WINDOW_S } from "./lanes.js";
import { describeMemory, drawMemory } from "./memory-chart.js";
import { INTERRUPTIONS, PHASES, readLook, SERIES } from "./plots.js";
import { Replicas } from "./replicas.js";
import { Tiles } from "./tiles.js";
import { Timeline } from "./timeline.js";
import { markup } from "./view-markup.js";
import { lengthOfTime, Viewport } from "./viewport.js";

const TRIM_EVERY_S = 5;
const MOVES_A_SPAN = 150; // when zoomed out, the graphs move in steps of this part of their width
const HINT = "click a lane to explain it";
const KEY_HINT = "↑ ↓ requests · Shift ← → steps";
const CHARTS = ["timeline", "queue", "batch", "kv", "memory"];
const KEYS =
  "Lanes. Up and Down explain a request, and Enter the worst. Shift with Left and Right reads " +
  "its steps. Space pauses, Left and Right scroll, plus and minus zoom, and End goes back to the " +
  "present.";
// The labels of the viewer's own request.
const YOURS = {
  lane: "you",
  request: "Your request",
  first: "Your first audio",
  player: "your",
  pause: "Pause",
  follow: "Back to live",
};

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
  #tiles;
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
   * their `bufferedS`, and whether that request `isRush`. `about(serial)` gives the source of a
   * lane's explanation. */
  constructor(root, plotly, own, about, words = YOURS) {
    this.#words = words;
    this.#root = root;
    this.#plotly = plotly;
    this.#own = own;
    this.#about = about;
    root.className = "wb-view";
    root.innerHTML = markup(words);
    const [plot, find] = [this.#plot("timeline"), (selector) => root.querySelector(selector)];
    Object.assign(plot, { tabIndex: 0, role: "application", ariaLabel: KEYS });
    this.#timeline = new Timeline(plot, plotly, words);
    this.#tiles = new Tiles(find(".wb-tiles"), own, words);
    this.#replicas = new Replicas(find(".wb-replicas"), () => this.redraw());
    this.#viewport = new Viewport(find(".wb-viewport"), words, () => this.redraw());
    this.#explanation = new ExplanationCard(find("[data-explanation]"), () => {
      this.explain(null);
      plot.focus({ preventScroll: true });
    });
    wireGestures(plot, this.#timeline, this.#viewport, (lane) =>
      this.explain(lane?.serial ?? null),
    );
    for (const type of ["focus", "blur"]) plot.addEventListener(type, () => this.redraw());
    const resizing = new ResizeObserver(() => this.redraw());
    for (const card of root.querySelectorAll(".wb-chart")) {
      resizing.observe(card.querySelector(".wb-plot"));
      card.querySelector(".wb-expand").addEventListener("click", () => {
        this.#expand(card.matches(".is-expanded") ? null : card);
        card.scrollIntoView({ block: "nearest" });
      });
      card.addEventListener("keydown", ({ key }) => key === "Escape" && this.#expand(null));
    }
  }

  /** Lets one graph fill the view, with the buttons that move time. With null, shows them all. */
  #expand(chosen) {
    const cards = [...this.#root.querySelectorAll(".wb-chart")];
    for (const card of cards) {
      card.classList.toggle("is-expanded", card === chosen);
      card.querySelector(".wb-expand").ariaPressed = String(card === chosen);
    }
    const title = (chosen ?? cards[0]).querySelector("h2");
    const buttons = this.#root.querySelector(".wb-viewport");
    if (title.nextElementSibling !== buttons) title.after(buttons);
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
    this.#tiles.clear();
    this.#timeline.hideTip();
    this.follow();
  }

  /** For the frames of another engine, which may not need the same graphs. */
  restart() {
    this.reset({ smooth_underrun_s: this.#smoothUnderrunS });
    const marks = [...this.#root.classList].filter((name) => name.startsWith("has-"));
    this.#root.classList.remove(...marks);
    if (this.#root.querySelector("[data-chart=kv].is-expanded")) this.#expand(null);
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
    this.#tiles.follow(this.#lanes.get(this.#own.serial), frame);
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
    const spoken = recent.filter(({ writes }) => !writes);
    this.#tiles.draw(spoken, this.#replicas.narrow(latest), this.#smoothUnderrunS);
  }

  #drawGraphs(range, look) {
    const [plotly, { fromS, toS }] = [this.#plotly, range];
    // Everything is measured before any graph is changed, so that the browser lays out once.
    const sizes = Object.fromEntries(
      CHARTS.map((name) => {
        const { clientWidth: width, clientHeight: height } = this.#plot(name).parentElement;
        return [name, { width, height }];
      }),
    );
    if (!CHARTS.some((name) => sizes[name].width)) return;
    [this.#drawnS, this.#drawnText] = [toS, look.text];
    if (sizes.timeline.width) this.#drawTimeline(range, look, sizes.timeline);

    // An idle engine sends a notebook no frames, so there may be none in the range.
    const end = this.#frames.findLastIndex(({ now_s }) => now_s <= toS) + 1 || 1;
    const start = this.#frames.findIndex(({ now_s }) => now_s >= fromS - 0.2);
    const frames = this.#frames
      .slice(Math.min(start, end - 1), end)
      .map((frame) => this.#replicas.narrow(frame));
    const names = this.#root.classList.contains("has-language") ? SERIES : PHASES;
    const [title, figures] = this.#root.querySelectorAll("[data-chart=memory] :is(h2 span, small)");
    [title.textContent, figures.textContent] = describeMemory(frames.at(-1));
    this.#root.querySelector("[data-chart=kv] small").textContent = describeKv(frames.at(-1).kv);
    const drawers = {
      queue: (plot, size) => drawPhases(plotly, plot, frames, "queue", names, range, look, size),
      batch: (plot, size) => drawPhases(plotly, plot, frames, "batch", names, range, look, size),
      kv: (plot, size) => drawKv(plotly, plot, frames, range, look, size),
      memory: (plot, size) => drawMemory(plotly, plot, frames, range, look, size),
    };
    for (const [name, drawIn] of Object.entries(drawers)) {
      if (!sizes[name].width) continue;
      const [plot, basis] = [this.#plot(name), basisOf(this.#latest)];
      const subject = this.#root.querySelector(`[data-chart=${name}] h2 span`).textContent;
      const about = [subject, basis, `over ${lengthOfTime(range.spanS)}`].filter(Boolean);
      plot.ariaLabel = `${about.join(", ")}. ${drawIn(plot, sizes[name])}`;
    }
  }

  #drawTimeline(range, look, size) {
    const lanes = this.#lanesBetween(range.fromS, this.#viewport.isPaused ? range.toS : Infinity);
    const interruptions = this.#lanes.interruptions.filter(
      (each) => each.replica === undefined || this.#replicas.shows(each),
    );
    const hint = this.#plot("timeline").matches(":focus-visible") ? KEY_HINT : HINT;
    this.#root.querySelector("[data-chart=timeline] small").textContent =
      this.#timeline.draw(lanes, interruptions, this.#ownSerials, range, look, size) || hint;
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
}
