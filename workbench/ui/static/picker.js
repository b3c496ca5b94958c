// The model, voice and speaker pickers, and the options that only some models have.
import { make } from "./dom.js";
import { FamilyOptions } from "./family-options.js";

const languageNames = new Intl.DisplayNames(["en"], { type: "language" });

export class VoicePicker {
  #ui;
  #connection;
  #familyOptions;
  #models = [];
  #voices = [];
  #dummyNote = "";
  #verifiedHere = "";
  #hardware;

  constructor(ui, connection, hardware) {
    this.#hardware = hardware;
    hardware.onChange(() => this.refresh());
    this.#ui = ui;
    this.#connection = connection;
    this.#familyOptions = new FamilyOptions(ui.familyOptions);
    connection.on("hello", ({ models, model }) => {
      this.#models = models;
      const names = models.map(({ name }) => name);
      const chosen = names.includes(ui.model.value) ? ui.model.value : model;
      ui.model.replaceChildren(...names.map((name) => new Option(name)));
      ui.model.value = chosen;
      this.refresh();
    });
    connection.on("voices", (message) => {
      if (message.model !== ui.model.value) return;
      this.#familyOptions.show(hardware.isSimulated ? [] : message.family_options);
      this.#verifiedHere = message.verified_here;
      this.#list(message);
    });
    ui.model.addEventListener("change", () => this.refresh());
    ui.voice.addEventListener("change", () => this.#describe());
  }

  refresh() {
    this.#connection.send({ type: "voices", model: this.#ui.model.value });
  }

  /** The chosen model and voice, with only the options that the model has. */
  get choice() {
    const { model, voice, speaker, speed, instructions } = this.#ui;
    return {
      model: model.value,
      voice: voice.value + (speaker.value && `:${speaker.value}`),
      speed: speed.disabled ? null : Number(speed.value),
      instructions: (!instructions.hidden && instructions.value.toWellFormed()) || null,
      family_options: this.#familyOptions.values,
    };
  }

  /** What is left to download for the chosen voice, such as "63 MB". */
  get download() {
    return this.#hasStandIn ? "" : megabytes(this.#voice);
  }

  /** Whether Piper's default voice is heard in place of the model's. */
  get #hasStandIn() {
    return this.#hardware.isSimulated && this.#ui.model.value !== "piper";
  }

  get #voice() {
    return this.#voices.find(({ name }) => name === this.#ui.voice.value);
  }

  #list({ voices: listed, default: fallback, saved, options, is_noise, dummy_caveat }) {
    const { voice: select, speaker, speed, instructions } = this.#ui;
    speed.disabled = !options.includes("speed");
    instructions.hidden = !options.includes("instructions") || this.#hardware.isSimulated;
    select.parentElement.hidden = this.#hasStandIn;
    const size = dummy_caveat || "Its cost and memory are the real model's.";
    this.#dummyNote = is_noise ? `Dummy weights: the sound is noise, not speech. ${size}` : "";
    const voices = listed.filter(({ problem }) => !problem);
    const has = (wanted) => voices.some(({ name }) => name === wanted);
    const isRecipe = /[+(]/.test(fallback) || !has(fallback.split(":")[0]);
    if (isRecipe) voices.unshift({ name: fallback });
    let [name, chosenSpeaker] = isRecipe ? [fallback] : fallback.split(":");
    if (saved) [name, chosenSpeaker] = [saved];
    else if (has(select.value)) [name, chosenSpeaker] = [select.value, speaker.value];
    this.#voices = voices;
    const groups = new Map([["On this machine", []]]);
    for (const voice of voices) {
      const size = megabytes(voice);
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
    if (chosenSpeaker) speaker.value = chosenSpeaker;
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

function megabytes(voice) {
  return voice?.download_bytes ? `${Math.round(voice.download_bytes / 1e6)} MB` : "";
}

export function languageName(code) {
  try {
    return languageNames.of(code.replace("_", "-"));
  } catch {
    return code || "Other";
  }
}
