// The Memory tab: the planner, what is loaded now, and the settings as a profile.
import { badge, basisOf } from "./basis.js";
import { download, make, showBytes } from "./dom.js";
import { onChosen, upload } from "./files.js";
import { keep, recall, remember } from "./stored.js";

const MAX_PROFILE_BYTES = 400_000;
const FIELDS = ["planMemory", "planDevice", "planFraction", "planStreams"];
const COLOURS = {
  conditioning: "conditioning",
  generation: "generation",
  CUDA: "generation",
  vocoder: "vocoder",
  KV: "language",
  requests: "own-playback",
  errors: "grid",
  headroom: "grid",
};

const row = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));

export class MemoryTab {
  #ui;
  #connection;
  #file = null;
  #isNewProfile = false; // true until the profile's settings are in the fields
  #isEdited = false; // since the last plan was asked for
  #isAsking = false;
  #serial = 0; // identifies the fields' current values
  #plan = null;
  #loaded = "";

  constructor(ui, connection, picker) {
    this.#ui = ui;
    this.#connection = connection;
    connection.on("hello", ({ models }) => {
      if (!ui.planModel.length) this.#fill(models);
      if (ui.planResult.hidden && ui.planForm.checkVisibility()) this.ask();
    });
    connection.on("closed", () => this.#isAsking && this.#refuse("Waiting for the server…"));
    for (const type of ["plan", "not planned"]) connection.on(type, (reply) => this.#take(reply));
    connection.on("profile", ({ text, note }) => {
      ui.exportNote.textContent = note;
      download("profile.yaml", text);
    });
    connection.on("frame", (frame) => this.#list(frame.models, basisOf(frame)));
    for (const name of FIELDS) keep(name, ui[name]);
    ui.planForm.addEventListener("submit", (event) => {
      event.preventDefault();
      this.ask();
    });
    ui.planForm.addEventListener("input", () => {
      this.#isEdited = true;
      this.#clear("");
    });
    ui.planForm.addEventListener("change", ({ target }) => {
      if (target === ui.planModel) {
        this.#isNewProfile = !target.value;
        remember("planModel", target.value);
      }
      // A field also reports its change when a click on a download takes the focus from it.
      if (this.#isEdited && target !== ui.profileFile && ui.planForm.checkValidity()) this.ask();
    });
    onChosen(ui.openProfile, ui.profileFile, (file) => this.takeProfile(file));
    ui.savePlan.addEventListener("click", () =>
      download("planned.yaml", this.#plan.planned_profile),
    );
    ui.saveAdvised.addEventListener("click", () => download("advised.yaml", this.#plan.profile));
    ui.exportProfile.addEventListener("click", () => {
      const { model, voice } = picker.choice;
      connection.send({ type: "export", model, voice });
    });
  }

  #fill(models) {
    const [select, kept, file] = [this.#ui.planModel, recall("planModel"), recall("planProfile")];
    select.append(...models.map(({ name }) => new Option(name)));
    if (file) this.#offer(file);
    select.value = [...select.options].some(({ value }) => value === kept) ? kept : "qwen3-tts";
  }

  /** A profile is the choice with no value. */
  #offer(file) {
    const select = this.#ui.planModel;
    this.#file = file;
    select.querySelector("[value='']")?.remove();
    select.prepend(new Option(file.name, "", true, true));
  }

  ask() {
    const { planModel, planMemory, planDevice, planFraction, planStreams } = this.#ui;
    if (!planModel.length) return; // the first greeting asks
    this.#isEdited = false;
    this.#clear("Planning…");
    this.#isAsking = true;
    this.#connection.send({
      type: "plan",
      serial: this.#serial,
      source: planModel.value || this.#file,
      is_new_profile: this.#isNewProfile,
      memory: planMemory.value.trim().toWellFormed(),
      device: planDevice.value,
      mem_fraction_static: planFraction.value ? Number(planFraction.value) : null,
      streams: (planStreams.validity.valid && Number(planStreams.value)) || null,
    });
  }

  /** Takes a dropped file if the tab is in view, and returns whether it did. */
  takeProfile(file) {
    const select = this.#ui.planModel;
    if (!select.checkVisibility()) return false;
    upload(file, 0, MAX_PROFILE_BYTES + 8).then(
      (content) => {
        this.#offer(content);
        remember("planProfile", content);
        remember("planModel", "");
        this.#isNewProfile = true;
        this.ask();
      },
      () => this.#refuse(`Cannot read ${file.name}. Give a YAML file.`),
    );
    return true;
  }

  /** A plan and its downloads are shown only while the fields are those that it was made for. */
  #clear(message) {
    this.#serial += 1;
    this.#isAsking = false;
    Object.assign(this.#ui.verdict, { textContent: message, className: "wb-verdict" });
    this.#ui.planResult.hidden = true;
  }

  #take(reply) {
    if ((reply.serial ?? this.#serial) !== this.#serial) return;
    this.#isAsking = false;
    if (reply.fields?.device) {
      const { planMemory, planDevice, planFraction } = this.#ui;
      planMemory.value = reply.fields.memory ?? planMemory.value;
      planDevice.value = reply.fields.device;
      planFraction.value = reply.fields.mem_fraction_static ?? "";
      this.#isNewProfile = false;
      for (const name of FIELDS) remember(name, this.#ui[name].value);
    }
    if (reply.type === "plan") this.#show(reply);
    else this.#refuse(reply.message);
  }

  #refuse(message) {
    Object.assign(this.#ui.verdict, { textContent: message, className: "wb-verdict error" });
    this.#ui.planResult.hidden = true;
  }

  #show(plan) {
    const ui = this.#ui;
    const { parts, budget_bytes, fits } = plan;
    this.#plan = plan;
    ui.verdict.textContent = plan.verdict;
    ui.verdict.className = `wb-verdict ${fits ? "" : "error"}`;
    const whole = Math.max(
      budget_bytes,
      parts.reduce((sum, { bytes }) => sum + bytes, 0),
    );
    const swatch = ({ name }, style = "") => {
      const colour = COLOURS[name.split(" ")[0]] ?? "waiting";
      return make("i", { title: name, style: `background: var(--wb-${colour}); ${style}` });
    };
    ui.planBar.replaceChildren(
      ...parts.map((part) => swatch(part, `width: ${(100 * part.bytes) / whole}%`)),
      make("b", { title: "The budget", style: `left: ${(100 * budget_bytes) / whole}%` }),
    );
    ui.planParts.replaceChildren(
      ...parts.map((part) =>
        row(
          make("span", {}, swatch(part), part.name),
          showBytes(part.bytes),
          `${((100 * part.bytes) / budget_bytes).toFixed(1)}%`,
          part.is_estimate ? "estimated" : "",
        ),
      ),
    );
    const lines = [...plan.findings, ...plan.warnings];
    ui.findings.replaceChildren(...lines.map((line) => make("p", {}, line)));
    ui.savePlan.hidden = !plan.starts;
    ui.saveAdvised.hidden = plan.profile === plan.planned_profile;
    ui.saveAdvised.textContent = `Download the ${fits ? "advised" : "repaired"} profile`;
    ui.planResult.hidden = false;
  }

  #list(models, basis) {
    if (this.#loaded === JSON.stringify([models, basis])) return;
    this.#loaded = JSON.stringify([models, basis]);
    this.#ui.loadedTitle.replaceChildren("Loaded now", badge(basis));
    const modes = models.map(({ name, mode }) => `${name}: ${mode}`).join(" · ");
    this.#ui.modes.textContent = modes;
    this.#ui.modes.title = `How each loaded model runs. ${modes}`;
    this.#ui.loaded.replaceChildren(
      ...models.map(({ name, mode, loaded_bytes, max_batch }) =>
        row(name, mode, showBytes(loaded_bytes), Object.values(max_batch).join(" / ")),
      ),
    );
  }
}
