// A blend's recipe, and a slider for each of its parts. The text decides what the sliders are.
import { make } from "./dom.js";

const PART = /^([^()+]+?)\s*(?:\(([^()]*)\))?$/;
const FIRST_WEIGHT = 5;

export class Blend {
  #recipe;
  #parts;
  #onChange;

  /** `onChange` is called when the visitor changes the recipe, in any way. */
  constructor({ recipe, parts }, onChange) {
    this.#recipe = recipe;
    this.#parts = parts;
    this.#onChange = onChange;
    recipe.addEventListener("input", () => this.write(recipe.value));
  }

  /** Shows a recipe that the visitor did not just give. */
  show(text) {
    if (this.#recipe.value !== text) this.#recipe.value = text;
    const pieces = this.#pieces;
    this.#parts.replaceChildren(...pieces.flatMap((piece, at) => this.#row(piece, at) ?? []));
  }

  write(text) {
    this.show(text);
    this.#onChange();
  }

  /** Adds to whatever is typed, at the mean weight. Adding a voice again adds its next speaker. */
  add(voice, speakers) {
    const pieces = this.#pieces;
    const parts = pieces.map(parse).filter(Boolean);
    const names = speakers.length ? speakers.map((_, number) => `${voice}:${number}`) : [voice];
    const name = names.find((each) => !parts.some((part) => part.name === each));
    if (!name) return;
    const mean = parts.reduce((sum, { weight }) => sum + weight, 0) / parts.length;
    this.write([...pieces, `${name}(${Number(mean.toPrecision(2)) || FIRST_WEIGHT})`].join("+"));
  }

  get #pieces() {
    const pieces = this.#recipe.value.split(/\+(?![^(]*\))/).map((piece) => piece.trim());
    return pieces.filter(Boolean);
  }

  #row(piece, at) {
    const part = parse(piece);
    if (!part) return null;
    const { name, weight } = part;
    const slider = make("input", { type: "range", ariaLabel: `Weight of ${name}` });
    const step = Number.isInteger(weight) ? 1 : 0.1;
    Object.assign(slider, { max: Math.max(10, Math.ceil(weight)), step, value: weight });
    slider.oninput = () => {
      this.#recipe.value = this.#pieces.with(at, `${name}(${slider.value})`).join("+");
      this.#onChange();
    };
    const drop = make("button", { type: "button", ariaLabel: `Drop ${name}` }, "×");
    drop.onclick = () => this.write(this.#pieces.toSpliced(at, 1).join("+"));
    return make("div", { className: "wb-part" }, make("span", {}, name), slider, drop);
  }
}

function parse(piece) {
  const [, name, weight = 1] = piece.match(PART) ?? [];
  return name && Number(weight) >= 0 && Number(weight) < 1e9 && { name, weight: Number(weight) };
}
