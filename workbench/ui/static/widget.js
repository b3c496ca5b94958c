// The notebook's view. A model has one player and one history, however often it is shown.
import { WINDOW_S } from "./lanes.js";
import { LiveView } from "./live-view.js";
import { Questions } from "./questions.js";
import { TokenStrip } from "./tokens.js";
import { Listener } from "./widget.listener.js";
import { followTheme, sharedPlotly } from "./widget.page.js";

const ASK_AFTER_MS = 2000; // a new view is sent plotly.js and frames; a reloaded one must ask
const WAITING = "Asking the kernel. One that is running a cell may answer only when that ends.";
const MARKUP = `
  <div id="workbench"><div class="wb">
    <div class="wb-card wb-listen">
      <div class="wb-heading">
        <h2 data-ref="title"></h2>
        <span class="wb-status" data-ref="status" role="status"></span>
        <ul class="wb-key">
          <li class="wb-token received">received</li>
          <li class="wb-token committed">committed</li>
          <li class="wb-token heard">heard</li>
        </ul>
        <button type="button" data-ref="stop" disabled>Stop</button>
      </div>
      <div class="wb-strip" data-ref="strip" dir="auto"></div>
    </div>
    <div data-ref="view"><small>Waiting for the kernel…</small></div>
  </div></div>`;

/** One place where the view is shown. Its shadow root keeps our styles and the notebook's apart. */
class Panel {
  #ui;
  #model;
  #listener;
  #questions;
  #strip;
  #view = null;
  #shown = { utterance: null, pieces: 0 };
  #stops = [];

  constructor(el, model, listener, questions) {
    this.#questions = questions;
    this.#model = model;
    this.#listener = listener;
    const [host, style, frame] = ["div", "style", "div"].map((tag) => document.createElement(tag));
    host.className = "tts-workbench-view";
    host.dataset.lmSuppressShortcuts = ""; // or JupyterLab would take the timeline's keys
    style.textContent = model.get("_styles");
    frame.innerHTML = MARKUP;
    host.attachShadow({ mode: "open" }).append(style, frame);
    el.append(host);
    const parts = [...frame.querySelectorAll("[data-ref]")];
    this.#ui = Object.fromEntries(parts.map((part) => [part.dataset.ref, part]));
    this.#strip = new TokenStrip(this.#ui.strip);
    this.#ui.stop.addEventListener("click", () => listener.stop());

    // An idle engine sends no frames, so nothing else would draw it again.
    const redraw = () => this.#view?.redraw();
    const resizing = new ResizeObserver(redraw);
    resizing.observe(frame);
    this.#stops.push(() => resizing.disconnect(), followTheme(frame, redraw));
    this.update();
  }

  start(plotly, frames) {
    const about = (serial) => ({ ...this.#questions.about({ serial }), waiting: WAITING });
    this.#view = new LiveView(this.#ui.view, plotly, this.#listener, about);
    this.#view.reset({ smooth_underrun_s: this.#model.get("_smooth_underrun_s") });
    this.#view.catchUp(frames);
    this.#stops.push(() => {
      for (const plot of this.#ui.view.querySelectorAll(".js-plotly-plot")) plotly.purge(plot);
    });
  }

  add(frame) {
    this.#view?.add(frame);
  }

  update() {
    const [ui, { utterance, hearing }] = [this.#ui, this.#listener];
    ui.title.textContent = this.#model.get("_title");
    ui.status.textContent = utterance?.note ?? "";
    ui.stop.disabled = !hearing;
    if (!utterance) return;
    if (utterance !== this.#shown.utterance) {
      this.#shown = { utterance, pieces: 0 };
      this.#strip.reset();
    }
    for (const piece of utterance.pieces.slice(this.#shown.pieces)) this.#strip.add(piece);
    this.#shown.pieces = utterance.pieces.length;
    this.#strip.show(utterance);
    if (!hearing) this.#view?.redraw();
  }

  close() {
    this.#view?.explain(null);
    for (const stop of this.#stops) stop();
    this.#view = null;
  }
}

export default function widget() {
  const plotly = sharedPlotly();
  const panels = new Set();
  const frames = [];
  const update = () => {
    for (const panel of panels) panel.update();
  };
  let listener;
  let questions;

  function receive(message, [buffer] = []) {
    if (message.type === "plotly") plotly.load(buffer);
    else if (message.type === "answer") questions.receive(message);
    else if (message.type !== "frame") listener.receive(message, buffer);
    else {
      frames.push(message);
      while (frames[0].now_s < message.now_s - 2 * WINDOW_S) frames.shift();
      for (const panel of panels) panel.add(message);
    }
  }

  return {
    initialize({ model }) {
      listener = new Listener(update, (serial) => model.send({ type: "stop", serial }));
      questions = new Questions((message) => model.send(message));
      model.on("msg:custom", receive);
      model.on("change:_title", update);
      return () => listener.close();
    },

    render({ model, el }) {
      const panel = new Panel(el, model, listener, questions);
      panels.add(panel);
      plotly.ready.then((library) => panels.has(panel) && panel.start(library, frames));
      const asking = setTimeout(() => {
        if (plotly.isSent && frames.length) return;
        model.send({ type: "hello", needs_plotly: !plotly.isSent });
      }, ASK_AFTER_MS);
      return () => {
        clearTimeout(asking);
        panels.delete(panel);
        panel.close();
      };
    },
  };
}
