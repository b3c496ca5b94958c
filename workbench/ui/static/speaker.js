// The visitor's own speech, from Speak to the finished clip.
import { Chat } from "./chat.js";
import { showClip } from "./clip.js";
import { pauseClips } from "./dom.js";
import { Drafts } from "./drafts.js";
import { Player } from "./player.js";
import { Status } from "./status.js";
import { keep, recall, remember } from "./stored.js";
import { sendTokens, TokenStrip } from "./tokens.js";
import { Typing } from "./typing.js";

const REDRAW_MS = 50;
const SAMPLE = "This is how the voice sounds."; // for a preview or a rush, if the box is empty

export class Speaker {
  #ui;
  #connection;
  #picker;
  #hardware;
  #status;
  #strip;
  #typing;
  #drafts;
  #chat;
  #languageModel = "The language model";
  #player = new Player();
  #maxChars = Infinity;
  #count = 0;
  #current = null;

  /** The serial number of the visitor's latest request, or null if the engine never took it. */
  serial = null;
  /** The serial number of the language model's answer in that request, if it had one. */
  answerSerial = null;
  /** Whether that request was a rush. */
  isRush = false;

  constructor(ui, connection, picker, hardware) {
    this.#hardware = hardware;
    this.#ui = ui;
    this.#connection = connection;
    this.#picker = picker;
    this.#status = new Status(ui.status);
    this.#strip = new TokenStrip(ui.strip);
    this.#typing = new Typing(ui.text, () => this.#speakTyped());
    this.#drafts = new Drafts(ui, () => this.#typing.skipAll());
    this.#chat = new Chat(ui, this.#drafts, () => this.#current?.isAsked && this.#stop(""));
    this.#wireChoices();
    this.#wireActions();
    this.#wireReplies();
    this.#wireConnection();
  }

  /** The serial number of the request that is being listened to, if any. */
  get hearing() {
    return this.#current?.serial;
  }

  get bufferedS() {
    return this.#player.bufferedS;
  }

  /**
   * Speaks the box. A `voice` is a name, a recipe or a clip, to be heard in place of the chosen one.
   * With `onError`, a failure is also shown where the speech was asked for.
   */
  speak({ rush = false, voice = null, onError = null } = {}) {
    const { text, question } = this.#drafts;
    if (rush || voice) this.#start("whole", text.trim() ? text : SAMPLE, { rush, voice, onError });
    else if (this.#mode !== "ask") this.#start(this.#mode, text, { onError, rewinds: true });
    else if (question.trim()) this.#start("ask", question, { onError });
    else this.say("The question is empty. Type one first.", true);
  }

  say(message, isError = false) {
    this.#status.say(message, isError);
  }

  /** Typed words wait for the connection, and for the speech before them to be heard. */
  #speakTyped() {
    const isFree = !this.#current && !this.#ui.speak.disabled;
    if (isFree && this.#typing.hasWords) this.#start("typing", "");
  }

  #start(mode, text, { rush = false, voice = null, onError = null, rewinds = false } = {}) {
    const ui = this.#ui;
    this.#finish();
    this.serial = this.answerSerial = null;
    this.isRush = rush;
    const numChars = [...text].length;
    const refusal = this.#hardware.refusal(Boolean(voice)) || this.#lengthRefusal(numChars);
    if (refusal) {
      this.#typing.dropWords();
      onError?.(refusal);
      return this.say(refusal, true);
    }
    this.#player.prepare();
    this.#strip.reset();
    pauseClips();
    ui.clip.hidden = true;
    ui.stop.disabled = false;

    const isAsked = mode === "ask";
    const hint = mode === "typing" ? "Type on. Enter ends the text." : "";
    const timer = setInterval(() => this.#follow(), REDRAW_MS);
    const offsets = { received: 0, committed: 0, heard: 0 };
    this.#current = { ...offsets, words: [], isAsked, hint, timer, onError };
    this.say("Preparing…");
    const isWhole = mode === "whole" || isAsked;
    this.#connection.send({
      type: "speak",
      utterance: ++this.#count,
      ...this.#picker.choice,
      ...(voice && { voice: typeof voice === "string" ? voice.toWellFormed() : voice }),
      text: isWhole ? text.toWellFormed() : null,
      num_chars: isWhole ? 0 : numChars,
      chat: isAsked ? this.#chat.context : null,
      normalize: ui.normalize.checked,
      pronunciations: ui.pronunciations.value.toWellFormed(),
      rush,
    });

