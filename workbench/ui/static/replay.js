// Plays a recorded run's frames into a live view, under a scrubber.
import { make } from "./dom.js";
import { LiveView } from "./live-view.js";

const TICK_MS = 100; // a frame's length
const WORST = { lane: "worst", request: "The worst", first: "Worst's first audio", player: "its" };

export class Replay {
  #view;
  #settings;
  #run;
  #shown = 0; // frames that the view has been given
  #timer = null;
  #resizing;
  #play = make("button", { type: "button" }, "Play");
  #scrubber = make("input", { type: "range", ariaLabel: "Time in the run" });
  #time = make("output", {});
  #own = { serial: null, hearing: null, bufferedS: 0 };

  constructor(root, plotly, runs, settings) {
    this.#settings = settings;
    const choice = make("select", { ariaLabel: "Run to replay", hidden: runs.length < 2 });
    choice.append(...runs.map(({ name }) => new Option(name)));
    const stage = make("div", {});
    const controls = [make("h2", {}, "Replay"), choice, this.#play, this.#scrubber, this.#time];
    root.append(make("div", { className: "wb-card wb-scrubber" }, ...controls), stage);
    this.#view = new LiveView(stage, plotly, this.#own, WORST);

    choice.addEventListener("change", () => this.#open(runs[choice.selectedIndex]));
    this.#scrubber.addEventListener("input", () => this.#seek(Number(this.#scrubber.value)));
    this.#play.addEventListener("click", () => (this.#timer ? this.#pause() : this.#resume()));
    this.#open(runs[0]);
    this.#resizing = new ResizeObserver(() => this.#view.redraw());
    this.#resizing.observe(stage);
  }

  close() {
    this.#pause();
    this.#resizing.disconnect();
  }

  /** Starts at the moment when the worst-served request had all of its audio. */
  #open(run) {
    this.#pause();
    this.#run = run;
    this.#own.serial = this.#own.hearing = run.worst?.serial;
    Object.assign(this.#scrubber, { min: 1, max: run.frames.length });
    this.#shown = Infinity;
    const untilS = run.worst?.chunks.at(-1)[0] ?? Infinity;
    this.#seek(run.frames.findIndex(({ now_s }) => now_s >= untilS) + 1 || run.frames.length);
  }

  #seek(count) {
    const { frames, worst } = this.#run;
    if (count < this.#shown) {
      this.#view.reset(this.#settings);
      this.#shown = 0;
    }
    const nowS = frames[count - 1].now_s;
    const dryS = (worst?.chunks ?? [])
      .filter(([atS]) => atS <= nowS)
      .reduce((untilS, [atS, audioS]) => Math.max(untilS, atS) + audioS, 0);
    this.#own.bufferedS = Math.max(0, dryS - nowS);
    while (this.#shown < count) this.#view.add(frames[this.#shown++]);
    this.#scrubber.value = count;
    this.#time.textContent = `${nowS.toFixed(1)} of ${frames.at(-1).now_s.toFixed(1)} s`;
  }

  #resume() {
    const { length } = this.#run.frames;
    if (this.#shown === length) this.#seek(1);
    this.#play.textContent = "Pause";
    this.#timer = setInterval(() => {
      if (this.#shown < length) this.#seek(this.#shown + 1);
      else this.#pause();
    }, TICK_MS);
  }

  #pause() {
    clearInterval(this.#timer);
    this.#timer = null;
    this.#play.textContent = "Play";
  }
}
