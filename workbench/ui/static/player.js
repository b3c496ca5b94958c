// Plays 16-bit chunks back to back through Web Audio, and keeps them for the finished clip.
const LEAD_S = 0.03; // between a chunk's arrival and its sound, when nothing is playing
const MAX_CLIP_S = 30 * 60;

export class Player {
  #context = null;
  #playing = new Map(); // source node -> where it lies on the context's clock and in the speech
  #chunks = [];
  #receivedS = 0;
  #endFrame = 0;

  /** Call during a click: browsers start audio only then, and starting takes a while. */
  prepare(sampleRate = this.#context?.sampleRate ?? 22050) {
    // At any other rate each chunk would be resampled alone, and every join would click.
    if (this.#context?.sampleRate !== sampleRate) {
      this.#context?.close();
      this.#context = new AudioContext({ sampleRate, latencyHint: "interactive" });
    }
    this.#context.resume();
  }

  get isRunning() {
    return this.#context?.state === "running";
  }

  close() {
    this.#context?.close();
    this.#context = null;
  }

  add(samples) {
    const context = this.#context;
    const rate = context.sampleRate;
    const buffer = context.createBuffer(1, samples.length, rate);
    const channel = buffer.getChannelData(0);
    for (let i = 0; i < samples.length; i++) channel[i] = samples[i] / 32768;

    if (this.#endFrame <= context.currentTime * rate) {
      this.#endFrame = Math.ceil((context.currentTime + LEAD_S) * rate);
    }
    const source = new AudioBufferSourceNode(context, { buffer });
    const startS = this.#endFrame / rate;
    source.connect(context.destination);
    source.onended = () => this.#playing.delete(source);
    source.start(startS);
    this.#playing.set(source, { startS, offsetS: this.#receivedS });
    this.#endFrame += samples.length;
    this.#receivedS += buffer.duration;
    if (this.#receivedS > MAX_CLIP_S) this.#chunks = [];
    else this.#chunks.push(samples);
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

  /** Falls silent at once, and forgets the speech. */
  reset() {
    for (const source of this.#playing.keys()) source.stop();
    this.#playing.clear();
    this.#chunks = [];
    this.#receivedS = this.#endFrame = 0;
  }

  /** Everything received, as a WAV file; null if that was nothing, or too much to keep. */
  clip() {
    if (this.#chunks.length === 0) return null;
    const rate = this.#context.sampleRate;
    const bytes = this.#chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
    const u32 = (...values) => new Uint32Array(values);
    const u16 = (...values) => new Uint16Array(values);
    const format = [u32(16), u16(1, 1), u32(rate, 2 * rate), u16(2, 16)]; // PCM, mono, 16 bits
    const header = ["RIFF", u32(36 + bytes), "WAVEfmt ", ...format, "data", u32(bytes)];
    return new Blob([...header, ...this.#chunks], { type: "audio/wav" });
  }
}
