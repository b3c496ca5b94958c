// The stretch of time that the graphs show, and the buttons that pause, scroll and zoom it.
import { KEPT_S, WINDOW_S } from "./lanes.js";

const SPANS_S = [3, 6, WINDOW_S, 30, 60, 120, KEPT_S];
const TICKS_S = [0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300];
const button = (name, label, keys, text) =>
  `<button type="button" name="${name}" aria-label="${label}" title="${label} (${keys})">${text}</button>`;

export class Viewport {
  #root;
  #words;
  #onChange;
  #spanS = WINDOW_S;
  #paused = null; // `atS` is when it was paused, and `endS` where it has been scrolled to
  #oldestS = 0;
  #nowS = null;

  constructor(root, words, onChange) {
    this.#root = root;
    this.#words = words;
    this.#onChange = onChange;
    root.innerHTML = `
      <button type="button" name="pause" title="Hold the graphs still, or let them go on (Space)"></button>
      ${button("back", "Scroll back", "←, drag, or Shift and the wheel", "‹")}
      ${button("forward", "Scroll forward", "→", "›")}
      ${button("out", "Zoom out", "−, or Ctrl and the wheel", "−")}
      <span data-span></span>
      ${button("in", "Zoom in", "+", "+")}
      <span data-behind></span>`;
    const actions = {
      pause: () => this.toggle(),
      back: () => this.scroll(-0.5),
      forward: () => this.scroll(0.5),
      out: () => this.zoom(1),
      in: () => this.zoom(-1),
    };
    root.addEventListener("click", ({ target }) => actions[target.name]?.());
    this.#show();
  }

  get isPaused() {
    return this.#paused !== null;
  }

  /** The graphs show `fromS` to `toS`. Their axes count from `zeroS`, which is named `zero`. */
  get range() {
    const toS = this.#paused?.endS ?? this.#nowS;
    const [zeroS, zero] = this.#paused ? [this.#paused.atS, "paused"] : [toS, "now"];
    return { fromS: toS - this.#spanS, toS, spanS: this.#spanS, nowS: this.#nowS, zeroS, zero };
  }

  /** Tells it what there is to show. */
  advance(firstS, nowS) {
    this.#oldestS = Math.max(firstS, nowS - KEPT_S);
    this.#nowS = nowS;
    this.#show();
  }

  /** Whether something must stay in memory: it is recent, or in a paused picture. */
  keeps(startS, endS) {
    const { fromS, toS, spanS } = this.range;
    return endS >= this.#nowS - KEPT_S || (endS >= fromS - 1 && startS <= toS + spanS);
  }

  toggle() {
    if (this.#paused) this.follow();
    else this.#moveTo(this.#nowS);
  }

  follow() {
    this.#paused = null;
    this.#changed();
  }

  /** By a share of the width. A negative one goes back, and pauses. */
  scroll(share) {
    if (this.#paused || share < 0) this.#moveTo(this.range.toS + share * this.#spanS);
  }

  /** Out by so many levels. While paused, the moment at `share` of the width stays in place. */
  zoom(levels, share = 0.5) {
    const beforeS = this.#spanS;
    this.#spanS = SPANS_S[SPANS_S.indexOf(beforeS) + levels] ?? beforeS;
    if (this.#paused) this.#moveTo(this.#paused.endS + (1 - share) * (this.#spanS - beforeS));
    else this.#changed();
  }

  #moveTo(wantedS) {
    if (this.#nowS === null) return;
    const endS = Math.min(this.#nowS, Math.max(wantedS, this.#oldestS + this.#spanS));
    this.#paused = { atS: this.#paused?.atS ?? this.#nowS, endS };
    this.#changed();
  }

  #changed() {
    this.#show();
    this.#onChange();
  }

  #show() {
    const find = (selector) => this.#root.querySelector(selector);
    const write = (element, text) => {
      if (element.textContent !== text) element.textContent = text;
    };
    const { fromS, toS, spanS, nowS } = this.range;
    this.#root.classList.toggle("is-paused", this.isPaused);
    write(find("[name=pause]"), this.#paused ? this.#words.follow : this.#words.pause);
    write(find("[data-span]"), lengthOfTime(spanS));
    const behind = `Paused, ${lengthOfTime(Math.round(nowS - toS))} behind`;
    write(find("[data-behind]"), this.#paused ? behind : "");
    // A button that is `disabled` would lose the keyboard's focus.
    const atLimit = {
      back: fromS <= this.#oldestS + 0.001,
      forward: toS >= nowS,
      out: spanS === SPANS_S.at(-1),
      in: spanS === SPANS_S[0],
    };
    for (const [name, is] of Object.entries(atLimit)) find(`[name=${name}]`).ariaDisabled = is;
  }
}

/** A Plotly axis for the range, with at most `most` labels. */
export function timeAxis({ fromS, toS, spanS, zeroS, zero }, most, futureS = 0) {
  const everyS = TICKS_S.find((s) => spanS / s < most) ?? spanS;
  // Rounded, so that the axis of a view that follows the present is the same in every frame.
  const [from, to] = [fromS, toS].map((s) => Math.round(1000 * (s - zeroS)) / 1000);
  const tickvals = [];
  for (let n = Math.ceil(from / everyS); n * everyS <= to; n++) tickvals.push(n * everyS);
  const label = (s) => `${s < 0 ? "-" : "+"}${lengthOfTime(Math.abs(s))}`;
  const ticktext = tickvals.map((s) => (s ? label(s) : zero));
  return { range: [from, to + futureS], tickvals, ticktext, tickangle: 0 };
}

export function lengthOfTime(seconds) {
  return seconds >= 60 && seconds % 60 === 0 ? `${seconds / 60} min` : `${seconds} s`;
}
