// One `SpeechPlayer`: it exchanges each ticket for speech, and shows the words as they are heard.
import { make } from "./dom.js";
import { TokenStrip } from "./tokens.js";
import { Listener } from "./widget.listener.js";

const MARKUP = `
  <div class="wb-heading">
    <h2>Speech</h2>
    <span class="wb-status" data-ref="status" role="status"></span>
    <button type="button" data-ref="stop" disabled>Stop</button>
  </div>
  <div class="wb-strip" data-ref="strip" dir="auto"></div>`;
const spentTickets = new Set(); // a player that is shown again is mounted with its last value
let players = 0;
let utterances = 0;

export class ComponentPlayer {
  #id = players++;
  #ui;
  #connection;
  #strip;
  #listener = new Listener(() => this.#show());
  #ticket = null;
  #hasStarted = false; // until it has, the listener's offsets are those of an earlier text
  #current = null; // the speech that is being asked for or received

  /** `onStart` is given the listener whenever a speech starts. */
  constructor(root, connection, onStart) {
    const card = make("div", { className: "wb-card wb-listen", innerHTML: MARKUP });
    root.append(card);
    const parts = [...card.querySelectorAll("[data-ref]")];
    const ui = Object.fromEntries(parts.map((part) => [part.dataset.ref, part]));
    const listener = this.#listener;
    [this.#ui, this.#connection, this.#strip] = [ui, connection, new TokenStrip(ui.strip)];
    ui.stop.addEventListener("click", () => this.#stop(""));
    // Browsers start sound only after a gesture, and the one that counts is on the app's controls.
    for (const type of ["click", "keydown"]) {
      document.addEventListener(type, () => listener.prepare(), { capture: true, once: true });
    }

    const on = (type, handle) =>
      connection.on(type, (message) => {
        const current = this.#current;
        if (current && message.utterance === current.utterance) handle(message, current);
      });
    const pass = (message, buffer) =>
      listener.receive({ ...message, serial: this.#current.serial }, buffer);
    on("started", (message, current) => {
      current.serial = message.serial;
      this.#hasStarted = true;
      pass({ ...message, note: "" });
      if (current.progress) pass(current.progress);
      onStart(listener);
    });
    on("written", ({ text }) => this.#strip.add(text));
    on("progress", (message, current) => {
      current.progress = { ...message, type: "text", text: "" };
      if (current.serial !== null) pass(current.progress);
    });
    on("audio", ({ samples }) => pass({ type: "audio", words: [] }, samples));
    on("words", ({ words }) => listener.utterance.words.push(...words));
    on("text failed", ({ message }) => this.#say(message));
    on("ended", ({ warnings }) => {
      pass({ type: "ended", note: "" });
      this.#current = null;
      if (warnings.length) this.#say(warnings.join(" "));
    });
    on("error", ({ message }) => this.#stop(message));
    connection.on("hello", () => this.#current && this.#ask());
    connection.on("closed", () => this.#current?.isSent && this.#stop("The speech was cut off."));
  }

  /** A generator's yields all have one ticket. null stops the speech. */
  play(ticket) {
    if (ticket === this.#ticket) return;
    this.#ticket = ticket;
    this.#stop("");
    if (!ticket || spentTickets.has(ticket)) return;
    spentTickets.add(ticket);
    this.#strip.reset();
    this.#hasStarted = false;
    this.#current = { ticket, utterance: ++utterances, serial: null, isSent: false };
    if (this.#connection.isOpen) this.#ask();
    this.#show();
  }

  #ask() {
    const { ticket, utterance } = this.#current;
    this.#current.isSent = true;
    this.#connection.send({ type: "play", player: this.#id, utterance, ticket });
  }

  #stop(message) {
    if (this.#current && this.#connection.isOpen) {
      this.#connection.send({ type: "play", player: this.#id, utterance: 0 });
    }
    this.#current = null;
    this.#listener.receive({ type: "stopped" });
    this.#say(message);
  }

  #say(message) {
    this.#ui.status.textContent = message;
  }

  #show() {
    const { utterance, hearing } = this.#listener;
    this.#ui.stop.disabled = !(hearing || this.#current);
    if (this.#hasStarted) this.#strip.show(utterance);
    const current = this.#current;
    if (current && hearing === current.serial) {
      this.#listener.reportPosition((played_s) =>
        this.#connection.send({ type: "played", utterance: current.utterance, played_s }),
      );
    }
  }
}
