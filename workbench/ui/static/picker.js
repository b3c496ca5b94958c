// The model, voice and speaker pickers, and the options that only some models have.
import { make } from "./dom.js";
import { downloadSize, wireDownloads } from "./downloads.js";
import { FamilyOptions } from "./family-options.js";
import { recall, remember } from "./stored.js";
import { languageName } from "./voice-filter.js";

/** Sets the pickers as the visitor would. With no `voice`, the model's last one is kept. */
export function chooseVoice(ui, model, voice) {
  ui.voice.dispatchEvent(new CustomEvent("choose", { detail: { model, voice } }));
}

export class VoicePicker {
  #ui;
  #connection;
  #familyOptions;
  #models = [];
  #voices = [];
  #dummyNote = "";
  #verifiedHere = "";
  #hardware;
  #defaultModel;
  #chosen = new Map(recall("picker.voices")); // for each model, a voice and its speaker

  constructor(ui, connection, hardware) {
    this.#hardware = hardware;
    hardware.onChange(() => this.refresh());
    this.#ui = ui;
    this.#connection = connection;
    this.#familyOptions = new FamilyOptions(ui.familyOptions);
    connection.on("hello", ({ models, model }) => {
      this.#models = models;
      const names = models.map(({ name }) => name);
      const chosen = [ui.model.value, recall("picker.model"), model].find((n) => names.includes(n));
      this.#defaultModel = model;
      ui.model.replaceChildren(...names.map((name) => new Option(name)));
      ui.model.value = chosen;
      this.refresh();
    });
    connection.on("voices", (message) => {
      this.#followChange(message);
      if (message.model !== ui.model.value) return;
      this.#familyOptions.show(hardware.isSimulated ? [] : message.family_options);
      this.#verifiedHere = message.verified_here;
      this.#list(message);
    });
    ui.model.addEventListener("change", () => this.refresh());
    ui.voice.addEventListener("change", () => {
      this.#describe();
      this.#note(ui.model.value, ui.voice.value);
    });
    ui.speaker.addEventListener("change", () => {
      this.#note(ui.model.value, ui.voice.value, ui.speaker.value);
    });
    ui.voice.addEventListener("choose", ({ detail }) => this.#choose(detail));
    wireDownloads(ui.downloads, connection, () => this.refresh());
  }

  refresh() {
    const model = this.#ui.model.value;
    if (!model) return;
    remember("picker.model", model === this.#defaultModel ? undefined : model);
    this.#connection.send({ type: "voices", model });
  }

  /** The chosen model and voice, with only the options that the model has. */
  get choice() {
    const { model, voice, speaker, speed, instructions } = this.#ui;
    return {
      model: model.value,
      voice: voice.value + (speaker.value && `:${speaker.value}`),
      speed: Number(speed.value),
      instructions: (!instructions.hidden && instructions.value.toWellFormed()) || null,
      family_options: this.#familyOptions.values,
    };
  }

  #choose({ model, voice }) {
    const ui = this.#ui;
    const [select, value] = model === ui.model.value ? [ui.voice, voice] : [ui.model, model];
    if (voice) this.#note(model, voice);
    select.value = value;
    select.dispatchEvent(new Event("change", { bubbles: true }));
  }

  #note(model, ...voiceAndSpeaker) {
    remember("picker.voices", [...this.#chosen.set(model, voiceAndSpeaker)]);
  }

  /** A voice that is saved becomes the choice, and the choice follows a rename. */
  #followChange({ model, saved, edited, was }) {
    if (saved) this.#note(model, saved);
    if (edited && this.#chosen.get(model)?.[0] === was) this.#note(model, edited);
  }

  /** Whether Piper's default voice is heard in place of the model's. */
  get #hasStandIn() {
    return this.#hardware.isSimulated && this.#ui.model.value !== "piper";
  }

  get #voice() {
    return this.#voices.find(({ name }) => name === this.#ui.voice.value);
  }

  #list({ voices: listed, default: fallback, model, options, is_noise, dummy_caveat }) {
    const { voice: select, speaker, instructions } = this.#ui;
    instructions.hidden = !options.includes("instructions") || this.#hardware.isSimulated;
    select.parentElement.hidden = this.#hasStandIn;
    const size = dummy_caveat || "Its cost and memory are the real model's.";
    this.#dummyNote = is_noise ? `Dummy weights: the sound is noise, not speech. ${size}` : "";
    const voices = listed.filter(({ problem }) => !problem);
    const has = (wanted) => voices.some(({ name }) => name === wanted);
    const isRecipe = /[+(]/.test(fallback) || !has(fallback.split(":")[0]);
    if (isRecipe) voices.unshift({ name: fallback });
    let [name, chosenSpeaker] = isRecipe ? [fallback] : fallback.split(":");
    if (has(this.#chosen.get(model)?.[0])) [name, chosenSpeaker] = this.#chosen.get(model);
    this.#voices = voices;
    const groups = new Map([["On this machine", []]]);
    for (const voice of voices) {
      const size = voice.download_bytes && downloadSize(voice.download_bytes);
      const label = size ? languageName(voice.language) : "On this machine";
      if (!groups.has(label)) groups.set(label, []);
      groups.get(label).push(new Option(size ? `${voice.name} (${size})` : voice.name, voice.name));
    }
    select.replaceChildren();
    for (const [label, members] of groups) {
      if (members.length) select.append(make("optgroup", { label }, ...members));
    }
    select.value = name;
    this.#describe();
    if (chosenSpeaker && speaker.length) speaker.value = chosenSpeaker;
  }

  #describe() {
    const { model, speaker, verified } = this.#ui;
    const speakers = this.#voice?.speakers ?? [];
    speaker.replaceChildren(...speakers.map((name) => new Option(name)));
    speaker.parentElement.hidden = speakers.length === 0 || this.#hasStandIn;
    verified.classList.toggle("stand-in", this.#hardware.isSimulated);
    if (this.#hardware.isSimulated) {
      const whose = this.#hasStandIn ? `Piper's voice, not ${model.value}'s,` : "Piper";
      verified.textContent = `You hear ${whose} with the waits and gaps of the simulated server.`;
      verified.classList.remove("warning");
      return;
    }
    const entry = this.#models.find(({ name }) => name === model.value);
    const voice = this.#voice ?? {};
    // If none of the model's voices is tested, the model's own note already says so.
    const isUntested =
      !voice.verified && voice.kind !== "saved" && this.#voices.some((each) => each.verified);
    // A card gives its own voice's licence, but must not hide a model's limit on commercial use.
    const hasOwnLicence = voice.kind === "curated" && voice.licence && entry.is_commercial;
    const proof = this.#verifiedHere || `Tested on ${entry.verified}.`;
    const tested = `${proof} ${isUntested ? "This voice is untested. " : ""}`;
    const licence = hasOwnLicence ? `Licence: ${voice.licence}.` : entry.licence;
    if (this.#dummyNote) verified.textContent = this.#dummyNote;
    else verified.replaceChildren(make("span", {}, tested), licence);
    verified.classList.toggle("warning", Boolean(this.#dummyNote) || !entry.is_commercial);
  }
}
