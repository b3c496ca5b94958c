// Controls for the options that the chosen model's family declares for itself.
import { make } from "./dom.js";
import { keep } from "./stored.js";

const INPUTS = {
  bool: { type: "checkbox" },
  int: { type: "number", step: 1 },
  float: { type: "number", step: "any" },
  str: { type: "text" },
};

export class FamilyOptions {
  #root;
  #declared = "";

  constructor(root) {
    this.#root = root;
  }

  /** An option keeps its value across a reload, and while another model is chosen. */
  show(options) {
    if (JSON.stringify(options) === this.#declared) return;
    this.#declared = JSON.stringify(options);
    this.#root.replaceChildren(...options.map(control));
    this.#root.hidden = options.length === 0;
  }

  /** Only those that the user has changed, by name. */
  get values() {
    const changed = [...this.#root.querySelectorAll("input")].filter((input) =>
      input.type === "checkbox" ? input.checked !== input.defaultChecked : input.value !== "",
    );
    return Object.fromEntries(changed.map((input) => [input.name, read(input)]));
  }
}

function control({ name, type, label, description, default: initial }) {
  const input = make("input", { ...INPUTS[type], name });
  if (type === "bool") input.defaultChecked = initial;
  else input.placeholder = initial;
  keep(`option.${name}.${type}.${initial}`, input);
  const parts = type === "bool" ? [input, label] : [label, input];
  return make("label", { title: description }, ...parts);
}

function read(input) {
  if (input.type === "checkbox") return input.checked;
  return input.type === "number" ? input.valueAsNumber : input.value.toWellFormed();
}
