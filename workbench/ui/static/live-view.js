// The live view: tiles and graphs, fed with the server's frames.
import { basisOf, describeSimulation } from "./basis.js";
import { describeKv, drawKv, drawPhases } from "./charts.js";
import { duration, multiple } from "./dom.js";
import { Lanes, silence, WINDOW_S } from "./lanes.js";
import { BANDS, describeMemory, drawMemory } from "./memory-chart.js";
import { PHASES, readLook, SERIES } from "./plots.js";
import { Replicas } from "./replicas.js";
import { Timeline } from "./timeline.js";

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
const LANE_KEY = ["waiting", ["waits for memory", "memory"], ...SERIES, "playback", "underrun"];
// The labels of the viewer's own request.
const YOURS = { lane: "you", request: "Your request", first: "Your first audio", player: "your" };
const markup = (words) => `
  <p class="wb-card wb-alert" role="alert" hidden></p>
  <p class="wb-simulated" hidden></p>
  <div class="wb-tiles">
    ${tile("first", words.first)}${tile("speed", "× real time")}
    ${tile("smooth", "Smooth streams")}${tile("buffered", "Audio buffered")}
  </div>
  <div class="wb-replicas" role="group" aria-label="Replicas" hidden></div>
  ${chart("timeline", "Requests", `<small></small>${key(LANE_KEY)}`)}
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
  #timeline;
  #replicas;
  #ownSerials = new Set();
  #lanes = new Lanes();
  #frames = [];
  #smoothUnderrunS = 0;
  #drawPending = false;

  /** `own` has the viewer's latest `serial` and `answerSerial`, the one that they are `hearing`,
   * and their `bufferedS`. */
  constructor(root, plotly, own, words = YOURS) {
    this.#words = words;
    this.#root = root;
    this.#plotly = plotly;
    this.#own = own;
    root.className = "wb-view";
    root.innerHTML = markup(words);
    const tip = Object.assign(document.createElement("div"), { className: "wb-tip", hidden: true });
    tip.innerHTML = "<b></b><span></span><small></small>";
    this.#plot("timeline").after(tip);
    this.#timeline = new Timeline(this.#plot("timeline"), tip, plotly, words);
    this.#replicas = new Replicas(root.querySelector(".wb-replicas"), () => this.redraw());
  }

  reset({ smooth_underrun_s }) {
    this.#smoothUnderrunS = smooth_underrun_s;
    this.#lanes = new Lanes();
    this.#ownSerials.clear();
    this.#frames = [];
    for (const figure of this.#root.querySelectorAll(".wb-tile b")) figure.textContent = "–";
  }

  /** For the frames of another engine, which may not need the same graphs. */
  restart() {
    this.reset({ smooth_underrun_s: this.#smoothUnderrunS });
    this.#root.classList.remove("has-kv", "has-language");
  }

  add(frame) {
    this.#take(frame);
    for (const serial of this.#ownSerials) {
      if (serial !== this.#own.hearing) silence(this.#lanes.get(serial), frame.now_s);
    }
    this.redraw();
  }

  /** Adds past frames. Unlike `add`, it does not cut the playback of speech that has ended. */
  catchUp(frames) {
    for (const frame of frames) this.#take(frame);
    this.redraw();
  }

  #take(frame) {
    this.#lanes.add(frame);
    this.#frames.push(frame);
    while (this.#frames[0].now_s < frame.now_s - WINDOW_S - 0.2) this.#frames.shift();
    for (const serial of this.#latestOwn) this.#ownSerials.add(serial);
    // The KV graph and the language model's series are hidden until a model needs them.
    if (Object.keys(frame.kv).length) this.#root.classList.add("has-kv");
    if (frame.batch.language) this.#root.classList.add("has-language", "has-kv");
  }

  redraw() {
    if (this.#drawPending) return; // a hidden tab draws nothing, and a slow one skips frames
    this.#drawPending = true;
    requestAnimationFrame(() => {
      this.#drawPending = false;
      if (this.#frames.length) this.#draw();
    });
  }

  get #latestOwn() {
    return [this.#own.serial, this.#own.answerSerial].filter(Boolean);
  }

  #plot(name) {
    return this.#root.querySelector(`[data-chart=${name}] .wb-plot > div`);
  }

  #draw() {
    this.#showPolicyError(this.#frames.at(-1).policy_error ?? "");
    this.#showBasis(this.#frames.at(-1));
    this.#replicas.draw(this.#frames.at(-1));
    const frames = this.#frames.map((frame) => this.#replicas.narrow(frame));
    const lanes = this.#lanes.all.filter((lane) => this.#replicas.shows(lane));
    const [plotly, latest] = [this.#plotly, frames.at(-1)];
    for (const serial of this.#ownSerials) {
      if (!this.#latestOwn.includes(serial) && !this.#lanes.get(serial))
        this.#ownSerials.delete(serial);
    }
    // Everything is measured before any graph is changed, so that the browser lays out once.
    const look = readLook(this.#root);
    const [timeline, queue, batch, kv, memory] = ["timeline", "queue", "batch", "kv", "memory"].map(
      (name) => {
        const { clientWidth: width, clientHeight: height } = this.#plot(name).parentElement;
        return { width, height };
      },
    );
    if (!timeline.width) return;
    const drawn = this.#timeline.draw(lanes, this.#ownSerials, latest.now_s, look, timeline);
    this.#root.querySelector("[data-chart=timeline] small").textContent =
      drawn < lanes.length ? `${drawn} of ${lanes.length} drawn` : "";
    const names = this.#root.classList.contains("has-language") ? SERIES : PHASES;
    drawPhases(plotly, this.#plot("queue"), frames, "queue", names, look, queue);
    drawPhases(plotly, this.#plot("batch"), frames, "batch", names, look, batch);
    if (kv.width) drawKv(plotly, this.#plot("kv"), frames, look, kv);
    this.#root.querySelector("[data-chart=kv] small").textContent = describeKv(latest.kv);
    drawMemory(plotly, this.#plot("memory"), frames, look, memory);
    const [title, figures] = this.#root.querySelectorAll("[data-chart=memory] :is(h2 span, small)");
    [title.textContent, figures.textContent] = describeMemory(latest);
    this.#fillTiles(
      lanes.filter(({ writes }) => !writes),
      latest,
    );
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