    const send = (piece, last) => {
      this.#strip.add(piece);
      this.#connection.send({ type: "text", text: piece.toWellFormed(), last });
    };
    if (isAsked) {
      this.#chat.startTurn(text.toWellFormed());
    } else if (mode === "whole") {
      this.#strip.add(text);
    } else if (mode === "tokens") {
      this.#current.stopText = sendTokens(text, () => Number(ui.rate.value), send);
    } else {
      if (rewinds) {
        this.#typing.rewind();
        this.#focusEnd();
      }
      this.#current.stopText = this.#typing.sendTo(send);
    }
  }

  #lengthRefusal(numChars) {
    if (numChars <= this.#maxChars) return "";
    const [most, has] = [this.#maxChars, numChars].map((count) => count.toLocaleString("en"));
    return `The page speaks at most ${most} characters at a time, and this has ${has}. Shorten it.`;
  }

  get #mode() {
    return this.#ui.mode.querySelector(":checked").value;
  }

  #wireChoices() {
    const ui = this.#ui;
    for (const name of ["rate", "speed"]) {
      ui[name].addEventListener("input", () => {
        ui[`${name}Value`].textContent = ui[name].value;
      });
    }
    for (const name of ["rate", "speed", "normalize", "pronunciations", "instructions"]) {
      keep(`speech.${name}`, ui[name]);
    }
    const showWords = (isShown) => {
      ui.pronunciations.hidden = !isShown;
      ui.showWords.ariaExpanded = String(isShown);
      remember("speech.showWords", isShown);
    };
    showWords(recall("speech.showWords") ?? false);
    ui.showWords.addEventListener("click", () => showWords(ui.pronunciations.hidden));

    for (const radio of ui.mode.elements) {
      if (radio.value === recall("speech.mode")) radio.checked = true;
    }
    this.#showMode();
    ui.mode.addEventListener("change", () => {
      remember("speech.mode", this.#mode);
      this.#showMode();
      if (this.#current) this.#current.hint = "";
      if (this.#mode === "typing") this.#focusEnd();
      if (this.#status.isCountingDown) return;
      const hints = {
        ask: `${this.#languageModel} answers. Enter asks.`,
        typing: "New words are spoken as you type. Enter ends the text.",
      };
      this.say(hints[this.#mode] ?? "");
    });
  }

  #showMode() {
    const mode = this.#mode;
    this.#ui.rate.disabled = mode !== "tokens";
    this.#typing.turn(mode === "typing");
    this.#drafts.show(mode === "ask" ? "question" : "text");
    this.#chat.show(mode === "ask");
  }

  #focusEnd() {
    const { text } = this.#ui;
    text.focus();
    text.setSelectionRange(text.value.length, text.value.length);
  }

  #wireActions() {
    const ui = this.#ui;
    ui.speak.addEventListener("click", () => this.speak());
    ui.stop.addEventListener("click", () => this.#stop("Stopped."));
    const giveWay = () => this.#current && this.#stop(this.#current.ended ? null : "Stopped.");
    document.addEventListener("play", giveWay, true); // to any clip on the page
    ui.text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      if (this.#mode === "ask" || (this.#mode !== "typing" && (event.ctrlKey || event.metaKey))) {
        event.preventDefault();
        ui.speak.click();
      }
    });
    // An error is about what the box held, so it goes with any change. Capturing runs this first.
    const box = ui.text.closest("section");
    const clear = () => this.#status.isCountingDown || this.#status.clearError();
    box.addEventListener("input", clear, true);
    ui.offerDownload.addEventListener("click", clear, true);
    ui.undoOpen.addEventListener("click", () => this.#status.isCountingDown || this.say(""));
  }

  #wireReplies() {
    const on = (type, handle) =>
      this.#connection.on(type, (message) => {
        if (this.#current && message.utterance === this.#count) handle(message, this.#current);
      });
    on("started", ({ serial, sample_rate }, current) => {
      this.serial = current.serial = serial;
      this.#player.prepare(sample_rate);
      if (!this.#status.error) this.say(current.hint);
    });
    on("answering", ({ serial }) => {
      this.answerSerial = serial;
    });
    on("written", ({ text }) => {
      this.#chat.addToAnswer(text);
      this.#strip.add(text);
    });
    on("answered", ({ reason }, current) => {
      current.isAnswerCut = reason === "length";
    });
    on("audio", ({ samples }) => this.#player.add(samples));
    on("progress", ({ received, committed }, current) => {
      Object.assign(current, { received, committed });
    });
    on("words", ({ words }, current) => current.words.push(...words));
    on("ended", ({ reason, warnings, subtitles }, current) => {
      current.ended = true;
      if (current.isAnswerCut) warnings.push("The answer reached its limit of tokens.");
      if (reason === "length") warnings.push("The voice ran on past its text, and was cut off.");
      if (!this.#status.error) this.say(warnings.join(" "));
      this.#offerClip({ subtitles, isWhole: !current.isTextCut });
    });
    on("error", ({ message, is_text_cut }, current) => {
      if (!is_text_cut) return this.#fail(message);
      current.isTextCut = true; // what the server already has is still spoken
      current.stopText?.();
      this.say(message, true);
    });
  }

  #wireConnection() {
    const [ui, connection] = [this.#ui, this.#connection];
    connection.on("error", ({ utterance, message }) => utterance ?? this.say(message, true));
    connection.on("lifted", ({ message }) => this.#status.error === message && this.say(""));
    connection.on("hello", ({ max_chars, language_model }) => {
      this.#maxChars = max_chars;
      this.#languageModel = language_model;
      this.serial = this.answerSerial = null;
      this.#status.clearError();
    });
    this.#hardware.onChange((problem) => {
      this.#stop();
      this.serial = this.answerSerial = null;
      this.say(problem, Boolean(problem));
    });
    connection.on("voices", () => {
      ui.speak.disabled = false;
      this.#speakTyped();
    });
    connection.on("closed", () => {
      ui.speak.disabled = true;
      if (this.#current && !this.#current.ended) this.#fail("The connection was lost.");
    });
  }

  /** Moves the read-along to where the player is, and tells the scheduler. */
  #follow() {
    const current = this.#current;
    const { positionS, bufferedS } = this.#player;
    if (!current.ended) {
      this.#player.reportPosition((played_s) =>
        this.#connection.send({ type: "played", utterance: this.#count, played_s }),
      );
    }
    while (current.words[0]?.end_s <= positionS) current.heard = current.words.shift().end_char;
    const word = current.words[0]?.start_s < positionS ? current.words[0] : null;
    if (current.ended && bufferedS === 0) {
      current.heard = current.received;
      this.#finish();
      this.#speakTyped();
    } else {
      this.#strip.show({ ...current, word });
    }
  }

  #finish() {
    const current = this.#current;
    if (!current) return;
    if (!current.ended) this.#connection.send({ type: "stop" });
    if (current.isAsked) this.#chat.endTurn();
    clearInterval(current.timer);
    current.stopText?.();
    this.#strip.show({ ...current, word: null });
    this.#player.reset();
    this.#ui.stop.disabled = true;
    this.#current = null;
  }

  /** With no `message`, the status stays as it is. */
  #stop(message = null) {
    this.#finish();
    this.#typing.dropWords();
    if (message !== null && !this.#status.isCountingDown) this.say(message);
  }

  #fail(message) {
    const { onError, isTextCut } = this.#current;
    onError?.(message);
    this.#offerClip({ isWhole: false }); // whatever was made before the fault
    this.#stop();
    if (!(isTextCut && this.#status.error)) this.say(message, true); // the first error is the cause
  }

  #offerClip(about) {
    const clip = this.#player.clip();
    if (clip) showClip(this.#ui.clip, clip, about);
    else if (this.#player.positionS) this.say("That was too long for the page to keep as a clip.");
  }
}
