// Plays 16-bit chunks back to back through Web Audio, and keeps them for the finished clip.
import { Resampler } from "./resampler.js";
import { SoundButton } from "./sound-button.js";

const LEAD_S = 0.03; // between a chunk's arrival and its sound, when nothing is playing
const REPORT_MS = 250;
const MAX_CLIP_S = 30 * 60;

export class Player {
  #context = null;
  #sampleRate = null; // of the speech
  #resampler = null;
  #button = new SoundButton(() => this.prepare());
  #playing = new Map(); // source node -> where it lies on the context's clock and in the speech
  #chunks = [];
  #receivedS = 0;
  #endFrame = 0;
  #reportedMs = 0;

  /**
   * Call during a click, since browsers start audio only then, and again once the rate is known.
   * One context serves every rate: Safari would not start a second one so long after the click.
   */
  prepare(sampleRate = this.#sampleRate) {
    switchSession("auto", "playback");
    if (!this.#context) {
      this.#context = new AudioContext({ latencyHint: "interactive" });
      this.#context.onstatechange = () => this.#offerButton();
    }
    if (sampleRate !== this.#sampleRate) {
      this.#sampleRate = sampleRate;
      this.#resampler = new Resampler(sampleRate, this.#context.sampleRate);
    }
    this.#context.resume();
  }

  get isRunning() {
    return this.#context?.state === "running";
  }

  close() {
    this.reset();
    this.#context?.close();
    this.#context = this.#sampleRate = this.#resampler = null;
  }

  add(samples) {
    const context = this.#context;
    const rate = context.sampleRate;
    const converted = this.#resampler.convert(samples);
    if (this.#receivedS > MAX_CLIP_S) this.#chunks = [];
    else this.#chunks.push(samples);
    if (converted.length === 0) return;
    const buffer = context.createBuffer(1, converted.length, rate);
    buffer.copyToChannel(converted, 0);

    switchSession("auto", "playback"); // another player on the page may have ended
    if (this.#endFrame <= context.currentTime * rate) {
      this.#endFrame = Math.ceil((context.currentTime + LEAD_S) * rate);
    }
    const source = new AudioBufferSourceNode(context, { buffer });
    const startS = this.#endFrame / rate;
    source.connect(context.destination);
    source.onended = () => this.#playing.delete(source);
    source.start(startS);
    this.#playing.set(source, { startS, offsetS: this.#receivedS });
    this.#endFrame += buffer.length;
    this.#receivedS += buffer.duration;
    this.#offerButton();
  }

  #offerButton() {
    this.#button.update(!this.isRunning && this.bufferedS > 0);
  }

  /** How much of the speech has been heard. */
  get positionS() {
    const now = this.#context?.currentTime;
    for (const [source, { startS, offsetS }] of this.#playing) {
      if (now < startS + source.buffer.duration) return offsetS + Math.max(0, now - startS);
    }
    return this.#receivedS;
  }

  get bufferedS() {
    return this.#receivedS - this.positionS;
  }

  /** Gives `send` the position a few times a second, while there is sound left to play. */
  reportPosition(send) {
    if (this.bufferedS === 0 || performance.now() - this.#reportedMs < REPORT_MS) return;
    this.#reportedMs = performance.now();
    send(this.positionS);
  }

  /** Falls silent at once, and forgets the speech. */
  reset() {
    for (const source of this.#playing.keys()) source.stop();
    this.#playing.clear();
    this.#chunks = [];
    this.#receivedS = this.#endFrame = 0;
    this.#resampler?.reset();
    this.#offerButton();
    switchSession("playback", "auto");
  }

  /** Everything received, as a WAV file; null if that was nothing, or too much to keep. */
  clip() {
    if (this.#chunks.length === 0) return null;
    const rate = this.#sampleRate;
    const bytes = this.#chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
    const u32 = (...values) => new Uint32Array(values);
    const u16 = (...values) => new Uint16Array(values);
    const format = [u32(16), u16(1, 1), u32(rate, 2 * rate), u16(2, 16)]; // PCM, mono, 16 bits
    const header = ["RIFF", u32(36 + bytes), "WAVEfmt ", ...format, "data", u32(bytes)];
    return new Blob([...header, ...this.#chunks], { type: "audio/wav" });
  }
}

/** An iPhone's silent switch mutes all but a "playback" session, which in turn allows no microphone. */
function switchSession(from, to) {
  if (navigator.audioSession?.type === from) navigator.audioSession.type = to;
}
