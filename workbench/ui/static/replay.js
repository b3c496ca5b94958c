// Plays a recorded run's frames into a live view, under a scrubber.
import { make } from "./dom.js";
import { KEPT_S } from "./lanes.js";
import { LiveView } from "./live-view.js";
import { showTime } from "./times.js";

const TICK_MS = 100; // a frame's length
const AFTER_WAIT_S = 3;
const WORDS = { player: "its", pause: "Hold", follow: "Follow replay" };
const WORST = { lane: "worst", request: "The worst", first: "Worst's first audio", ...WORDS };
const CHOSEN = { lane: "this", request: "This request", first: "Its first audio", ...WORDS };

export class Replay {
  #view;
  #settings;
  #run;
  #shown = 0; // frames that the view has been given
  #timer = null;
  #play = make("button", { type: "button" }, "Play");
  #scrubber = make("input", { type: "range", ariaLabel: "Time in the run" });
  #time = make("output", {});
  #own = { serial: null, hearing: null, bufferedS: 0 };

  /** `focus` has a `run` and the `serial` of a request in it, to be marked in place of the worst. */
  constructor(root, plotly, runs, settings, focus) {
    this.#settings = settings;
    const choice = make("select", { ariaLabel: "Run to replay", hidden: runs.length < 2 });
    choice.append(...runs.map(({ name }) => new Option(name)));
    choice.selectedIndex = Math.max(0, runs.indexOf(focus?.run));
    const stage = make("div", {});
    const controls = [make("h2", {}, "Replay"), choice, this.#play, this.#scrubber, this.#time];
    root.append(make("div", { className: "wb-card wb-scrubber" }, ...controls), stage);
    const about = (serial) => ({ explain: async () => this.#explanation(serial) });
    this.#view = new LiveView(stage, plotly, this.#own, about, focus ? CHOSEN : WORST);

    const open = () => {
      const run = runs[choice.selectedIndex];
      this.#open(run, focus ? run === focus.run && focus.serial : worstSerial(run));
    };
    choice.addEventListener("change", open);
    this.#scrubber.addEventListener("input", () => {
      this.#view.follow();
      this.#seek(Number(this.#scrubber.value));
    });
    this.#play.addEventListener("click", () => (this.#timer ? this.#pause() : this.#resume()));
    open();
  }

  close() {
    this.#pause();
  }

  #explanation(serial) {
    const { explanations = {} } = this.#run;
    if (explanations[serial]) return explanations[serial];
    throw new Error(
      "This replay has no explanation of that request. It has those of the " +
        `${Object.keys(explanations).length} requests that waited longest.`,
    );
  }

  #open(run, serial) {
    this.#pause();
    this.#run = run;
    this.#own.serial = this.#own.hearing = serial;
    Object.assign(this.#scrubber, { min: 1, max: run.frames.length });
    this.#view.reset(this.#settings);
    this.#shown = 0;
    const untilS = startingTime(run, serial);
    this.#seek(run.frames.findIndex(({ now_s }) => now_s >= untilS) + 1 || run.frames.length);
  }

  #seek(count) {
    const { frames } = this.#run;
    const nowS = frames[count - 1].now_s;
    const first = frames.findIndex(({ now_s }) => now_s >= nowS - KEPT_S);
    if (count < this.#shown || first > this.#shown) {
      this.#view.rewind();
      this.#shown = first;
    }
    while (this.#shown < count) this.#view.add(frames[this.#shown++]);
    this.#own.bufferedS = Math.max(0, this.#view.dryAtS(this.#own.serial) - nowS);
    this.#scrubber.value = count;
    const epochS = Date.parse(this.#run.started) / 1000 + nowS;
    const at = this.#settings.kind === "history" && epochS ? `${showTime(epochS)} · ` : "";
    this.#time.textContent = `${at}${nowS.toFixed(1)} of ${frames.at(-1).now_s.toFixed(1)} s`;
  }

  #resume() {
    const { length } = this.#run.frames;
    this.#view.follow();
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

/** A run that has no audio names no worst request, so its explanations do. */
function worstSerial({ worst, explanations = {} }) {
  if (worst) return worst.serial;
  const waitS = (serial) =>
    explanations[serial].waits.reduce((sum, { seconds }) => sum + seconds, 0);
  return Object.keys(explanations)
    .map(Number)
    .sort((a, b) => waitS(b) - waitS(a))[0];
}

/** When the worst request had all of its audio, or else a little after the marked one's longest wait. */
function startingTime({ worst, explanations = {} }, serial) {
  if (worst) return worst.chunks.at(-1)[0];
  const [longest] = explanations[serial]?.waits.toSorted((a, b) => b.seconds - a.seconds) ?? [];
  return longest ? longest.start_s + longest.seconds + AFTER_WAIT_S : Infinity;
}
