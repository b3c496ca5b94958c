// Plays what `view.play` sends, and follows the word that is being heard.
import { Player } from "./player.js";

const REDRAW_MS = 50;

export class Listener {
  #player = new Player();
  #onChange;
  #onStop;
  #timer = null;
  #deferred = [];

  /** The latest speech: its text in `pieces`, and the offsets that a token strip shows. */
  utterance = null;

  constructor(onChange, onStop) {
    this.#onChange = onChange;
    this.#onStop = onStop;
  }

  get serial() {
    return this.utterance?.serial;
  }

  /** The serial number of the request that is being listened to, if any. */
  get hearing() {
    return this.#timer === null ? null : this.serial;
  }

  get bufferedS() {
    return this.#player.bufferedS;
  }

  reportPosition(send) {
    this.#player.reportPosition(send);
  }

  /** Call during a click that will lead to speech, since browsers start audio only then. */
  prepare() {
    this.#player.prepare();
  }

  /** A kernel that is running a cell may not read this until the cell has ended. */
  stop() {
    this.utterance.note = `${this.utterance.note} Stopped. If its cell is still running, interrupt it.`;
    this.#onStop(
      this.#deferred.findLast(([{ type }]) => type === "started")?.[0].serial ?? this.serial,
    );
    this.#silence();
  }

  close() {
    this.#silence();
    this.#player.close();
  }

  receive(message, buffer) {
    const { type } = message;
    // The kernel's clock runs a little ahead of the sound, so a speech waits for the previous one.
    const isTailing = this.hearing && this.utterance.ended && this.#player.isRunning;
    if (type === "stopped") this.#silence();
    else if (isTailing) this.#deferred.push([message, buffer]);
    else if (type === "started") this.#start(message);
    else if (this.hearing === message.serial) this.#take(message, buffer);
  }

  #start({ serial, sample_rate, note }) {
    this.#finish();
    this.#player.prepare(sample_rate);
    const offsets = { received: 0, committed: 0, heard: 0, word: null };
    this.utterance = { serial, note, pieces: [], words: [], ...offsets };
    this.#timer = setInterval(() => this.#follow(), REDRAW_MS);
  }

  #take({ type, text, received, committed, words, note }, buffer) {
    const utterance = this.utterance;
    if (type === "text") {
      utterance.pieces.push(text);
      Object.assign(utterance, { received, committed });
    } else if (type === "audio") {
      // A copy, since the bytes may lie at an odd offset in their message.
      const { byteOffset, byteLength } = buffer;
      this.#player.add(new Int16Array(buffer.buffer.slice(byteOffset, byteOffset + byteLength)));
      utterance.words.push(...words);
    } else {
      Object.assign(utterance, { ended: true, note });
    }
  }

  #follow() {
    const utterance = this.utterance;
    const { words } = utterance;
    const { positionS, bufferedS } = this.#player;
    while (words[0]?.end_s <= positionS) utterance.heard = words.shift().end_char;
    utterance.word = words[0]?.start_s < positionS ? words[0] : null;
    if (utterance.ended && bufferedS === 0) {
      utterance.heard = utterance.committed;
      this.#finish();
      for (const each of this.#deferred.splice(0)) this.receive(...each);
    }
    this.#onChange();
  }

  #silence() {
    this.#deferred = [];
    this.#finish();
    this.#onChange();
  }

  #finish() {
    clearInterval(this.#timer);
    this.#timer = null;
    this.#player.reset();
    if (this.utterance) this.utterance.word = null;
  }
}
