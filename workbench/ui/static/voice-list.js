// The list in the Voices tab: the chosen model's voices, and what a filter finds in the others.
import { make } from "./dom.js";
import { keep } from "./stored.js";
import { languageName, matcher } from "./voice-filter.js";

const MOST_OF_OTHERS = 50;
const NONE = { voices: [], restorable: [], editable: [] };

export class VoiceList {
  #ui;
  #actions;
  #listed = NONE; // the server's latest list for the chosen model
  #models = [];
  #editor = null; // the row that is being edited. It outlives new lists

  /** `actions` has `use`, `preview`, `add`, and `change`, which takes a message for the server. */
  constructor(ui, actions) {
    this.#ui = ui;
    this.#actions = actions;
    keep("voices.filter", ui.search);
    for (const filter of [ui.search, ui.language]) {
      filter.addEventListener("input", () => this.#draw());
    }
  }

  /** With no list, it is empty until the next one comes. */
  show(listed = NONE) {
    if (JSON.stringify(listed) === JSON.stringify(this.#listed)) return;
    this.#listed = listed;
    if (!listed.editable.includes(this.#editor?.name)) this.#editor = null;
    this.#draw();
  }

  showOthers(models) {
    this.#models = models;
    if (this.#ui.search.value.trim()) this.#draw();
  }

  endEditing(name) {
    if (this.#editor?.name !== name) return;
    this.#editor = null;
    this.#draw();
    const buttons = [...this.#ui.voiceList.querySelectorAll("button")];
    buttons.find(({ ariaLabel }) => ariaLabel === `Edit ${name}`)?.focus();
  }

  #draw() {
    const { search, language, voiceList } = this.#ui;
    const { model, voices, restorable } = this.#listed;
    if (model) this.#offerLanguages();
    const matches = matcher(search.value);
    const isShown = (voice, its) =>
      matches(voice, its) && [languageName(voice.language), ""].includes(language.value);
    const removed = restorable
      .filter((name) => !voices.some((voice) => voice.name === name))
      .map((name) => ({ name, language: "", kind: "removed" }));
    const rows = [...voices, ...removed]
      .filter((voice) => isShown(voice, model) || voice.name === this.#editor?.name)
      .map((voice) => (voice.name === this.#editor?.name ? this.#editor.row : this.#row(voice)));
    const others = this.#models
      .filter(({ name }) => model && name !== model && search.value.trim())
      .flatMap(({ name, voices }) => voices.map((voice) => [voice, name]))
      .filter(([voice, its]) => isShown(voice, its));
    if (others.length) {
      const part = others.length > MOST_OF_OTHERS ? `: ${MOST_OF_OTHERS} of ${others.length}` : "";
      rows.push(make("li", { className: "wb-others" }, make("h2", {}, `In other models${part}`)));
      rows.push(...others.slice(0, MOST_OF_OTHERS).map((each) => this.#otherRow(...each)));
    }
    const focused = document.activeElement;
    voiceList.replaceChildren(...rows);
    if (this.#editor?.row.contains(focused)) focused.focus();
  }

  #offerLanguages() {
    const { language } = this.#ui;
    const chosen = language.value;
    const names = [...new Set(this.#listed.voices.map((voice) => languageName(voice.language)))];
    const options = names.sort().map((name) => new Option(name));
    language.replaceChildren(new Option("All languages", ""), ...options);
    language.value = names.includes(chosen) ? chosen : "";
  }

  #row(voice) {
    const { name, kind, problem, speakers } = voice;
    const { model, restorable, editable, blends } = this.#listed;
    const { use, preview, add, change } = this.#actions;
    const buttons = [];
    const offer = (label, onclick, more) => buttons.push(button(label, name, onclick, more));
    if (restorable.includes(name)) {
      const title = "Bring back the voice that had this name before";
      offer("Restore", () => change({ type: "restore", name }), { title });
    }
    if (kind === "removed") {
      const warning = `Delete ${name} and its earlier versions? This cannot be undone.`;
      offer("Delete", () => confirm(warning) && change({ type: "remove", name, forever: true }));
      return row(name, "", [kind], buttons);
    }
    const usable = { disabled: Boolean(problem) };
    if (editable.includes(name)) {
      offer("Edit", () => this.#edit(voice), usable);
      offer("Remove", () => change({ type: "remove", name }));
    }
    offer("Use", () => use(model, name), usable);
    offer("Preview", () => preview(name), usable);
    if (blends) offer("Add", () => add(name, speakers), { ...usable, title: "Add to the recipe" });
    const count = speakers.length && `${speakers.length} speakers`;
    const facts = [languageName(voice.language), kind, count, voice.source, voice.licence];
    const about = problem ? make("span", { className: "error" }, problem) : voice.description;
    return row(name, about, facts, buttons);
  }

  #otherRow({ name, language, kind, description }, model) {
    const use = button("Use", `${name} of ${model}`, () => this.#actions.use(model, name));
    return row(name, description, [model, languageName(language), kind], [use]);
  }

  #edit({ name, description, source }) {
    const field = (value, more) => make("input", { type: "text", value, ...more });
    const inputs = {
      new_name: field(name, { maxLength: 60, required: true }),
      description: field(description, { maxLength: 1000 }),
      source: field(source, { spellcheck: false, required: Boolean(source) }),
    };
    const before = Object.entries(inputs).map(([key, input]) => [key, input, input.value]);
    const form = make(
      "form",
      { ariaLabel: `Edit ${name}` },
      make("label", {}, "New name", inputs.new_name),
      make("label", {}, "New description", inputs.description),
      make("label", { hidden: !this.#listed.blends }, "Made from", inputs.source),
      make("button", { className: "wb-primary" }, "Apply"),
      make("button", { type: "button", onclick: () => this.endEditing(name) }, "Cancel"),
    );
    form.onkeydown = ({ key }) => key === "Escape" && this.endEditing(name);
    form.onsubmit = (event) => {
      event.preventDefault();
      const changed = before
        .filter(([, input, value]) => input.value !== value)
        .map(([key, input]) => [key, input.value.toWellFormed()]);
      this.#actions.change({ type: "edit", name, ...Object.fromEntries(changed) });
    };
    this.#editor = { name, row: make("li", {}, form) };
    this.#draw();
    inputs.new_name.focus();
  }
}

function button(label, whose, onclick, more) {
  return make(
    "button",
    { type: "button", ariaLabel: `${label} ${whose}`, onclick, ...more },
    label,
  );
}

function row(name, about, facts, buttons) {
  const details = make("small", {}, facts.filter(Boolean).join(" · "));
  return make(
    "li",
    {},
    make("b", {}, name),
    make("div", {}, make("span", {}, about), details),
    make("span", { className: "wb-voice-buttons" }, ...buttons),
  );
}
