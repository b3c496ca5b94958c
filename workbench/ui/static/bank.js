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
  #restorable = [];
  #weights = new Map();
  #request; // the save or the restore that awaits an answer

  constructor(ui, connection, speak) {
    this.#ui = ui;
    this.#connection = connection;
    this.#speak = speak;
    const say = (...news) => this.#say(...news);
    this.#clips = new ClipPicker(ui, connection, say, (isOffered) => {
      // A voice is made from the clip or from the recipe, whichever was given last.
      ui.recipe.required = !this.#clips.source;
      if (isOffered) this.#clearRecipe();
    });
    ui.model.addEventListener("change", () => this.#followModel());
    ui.blend.closest("#workbench").addEventListener("drop", ({ dataTransfer }) => {
      const isRefused = dataTransfer.files.length > 1 && ui.clone.checkVisibility();
      if (isRefused) this.#clips.refuse("Drop one clip at a time.");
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
      this.#send({ type: "save", model: ui.model.value, name, source, description });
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
    const say = (...args) => this.#request || this.#say(...args); // a save's status comes first
    say("");
    this.#speak(this.#ui.recipe.value, (message) => say(message, true));
  }

  /** Clears the form at once, so that one model's recipe is never saved for another. */
  #followModel() {
    const ui = this.#ui;
    if (ui.model.value === this.#model) return;
    [this.#model, this.#voices, this.#restorable] = [ui.model.value, [], []];
    this.#clips.reset();
    this.#clearRecipe();
    this.#showFailure("");
    if (!this.#request) this.#say("");
    ui.search.placeholder = `Filter the voices of ${this.#model}`;
    ui.clone.hidden = true;
    this.#list();
  }

  #take({ model, voices, saved, restored, restorable, takes_clips }) {
    const ui = this.#ui;
    this.#followModel();
    const isChosen = model === this.#model;
    if (restored) this.#finish(`Restored ${restored}.`);
    if (saved && isChosen) this.#finish(`Saved ${saved}. It is now the voice in the picker.`);
    else if (saved) this.#finish(`Saved ${saved}, for ${model}.`);
    if (!isChosen) return;
    ui.clone.hidden = !takes_clips;
    [this.#voices, this.#restorable] = [voices, restorable];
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
    const removed = this.#restorable
      .filter((name) => !this.#voices.some((voice) => voice.name === name))
      .map((name) => ({ name, language: "", kind: "removed", speakers: [] }));
    const shown = [...this.#voices, ...removed].filter((voice) => {
      const tongue = languageName(voice.language);
      const text = [voice.name, voice.description, voice.kind, tongue].join(" ").toLowerCase();
      return [tongue, ""].includes(language.value) && words.every((word) => text.includes(word));
    });
    voiceList.replaceChildren(...shown.map((voice) => this.#row(voice)));
  }

  #row({ name, language, kind, description, source, licence, problem, speakers }) {
    const button = (label, onclick, disabled = !!problem) =>
      make("button", { type: "button", ariaLabel: `${label} ${name}`, onclick, disabled }, label);
    const buttons = [];
    if (this.#restorable.includes(name)) {
      const restore = () => this.#send({ type: "restore", model: this.#model, name });
      const title = "Bring back the voice that had this name before";
      buttons.push(Object.assign(button("Restore", restore, false), { title }));
    }
    if (kind !== "removed") {
      buttons.push(
        button("Preview", () => this.#preview(name)),
        button("Add", () => this.#add(name, speakers)),
      );
    }
    const tongue = kind !== "removed" && languageName(language);
    const facts = [tongue, kind, speakers.length && `${speakers.length} speakers`];
    const about = problem || description || "";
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
      ...buttons,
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

  #clearRecipe() {
    this.#weights.clear();
    this.#ui.parts.replaceChildren();
    this.#ui.recipe.value = "";
  }

  #send(request) {
    if (this.#request) return;
    if (!this.#connection.isOpen) return this.#say("There is no connection.", true);
    this.#say(request.type === "save" ? "Baking…" : "Restoring…");
    this.#request = request;
    this.#ui.save.disabled = true;
    this.#connection.send(request);
  }

  #refused({ message, exists }) {
    const request = this.#request;
    this.#finish(
      exists ? `Not saved: there is already a voice named ${request.name}.` : message,
      true,
    );
    if (exists && confirm(`Replace the voice ${request.name}? Restore brings it back.`)) {
      this.#send({ ...request, overwrite: true });
    }
  }

  #finish(...news) {
    this.#request = null;
    this.#ui.save.disabled = false;
    this.#say(...news);
  }

  #say(message, isError = false) {
    this.#ui.saveStatus.textContent = message;
    this.#ui.saveStatus.classList.toggle("error", isError);
  }
}
