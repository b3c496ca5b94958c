// The Voices tab: the list of voices, and a blend or a clone that can be heard and saved.
import { Blend } from "./blend.js";
import { ClipPicker } from "./clone.js";
import { make } from "./dom.js";
import { chooseVoice } from "./picker.js";
import { Status } from "./status.js";
import { keep, recall, remember } from "./stored.js";
import { VoiceList } from "./voice-list.js";

const DOING = { save: "Baking…", edit: "Saving…", remove: "Removing…", restore: "Restoring…" };

/** The form and the list both scroll, so an error could appear out of sight. */
class StatusInView extends Status {
  #element;

  constructor(element) {
    super(element);
    this.#element = element;
  }

  say(message, isError) {
    super.say(message, isError);
    if (isError) this.#element.scrollIntoView({ block: "nearest" });
  }
}

export class BankTab {
  #ui;
  #connection;
  #speak;
  #clips;
  #blend;
  #list;
  #formStatus;
  #listStatus;
  #model;
  #takesClips = true;
  #cloners = null; // the names of the models that clone, once they are known
  #request; // the change that awaits an answer

  constructor(ui, connection, speak) {
    this.#ui = ui;
    this.#connection = connection;
    this.#speak = speak;
    this.#formStatus = new StatusInView(ui.saveStatus);
    this.#listStatus = new StatusInView(ui.listStatus);
    // A voice is made from the clip or from the recipe, whichever was given last.
    const say = (...news) => this.#formStatus.say(...news);
    this.#clips = new ClipPicker(ui, connection, say, (isOffered) => {
      ui.recipe.required = !this.#clips.source;
      if (!isOffered) return;
      this.#blend.show("");
      this.#keepRecipe();
    });
    this.#blend = new Blend(ui, () => {
      this.#clips.clear();
      this.#keepRecipe();
      this.#formStatus.clearError();
    });
    this.#list = new VoiceList(ui, {
      use: (model, name) => this.#use(model, name),
      preview: (name) => this.#preview(name, this.#listStatus),
      add: (name, speakers) => this.#blend.add(name, speakers),
      change: (request) => this.#send({ model: this.#model, ...request }),
    });
    this.#wireForm();
    this.#wireConnection();
    ui.model.addEventListener("change", () => this.#followModel());
    ui.hardware.addEventListener("change", () => this.#clearErrors());
    ui.listStatus.parentElement.addEventListener("input", () => this.#listStatus.clearError());
  }

  /** A dropped file is a clip while the cloning controls are in view. */
  takeClip(file) {
    const isInView = this.#ui.clone.checkVisibility();
    if (isInView) this.#clips.take(file);
    return isInView;
  }

  #wireForm() {
    const ui = this.#ui;
    keep("voices.name", ui.newName);
    keep("voices.description", ui.newDescription);
    for (const field of [ui.newName, ui.newDescription, ui.transcript]) {
      field.addEventListener("input", () => this.#formStatus.clearError());
    }
    ui.blend.closest("#workbench").addEventListener("drop", ({ dataTransfer }) => {
      const isRefused = dataTransfer.files.length > 1 && ui.clone.checkVisibility();
      if (isRefused) this.#clips.refuse("Drop one clip at a time.");
    });
    ui.hearClone.addEventListener("click", () =>
      this.#preview(this.#clips.source, this.#formStatus),
    );
    ui.hearBlend.addEventListener("click", () => {
      const { recipe } = ui;
      if (recipe.reportValidity() && recipe.value) this.#preview(recipe.value, this.#formStatus);
    });
    ui.draw.addEventListener("click", () => {
      this.#blend.write(`seed:${Math.floor(Math.random() * 1e6)}`);
      this.#preview(ui.recipe.value, this.#formStatus);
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

  #wireConnection() {
    const [ui, connection] = [this.#ui, this.#connection];
    connection.on("voices", (message) => this.#take(message));
    connection.on("not saved", (message) => this.#refused(message));
    connection.on("closed", () => this.#request && this.#finish("The connection was lost.", true));
    connection.on("hello", () => this.#clearErrors());
    connection.on("all voices", ({ models }) => {
      this.#list.showOthers(models);
      this.#cloners = models.filter((each) => each.takes_clips).map(({ name }) => name);
      this.#showCloners();
    });
    // Listing every model takes the server a moment, so it is asked only as the tab comes into view.
    let [isAsked, isWaiting] = [false, false];
    const askForAll = () => {
      const isInView = ui.blend.checkVisibility() && connection.isOpen;
      if (isInView && !isAsked && !isWaiting) {
        isWaiting = true;
        connection.send({ type: "all voices" });
      }
      isAsked = isInView;
    };
    for (const type of ["all voices", "error", "closed"]) {
      connection.on(type, () => {
        isWaiting = false;
      });
    }
    for (const type of ["voices", "closed"]) connection.on(type, askForAll);
    ui.model.addEventListener("change", () => {
      isAsked = false; // a voice may have been saved for the model that is left
    });
  }

  #use(model, name) {
    chooseVoice(this.#ui, model, name);
    this.#listStatus.say(`${name} is now the voice in the picker.`);
  }

  #preview(voice, status) {
    const isFree = () => !this.#request || this.#statusOf(this.#request) !== status;
    if (isFree()) status.say("");
    this.#speak(voice, (message) => isFree() && status.say(message, true));
  }

  #keepRecipe() {
    remember(`voices.recipe.${this.#model}`, this.#ui.recipe.value || undefined);
  }

  /** Each model has its own recipe, so that one model's is never saved for another. */
  #followModel() {
    const ui = this.#ui;
    if (ui.model.value === this.#model) return;
    this.#model = ui.model.value;
    this.#clips.reset();
    this.#blend.show(recall(`voices.recipe.${this.#model}`) ?? "");
    if (!this.#request) for (const status of [this.#formStatus, this.#listStatus]) status.say("");
    ui.clone.hidden = ui.cloners.hidden = this.#takesClips = true;
    this.#list.show();
  }

  #take(message) {
    const { model, voices, restorable, editable, blends, takes_clips } = message;
    this.#followModel();
    if (model === this.#model) {
      this.#takesClips = takes_clips;
      this.#ui.clone.hidden = !takes_clips;
      this.#showCloners();
      this.#list.show({ model, voices, restorable, editable, blends });
    }
    this.#report(message);
  }

  #report({ model, saved, edited, was, removed, restored, deleted }) {
    if (saved && model !== this.#model) this.#finish(`Saved ${saved}, for ${model}.`);
    else if (saved) this.#finish(`Saved ${saved}. It is now the voice in the picker.`);
    if (restored) this.#finish(`Restored ${restored}.`);
    if (deleted) this.#finish(`Deleted ${deleted}.`);
    if (edited) {
      this.#list.endEditing(was);
      this.#finish(edited === was ? `Changed ${was}.` : `Renamed ${was} to ${edited}.`);
    }
    if (removed) {
      this.#finish(`Removed ${removed}. `);
      const onclick = () => this.#send({ type: "restore", model, name: removed });
      const undo = make("button", { type: "button", onclick }, "Undo");
      this.#ui.listStatus.append(undo);
      undo.focus();
    }
  }

  #showCloners() {
    const ui = this.#ui;
    ui.cloners.hidden = this.#takesClips || !this.#cloners?.length;
    const offer = (name) =>
      make("button", { type: "button", onclick: () => chooseVoice(ui, name) }, name);
    ui.clonersNote.textContent = `${this.#model} cannot clone a voice from a clip. These models can:`;
    ui.clonerButtons.replaceChildren(...(this.#cloners ?? []).map(offer));
  }

  #send(request) {
    const status = this.#statusOf(request);
    if (this.#request) return;
    if (!this.#connection.isOpen) return status.say("There is no connection.", true);
    status.say(DOING[request.type]);
    this.#request = request;
    this.#ui.save.disabled = true;
    this.#connection.send(request);
  }

  #refused({ message, exists }) {
    const request = this.#request;
    if (!exists || request.type !== "save") return this.#finish(message, true);
    this.#finish(`Not saved: there is already a voice named ${request.name}.`, true);
    if (confirm(`Replace the voice ${request.name}? Restore brings it back.`)) {
      this.#send({ ...request, overwrite: true });
    }
  }

  #finish(...news) {
    this.#statusOf(this.#request).say(...news);
    this.#request = null;
    this.#ui.save.disabled = false;
  }

  #statusOf(request) {
    return request?.type === "save" ? this.#formStatus : this.#listStatus;
  }

  #clearErrors() {
    for (const status of [this.#formStatus, this.#listStatus]) status.clearError();
  }
}
