// One-click experiments: two setups of a simulated card in turn, with their figures side by side.
import { badge } from "./basis.js";
import { duration, make } from "./dom.js";

const seconds = (value) => (value === null ? "–" : duration(value));
const COLUMNS = [
  ["First audio p50", ({ first_audio_s }) => seconds(first_audio_s.p50)],
  ["p95", ({ first_audio_s }) => seconds(first_audio_s.p95)],
  ["Smooth", ({ smooth, heard }) => `${smooth} of ${heard}`],
  ["Generation batch", ({ batches }) => batches.generation],
  ["Vocoder batch", ({ batches }) => batches.vocoder],
];

export class Experiments {
  #ui;
  #hardware;
  #speaker;
  #scoredS;
  #chips = new Map();
  #shown = null; // the experiment, its outlook, and a table row for each setup
  #goesOn = false; // whether the second setup starts once the first has its figures

  constructor(ui, connection, hardware, speaker) {
    this.#ui = ui;
    this.#hardware = hardware;
    this.#speaker = speaker;
    connection.on("hello", ({ experiments, scored_s }) => {
      this.#scoredS = scored_s;
      if (!this.#chips.size) for (const each of experiments) this.#addChip(each);
    });
    connection.on("frame", (frame) => {
      if (frame.score && this.#shown && hardware.isCurrent(frame)) this.#showScore(frame.score);
    });
    hardware.onChange(() => this.#follow());
  }

  #addChip(experiment) {
    const chip = make("button", { type: "button", title: experiment.watch }, experiment.title);
    chip.addEventListener("click", () => {
      this.#goesOn = true;
      if (this.#shown?.experiment === experiment) this.#hardware.choose({});
      else this.#start(experiment, 0);
    });
    this.#chips.set(experiment, chip);
    this.#ui.experiments.append(chip);
  }

  #start({ name, card, model, listeners }, setup) {
    this.#hardware.choose({ card, model, experiment: { experiment: name, setup, listeners } });
  }

  #follow() {
    const [ui, running] = [this.#ui, this.#hardware.experiment];
    const experiment = [...this.#chips.keys()].find(({ name }) => name === running?.experiment);
    const outlook = ui.outlook.querySelector(":checked").value;
    for (const [each, chip] of this.#chips) chip.ariaPressed = String(each === experiment);
    ui.experiment.hidden = !experiment;
    this.#holdControls(Boolean(experiment));
    if (!experiment) this.#shown = null;
    else if (experiment !== this.#shown?.experiment || outlook !== this.#shown.outlook) {
      this.#shown = { experiment, outlook, rows: this.#build(experiment) };
    }
    for (const [setup, { button }] of this.#shown?.rows.entries() ?? []) {
      button.ariaPressed = String(setup === running.setup);
    }
  }

  #build(experiment) {
    const rows = experiment.setups.map(({ label }, setup) => {
      const button = make("button", { type: "button" }, `${"AB"[setup]}: ${label}`);
      button.addEventListener("click", () => {
        this.#goesOn = false;
        this.#start(experiment, setup);
      });
      const progress = make("progress", { value: 0, ariaLabel: `Time scored for ${label}` });
      return { button, progress, cells: COLUMNS.map(() => make("td", {}, "–")) };
    });
    const head = [
      make("th", {}, `${experiment.listeners} listeners`, badge("estimated")),
      make("th", {}, `${this.#scoredS} s each`),
      ...COLUMNS.map(([title]) => make("th", {}, title)),
    ];
    const body = rows.map(({ button, progress, cells }) =>
      make("tr", {}, make("td", {}, button), make("td", {}, progress), ...cells),
    );
    this.#ui.watch.textContent = experiment.watch;
    this.#ui.scores.replaceChildren(make("table", {}, make("tr", {}, ...head), ...body));
    return rows;
  }

  #showScore(score) {
    const { setup } = this.#hardware.experiment;
    const { progress, cells } = this.#shown.rows[setup];
    const isDone = score.share_done === 1;
    progress.value = score.share_done;
    for (const [at, [, show]] of COLUMNS.entries()) cells[at].textContent = show(score);
    this.#holdControls(!isDone);
    if (isDone && setup === 0 && this.#goesOn && !this.#speaker.bufferedS) {
      this.#start(this.#shown.experiment, 1);
    }
  }

  /** Both setups must be scored on the same traffic. */
  #holdControls(isHeld) {
    const { crowd, policy, rush } = this.#ui;
    for (const control of [crowd.parentElement, policy, rush]) control.inert = isHeld;
  }
}
