// Changes a stream's sample rate a chunk at a time. Web Audio would resample each chunk alone, and
// every join would click.
const ZERO_CROSSINGS = 16; // of the windowed sinc, on each side. The sound is this many samples late.
const PASSBAND = 0.94; // of the lower rate's Nyquist frequency

export class Resampler {
  #up;
  #down;
  #taps;
  #filters; // `#taps` weights for each of the `#up` places between two input samples
  #history;
  #place = 0; // of the next output sample, in input samples times `#up`

  constructor(fromRate, toRate) {
    const common = gcd(fromRate, toRate);
    this.#up = toRate / common;
    this.#down = fromRate / common;
    const cutoff = fromRate === toRate ? 1 : PASSBAND * Math.min(1, toRate / fromRate);
    const half = Math.ceil(ZERO_CROSSINGS / cutoff);
    this.#taps = 2 * half;
    this.#filters = new Float32Array(this.#up * this.#taps).map((_, i) => {
      const distance = (i % this.#taps) - half + 1 - Math.floor(i / this.#taps) / this.#up;
      return cutoff * sinc(cutoff * distance) * blackman(distance / half);
    });
    this.reset();
  }

  reset() {
    this.#history = new Float32Array(this.#taps - 1);
    this.#place = 0;
  }

  /** Takes 16-bit samples, and gives samples from -1 to 1. */
  convert(samples) {
    const [up, down, taps, filters] = [this.#up, this.#down, this.#taps, this.#filters];
    const input = new Float32Array(taps - 1 + samples.length);
    input.set(this.#history);
    input.set(samples, taps - 1);
    const output = new Float32Array(Math.ceil((samples.length * up - this.#place) / down));
    let place = this.#place;
    for (let i = 0; i < output.length; i++, place += down) {
      const first = Math.floor(place / up);
      const filter = (place - first * up) * taps;
      let sum = 0;
      for (let tap = 0; tap < taps; tap++) sum += input[first + tap] * filters[filter + tap];
      output[i] = sum / 32768;
    }
    this.#place = place - samples.length * up;
    this.#history = input.slice(samples.length);
    return output;
  }
}

function gcd(a, b) {
  return b ? gcd(b, a % b) : a;
}

function sinc(x) {
  return x ? Math.sin(Math.PI * x) / (Math.PI * x) : 1;
}

function blackman(x) {
  return 0.42 + 0.5 * Math.cos(Math.PI * x) + 0.08 * Math.cos(2 * Math.PI * x);
}
