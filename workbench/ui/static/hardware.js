// The Hardware picker: the server's own device, or a simulated card that is this page's alone.
import { make } from "./dom.js";
import { recall, remember } from "./stored.js";

const OFFERED = { card: "H100", listeners: 200 };

export class Hardware {
  #ui;
  #connection;
  #hello = { models: [], simulated: "" };
  #listeners = [];
  #serial = 0; // of the latest simulation that was asked for
  #isStarting = false;
  #experiment = null; // its name and its setup, as the server takes them
  #accepted = new Set(recall("hardware.accepted")); // large models, to be run on a CPU

  constructor(ui, connection) {
    this.#ui = ui;
    this.#connection = connection;
    connection.on("hello", (hello) => this.#list(hello));
    connection.on("frame", ({ simulation }) => {
      if (simulation === this.#serial) this.#isStarting = false;
    });
    connection.on("not simulating", ({ serial, message }) => {
      if (serial !== this.#serial) return;
      [ui.hardware.value, this.#experiment, this.#isStarting] = ["", null, false];
      this.#changed(message);
    });
    ui.hardware.addEventListener("change", () => this.choose({}));
    ui.model.addEventListener("change", () => (this.card ? this.choose({}) : this.#showOffer()));
    ui.outlook.addEventListener("change", () => this.#apply());
    ui.offerSimulation.addEventListener("click", () => this.choose(OFFERED));
    ui.offerDownload.addEventListener("click", () => {
      remember("hardware.accepted", [...this.#accepted.add(ui.model.value)]);
      this.#showOffer();
    });
  }

  /** The simulated card, or "" for the server's own device. */
  get card() {
    return this.#ui.hardware.value;
  }

  /** Whether speech is only timed, and heard in Piper's voice. */
  get isSimulated() {
    return Boolean(this.card || this.#hello.simulated);
  }

  get experiment() {
    return this.#experiment;
  }

  /** The serial number of this page's own simulation, if it has one. */
  get simulation() {
    return this.card ? this.#serial : undefined;
  }

  /** Whether a frame is of the latest choice. Those of an earlier one may still be on their way. */
  isCurrent(frame) {
    return frame.simulation === this.simulation;
  }

  /** Why speech cannot start now, or "". A preview is of one voice of the chosen model. */
  refusal(isPreview) {
    if (this.#isStarting) return "The simulation is still starting. Try again in a moment.";
    if (!isPreview) {
      return this.#ui.offer.hidden ? "" : "Choose first: simulate a GPU, or use this CPU anyway.";
    }
    const lacksVoice = this.isSimulated && this.#ui.model.value !== "piper";
    return lacksVoice ? "A simulation loads no weights, so it has only Piper's voices." : "";
  }

  /** `listener` is called when another engine is chosen, with the reason if the server chose. */
  onChange(listener) {
    this.#listeners.push(listener);
  }

  /** What is left out stays as it is, except the experiment. */
  choose({ card = this.card, model, listeners, experiment = null }) {
    const ui = this.#ui;
    ui.hardware.value = card;
    if (model) ui.model.value = model;
    this.#experiment = experiment;
    this.#apply(listeners);
  }

  #apply(listeners = this.#experiment?.listeners ?? Number(this.#ui.crowd.value)) {
    const ui = this.#ui;
    this.#isStarting = Boolean(this.card);
    this.#serial += 1;
    this.#changed();
    if (!this.card) return this.#connection.send({ type: "simulate stop" });
    this.#connection.send({
      type: "simulate",
      serial: this.#serial,
      model: ui.model.value,
      card: this.card,
      outlook: ui.outlook.querySelector(":checked").value,
      listeners,
      ...this.#experiment,
    });
  }

  #list(hello) {
    const select = this.#ui.hardware;
    const chosen = select.length ? this.card : this.#restore(hello);
    this.#hello = hello;
    const own = new Option(hello.simulated ? "Shared simulation" : "This machine", "");
    const cards = hello.cards.map((card) => new Option(card));
    select.replaceChildren(own, make("optgroup", { label: "Simulated" }, ...cards));
    select.value = chosen;
    // The model picker gets this message too, and may not have its options yet.
    queueMicrotask(() => (chosen ? this.#apply() : this.#showOffer()));
  }

  /** Takes up the choice from before a reload, and gives its card. */
  #restore({ cards }) {
    const { card, outlook } = recall("hardware") ?? {};
    for (const radio of this.#ui.outlook.querySelectorAll("input")) {
      if (radio.value === outlook) radio.checked = true;
    }
    return cards.includes(card) ? card : "";
  }

  #changed(problem = "") {
    const outlook = this.#ui.outlook.querySelector(":checked").value;
    remember("hardware", { card: this.card, outlook });
    this.#ui.outlook.hidden = !this.card;
    this.#showOffer();
    for (const listener of this.#listeners) listener(problem);
  }

  #showOffer() {
    const { model, offer, offerText } = this.#ui;
    const entry = this.#hello.models.find(({ name }) => name === model.value);
    offer.hidden = !entry?.lacks_gpu || this.isSimulated || this.#accepted.has(model.value);
    offerText.textContent =
      `This server has no GPU. Here ${model.value} is slower than real time, and its first use ` +
      "downloads gigabytes. A simulation needs no download.";
  }
}
