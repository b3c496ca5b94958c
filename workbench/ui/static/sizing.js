// The Memory tab's sizing: how many of each card a number of listeners needs.
import { badge } from "./basis.js";
import { download, make, makeTable } from "./dom.js";
import { readLook } from "./plots.js";
import { drawSizing } from "./result-charts.js";
import { keep, recall, remember } from "./stored.js";

const FIRST = { model: "qwen3-tts", cards: ["L4"] };
const LOST = "The connection was lost.";

export class SizingForm {
  #ui;
  #connection;
  #plotly;
  #cards = []; // each has a name, a checkbox and a field for its price
  #resizing = null;

  constructor(ui, connection, plotly) {
    this.#ui = ui;
    this.#connection = connection;
    this.#plotly = plotly;
    const whileWorking = (type, handle) =>
      connection.on(type, (message) => ui.sizeCancel.disabled || handle(message));
    connection.on("hello", (hello) => {
      if (!this.#cards.length) this.#fill(hello);
      if (ui.sizeStatus.textContent === LOST) this.#say(false, "It was cut off. Estimate again.");
    });
    whileWorking("closed", () => this.#say(false, LOST, true));
    whileWorking("not sized", ({ message }) => this.#say(false, message, true));
    whileWorking("sized", (sizing) => {
      remember("sizing", sizing);
      this.#show(sizing);
      ui.sizeResult.scrollIntoView({ block: "nearest" });
    });
    whileWorking("sizing progress", ({ share, note }) => {
      this.#say(true, note);
      ui.sizeProgress.value = share;
    });
    for (const name of ["listeners", "target_ms", "speech"]) {
      keep(`size.${name}`, ui.sizeForm.elements[name]);
    }
    ui.sizeForm.addEventListener("input", () => ui.sizeCancel.disabled && this.#say(false, ""));
    ui.sizeForm.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#start();
    });
    ui.sizeCancel.addEventListener("click", () => {
      connection.send({ type: "size cancel" });
      this.#say(false, "Cancelled.");
    });
  }

  #fill({ models, cards }) {
    const select = this.#ui.sizeForm.elements.model;
    select.append(...models.filter((m) => m.can_simulate).map(({ name }) => new Option(name)));
    select.value = FIRST.model;
    keep("size.model", select);
    this.#cards = cards.map((name) => {
      const box = make("input", { type: "checkbox", checked: FIRST.cards.includes(name) });
      const price = make("input", { type: "number", min: 0, step: "any" });
      Object.assign(price, { placeholder: "price/hour", ariaLabel: `Price an hour of ${name}` });
      this.#ui.sizeCards.append(make("div", {}, make("label", {}, box, name), price));
      keep(`size.card.${name}`, box);
      keep(`size.price.${name}`, price);
      return { name, box, price };
    });
    if (recall("sizing")) this.#show(recall("sizing"));
  }

  #start() {
    const fields = this.#ui.sizeForm.elements;
    const chosen = this.#cards.filter(({ box }) => box.checked);
    const prices = chosen
      .filter(({ price }) => price.value)
      .map(({ price }) => price.valueAsNumber);
    this.#ui.sizeResult.hidden = true;
    remember("sizing", undefined);
    this.#ui.sizeProgress.removeAttribute("value");
    this.#say(true, "Starting…");
    this.#connection.send({
      type: "size",
      model: fields.model.value,
      gpu: chosen.map(({ name }) => name),
      listeners: fields.listeners.valueAsNumber,
      target_s: fields.target_ms.valueAsNumber / 1000,
      speech_share: fields.speech.valueAsNumber / 100,
      price: prices.length ? prices : null,
    });
  }

  #say(isWorking, message, isError = false) {
    const ui = this.#ui;
    ui.sizeStart.disabled = isWorking;
    ui.sizeCancel.disabled = ui.sizeProgress.hidden = !isWorking;
    Object.assign(ui.sizeStatus, { textContent: message, className: isError ? "error" : "" });
  }

  #show(sizing) {
    const { verdict, table, findings, cards, basis } = sizing;
    const root = this.#ui.sizeResult;
    this.#say(false, "");
    this.#resizing?.disconnect();
    for (const old of root.querySelectorAll(".js-plotly-plot")) this.#plotly.purge(old);
    const plot = make("div", {});
    const frame = make("div", { className: "wb-plot" }, plot);
    const title = make("h2", {}, "p95 first audio against listeners", badge(basis));
    const save = ({ name, profile }) => {
      const onclick = () => download(`${name.replaceAll(" ", "-")}.yaml`, profile);
      return make("button", { type: "button", onclick }, `Profile for ${name}`);
    };
    root.replaceChildren(
      make("p", { className: "wb-conclusion" }, verdict),
      make("div", { className: "wb-figures" }, makeTable(table)),
      make("div", { className: "wb-curve" }, title, frame),
      make("small", {}, ...findings.map((line) => make("span", {}, line))),
      make("div", { className: "wb-actions" }, ...cards.filter((c) => c.devices).map(save)),
    );
    root.hidden = false;
    this.#resizing = new ResizeObserver(() => {
      const size = { width: frame.clientWidth, height: frame.clientHeight };
      if (size.width) drawSizing(this.#plotly, plot, sizing, readLook(frame), size);
    });
    this.#resizing.observe(frame);
  }
}
