// The Voices tab: the chosen model's voices, and a blend or a clone that can be saved.
import { ClipPicker } from "./clone.js";
import { make } from "./dom.js";
import { languageName } from "./picker.js";

export class BankTab {
  #ui;
  #connection;
  #speak;
  #clips;
  #model;
  #voices = [];
  #weights = new Map();
  #request; // the save that awaits an answer

  constructor(ui, connection, speak) {
    this.#ui = ui;
    this.#connection = connection;
    this.#speak = speak;
    const say = (...news) => this.#finish(...news);
    this.#clips = new ClipPicker(ui, connection, say, () => {
      // A voice is made from the clip or from the recipe, whichever was given last.
      ui.recipe.required = !this.#clips.source;
      if (ui.recipe.required) return;
      this.#weights.clear();
      ui.parts.replaceChildren();
      ui.recipe.value = "";
    });
    connection.on("voices", (message) => this.#take(message));
    connection.on("not saved", (message) => this.#refused(message));
    connection.on("closed", () => this.#request && this.#finish("The connection was lost.", true));
    for (const filter of [ui.search, ui.language]) {
      filter.addEventListener("input", () => this.#list());
    }
    ui.recipe.addEventListener("input", () => this.#clearParts());
    ui.hearBlend.addEventListener("click", () => {
      if (ui.recipe.reportValidity() && ui.recipe.value) this.#previewRecipe();
    });
    ui.draw.addEventListener("click", () => {
      this.#clearParts();
      ui.recipe.value = `seed:${Math.floor(Math.random() * 1e6)}`;
      this.#previewRecipe();
    });
    ui.blend.addEventListener("submit", (event) => {
      event.preventDefault();
      const [name, recipe, description] = [ui.newName, ui.recipe, ui.newDescription].map((input) =>
        input.value.toWellFormed(),
      );
      const source = this.#clips.source ?? recipe;
      this.#save({ type: "save", model: this.#model, name, source, description });
    });
  }

  /** A dropped file is a clip while the cloning controls are in view. */
  takeClip(file) {
    const isInView = this.#ui.clone.checkVisibility();
    if (isInView) this.#clips.take(file);
    return isInView;
  }

  #preview(voice) {
    this.#showFailure("");
    this.#speak(voice, (message) => this.#showFailure(message));
  }

  #showFailure(message) {
    const status = this.#ui.previewStatus;
    Object.assign(status, { textContent: message, hidden: !message });
    status.classList.toggle("error", Boolean(message));
  }

  #previewRecipe() {
    const say = (...news) => this.#request || this.#finish(...news); // a save has the last word
    say("");
    this.#speak(this.#ui.recipe.value, (message) => say(message, true));
  }

  #take({ model, voices, saved, takes_clips }) {
    const ui = this.#ui;
    if (saved) this.#finish(`Saved ${saved}. It is now the voice in the picker.`);
    if (model !== ui.model.value) return;
    if (model !== this.#model) {
      this.#clearParts();
      ui.recipe.value = "";
      this.#showFailure("");
      if (!saved && !this.#request) this.#finish("");
    }
    ui.search.placeholder = `Filter the voices of ${model}`;
    ui.clone.hidden = !takes_clips;
    [this.#model, this.#voices] = [model, voices];
    const chosen = ui.language.value;
    const names = [...new Set(voices.map(({ language }) => languageName(language)))].sort();
    ui.language.replaceChildren(
      new Option("All languages", ""),
      ...names.map((n) => new Option(n)),
    );
    ui.language.value = names.includes(chosen) ? chosen : "";
    this.#list();
  }

  #list() {
    const { search, language, voiceList } = this.#ui;
    const words = search.value.toLowerCase().split(/\s+/);
    const shown = this.#voices.filter((voice) => {
      const tongue = languageName(voice.language);
      const text = [voice.name, voice.description, voice.kind, tongue].join(" ").toLowerCase();
      return [tongue, ""].includes(language.value) && words.every((word) => text.includes(word));
    });
    voiceList.replaceChildren(...shown.map((voice) => this.#row(voice)));
  }

  #row({ name, language, kind, description, source, licence, problem, speakers }) {
    const button = (label, onclick) =>
      make(
        "button",
        { type: "button", ariaLabel: `${label} ${name}`, onclick, disabled: !!problem },
        label,
      );
    const facts = [languageName(language), kind, speakers.length && `${speakers.length} speakers`];
    const about = problem || description;
    return make(
      "li",
      {},
      make("b", {}, name),
      make(
        "div",
        {},
        make("span", { className: problem ? "error" : "" }, about),
        make("small", {}, [...facts, source, licence].filter(Boolean).join(" · ")),
      ),
      button("Preview", () => this.#preview(name)),
      button("Add", () => this.#add(name, speakers)),
    );
  }

  /** Adding a voice with several speakers again adds its next speaker. */
  #add(voice, speakers) {
    const names = speakers.length ? speakers.map((_, number) => `${voice}:${number}`) : [voice];
    const name = names.find((each) => !this.#weights.has(each));
    if (!name) return;
    const slider = make("input", {
      type: "range",
      max: 10,
      value: 5,
      ariaLabel: `Weight of ${name}`,
    });
    const drop = make("button", { type: "button", ariaLabel: `Drop ${name}` }, "×");
    const row = make("div", { className: "wb-part" }, make("span", {}, name), slider, drop);
    slider.oninput = () => this.#writeRecipe();
    drop.onclick = () => {
      row.remove();
      this.#weights.delete(name);
      this.#writeRecipe();
    };
    this.#weights.set(name, slider);
    this.#ui.parts.append(row);
    this.#writeRecipe();
  }

  #writeRecipe() {
    this.#clips.clear();
    const parts = [...this.#weights].map(([name, slider]) => `${name}(${slider.value})`);
    this.#ui.recipe.value = parts.join("+");
  }

  #clearParts() {
    this.#clips.clear();
    this.#weights.clear();
    this.#ui.parts.replaceChildren();
  }

  #save(request) {
    if (!this.#connection.isOpen) return this.#finish("There is no connection.", true);
    this.#finish("Baking…");
    this.#request = request;
    this.#ui.save.disabled = true;
    this.#connection.send(request);
  }

  #refused({ message, exists }) {
    const request = this.#request;
    if (!exists) this.#finish(message, true);
    else if (confirm(`Replace the voice ${request.name}?`))
      this.#save({ ...request, overwrite: true });
    else this.#finish(`Not saved: there is already a voice named ${request.name}.`, true);
  }

  #finish(message, isError = false) {
    this.#request = null;
    this.#ui.save.disabled = false;
    this.#ui.saveStatus.textContent = message;
    this.#ui.saveStatus.classList.toggle("error", isError);
  }
}
