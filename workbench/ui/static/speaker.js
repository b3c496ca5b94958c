// The visitor's own speech, from Speak to the finished clip.
import { Chat } from "./chat.js";
import { Player } from "./player.js";
import { sendTokens, sendTyping } from "./sources.js";
import { TokenStrip } from "./tokens.js";

const REDRAW_MS = 50;
const SAMPLE = "This is how the voice sounds."; // for a preview or a rush, if the box is empty

export class Speaker {
  #ui;
  #connection;
  #picker;
  #hardware;
  #strip;
  #chat;
  #languageModel;
  #player = new Player();
  #maxChars = Infinity;
  #count = 0;
  #current = null;

  /** The serial number of the visitor's latest request, which the live view marks. */
  serial = null;
  /** The serial number of the language model's latest answer to the visitor. */
  answerSerial = null;

  constructor(ui, connection, picker, hardware) {
    this.#hardware = hardware;
    this.#ui = ui;
    this.#connection = connection;
    this.#picker = picker;
    this.#strip = new TokenStrip(ui.strip);
    this.#chat = new Chat(ui);
    this.#wireControls();

    const on = (type, handle) =>
      connection.on(type, (message) => {
        if (this.#current && message.utterance === this.#count) handle(message, this.#current);
      });
    on("started", ({ serial, sample_rate }, current) => {
      this.serial = current.serial = serial;
      this.#player.prepare(sample_rate);
      if (current.downloading) picker.refresh();
      this.say(current.hint);
    });
    on("answering", ({ serial }) => {
      this.answerSerial = serial;
    });
    on("written", ({ text }, current) => {
      current.answer += text;
      this.#strip.add(text);
    });
    on("answered", ({ reason }, current) => {
      current.isCutShort = reason === "length";
      this.#remember(current);
    });
    on("audio", ({ samples }) => this.#player.add(samples));
    on("progress", ({ received, committed }, current) => {
      Object.assign(current, { received, committed });
    });
    on("words", ({ words }, current) => current.words.push(...words));
    on("ended", ({ reason, warnings, subtitles }, current) => {
      current.ended = true;
      if (current.isCutShort) warnings.push("The answer reached its limit of tokens.");
      if (reason === "length") warnings.push("The voice ran on past its text, and was cut off.");
      this.say(warnings.join(" "));
      this.#offerClip(subtitles);
    });
    on("error", ({ message }) => this.#fail(message));
    connection.on("error", ({ utterance, message }) => utterance ?? this.say(message, true));
    connection.on("hello", ({ max_chars, language_model }) => {
      this.#maxChars = max_chars;
      this.#languageModel = language_model;
      this.serial = this.answerSerial = null;
    });
    hardware.onChange((problem) => {
      this.#finish();
      this.serial = this.answerSerial = null;
      this.say(problem, Boolean(problem));
    });
    connection.on("voices", () => {
      ui.speak.disabled = false;
    });
    connection.on("closed", () => {
      ui.speak.disabled = true;
      if (this.#current && !this.#current.ended) this.#fail("The connection was lost.");
    });
  }

  /** The serial number of the request that is being listened to, if any. */
  get hearing() {
    return this.#current?.serial;
  }

  get bufferedS() {
    return this.#player.bufferedS;
  }

  /** With `onError`, a failure is also shown where the speech was asked for. */
  speak({ rush = false, voice = null, onError = null } = {}) {
    const ui = this.#ui;
    const refusal = this.#hardware.refusal(Boolean(voice));
    if (refusal) {
      onError?.(refusal);
      return this.say(refusal, true);
    }
    const mode = rush || voice ? "whole" : this.#mode;
    const isAsked = mode === "ask";
    const text = (ui.text.value || (mode === this.#mode ? "" : SAMPLE)).toWellFormed();
    this.#finish();
    if ([...text].length > this.#maxChars) {
      const limit = this.#maxChars.toLocaleString("en");
      this.say(`The page speaks at most ${limit} characters. Use \`workbench say --file\`.`, true);
      return;
    }
    this.#player.prepare();
    this.#strip.reset();
    ui.clip.hidden = true;
    ui.clip.querySelector("audio").pause();
    ui.stop.disabled = false;

    const downloading = voice ? "" : this.#picker.download;
    const hint = mode === "typing" ? "Type on. Enter ends the text." : "";
    const timer = setInterval(() => this.#follow(), REDRAW_MS);
    this.#current = { received: 0, committed: 0, heard: 0, words: [], downloading, hint, timer };
    this.#current.onError = onError;
    this.say(downloading ? `Downloading the voice (${downloading})…` : "Preparing the voice…");
    if (isAsked) {
      Object.assign(this.#current, { question: text, answer: "" });
      this.say(`Loading ${this.#languageModel}. Its first use downloads it…`);
    }
    this.#connection.send({
      type: "speak",
      utterance: ++this.#count,
      ...this.#picker.choice,
      ...(voice && { voice: voice.toWellFormed() }),
      text: mode === "whole" || isAsked ? text : null,
      chat: isAsked ? this.#chat.context : null,
      normalize: ui.normalize.checked,
      pronunciations: ui.pronunciations.value.toWellFormed(),
      rush,
    });

    const send = (piece, last) => {
      this.#strip.add(piece);
      this.#connection.send({ type: "text", text: piece.toWellFormed(), last });
    };
    if (mode === "whole") this.#strip.add(text);
    else if (mode === "typing") this.#current.stopText = sendTyping(ui.text, send);
    else if (!isAsked) this.#current.stopText = sendTokens(text, () => Number(ui.rate.value), send);
  }

  /** Adds the answer to the chat's history once, whether it ended or was stopped. */
  #remember(current) {
    if (current.answer) this.#chat.remember(current.question, current.answer);
    current.answer = "";
  }

  get #mode() {
    return this.#ui.mode.querySelector(":checked").value;
  }

  #wireControls() {
    const ui = this.#ui;
    ui.speak.addEventListener("click", () => this.speak());
    ui.stop.addEventListener("click", () => {
      this.#finish();
      this.say("Stopped.");
    });
    ui.model.addEventListener("change", () => this.#current || this.say(""));
    ui.clip.querySelector("audio").addEventListener("play", () => this.#finish());
    for (const name of ["rate", "speed"]) {
      ui[name].addEventListener("input", () => {
        ui[`${name}Value`].textContent = ui[name].value;
      });
    }
    ui.showWords.addEventListener("click", () => {
      ui.pronunciations.hidden = !ui.pronunciations.hidden;
      ui.showWords.ariaExpanded = String(!ui.pronunciations.hidden);
    });
    ui.mode.addEventListener("change", () => {
      ui.rate.disabled = this.#mode !== "tokens";
      this.#chat.show(this.#mode === "ask");
      if (this.#mode === "ask") this.say(`${this.#languageModel} answers. Enter asks.`);
      if (this.#mode === "typing") {
        ui.text.select();
        this.say("Start typing. Enter ends the text.");
      }
    });
    ui.text.addEventListener("input", () => {
      const idle = !this.#current || this.#current.ended;
      if (this.#mode === "typing" && idle && !ui.speak.disabled) this.speak();
    });
    ui.text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      if (event.ctrlKey || event.metaKey || this.#mode === "ask") {
        event.preventDefault();
        ui.speak.click();
      }
    });
  }

  /** Moves the read-along to where the player is. */
  #follow() {
    const current = this.#current;
    const { positionS, bufferedS } = this.#player;
    while (current.words[0]?.end_s <= positionS) current.heard = current.words.shift().end_char;
    const word = current.words[0]?.start_s < positionS ? current.words[0] : null;
    if (current.ended && bufferedS === 0) {
      current.heard = current.received;
      this.#finish();
    } else {
      this.#strip.show({ ...current, word });
    }
  }

  #finish() {
    const current = this.#current;
    if (!current) return;
    if (!current.ended) this.#connection.send({ type: "stop" });
    this.#remember(current);
    clearInterval(current.timer);
    current.stopText?.();
    this.#strip.show({ ...current, word: null });
    this.#player.reset();
    this.#ui.stop.disabled = true;
    this.#current = null;
  }

  #fail(message) {
    this.#current.onError?.(message);
    this.#offerClip(); // whatever was made before the fault
    this.#finish();
    this.say(message, true);
  }

  #offerClip(subtitles = {}) {
    const clip = this.#player.clip();
    if (!clip) {
      if (this.#player.positionS) this.say("That was too long for the page to keep as a clip.");
      return;
    }
    const [audio, link, ...subtitleLinks] = this.#ui.clip.children;
    URL.revokeObjectURL(audio.src);
    audio.src = link.href = URL.createObjectURL(clip);
    for (const each of subtitleLinks) {
      const text = subtitles[each.download.slice(-4)];
      URL.revokeObjectURL(each.href);
      each.hidden = !text;
      if (text) each.href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
    }
    this.#ui.clip.hidden = false;
  }

  say(message, isError = false) {
    this.#ui.status.textContent = message;
    this.#ui.status.classList.toggle("error", isError);
  }
}
