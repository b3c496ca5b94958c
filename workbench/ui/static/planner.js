// The Memory tab: the planner, what is loaded now, and the settings as a profile.
import { download, make, showBytes } from "./dom.js";
import { onChosen, upload } from "./files.js";

const MAX_PROFILE_BYTES = 400_000;
const COLOURS = {
  conditioning: "conditioning",
  generation: "generation",
  CUDA: "generation",
  vocoder: "vocoder",
  KV: "language",
  requests: "own-playback",
  headroom: "grid",
};

const row = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));

export class MemoryTab {
  #ui;
  #connection;
  #file = null;
  #plan = null;
  #loaded = "";

  constructor(ui, connection, picker) {
    this.#ui = ui;
    this.#connection = connection;
    connection.on("hello", ({ models }) => {
      if (ui.planModel.length) return;
      ui.planModel.append(...models.map(({ name }) => new Option(name)));
      ui.planModel.value = "qwen3-tts";
    });
    connection.on("plan", (plan) => this.#show(plan));
    connection.on("not planned", ({ message }) => this.#refuse(message));
    connection.on("profile", ({ text }) => download("profile.yaml", text));
    connection.on("frame", ({ models }) => this.#list(models));
    ui.planForm.addEventListener("submit", (event) => {
      event.preventDefault();
      this.ask();
    });
    for (const select of [ui.planModel, ui.planDevice]) {
      select.addEventListener("change", () => this.ask());
    }
    onChosen(ui.openProfile, ui.profileFile, (file) => this.takeProfile(file));
    ui.savePlan.addEventListener("click", () => download("planned.yaml", this.#plan.profile));
    ui.exportProfile.addEventListener("click", () => {
      const { model, voice } = picker.choice;
      connection.send({ type: "export", model, voice });
    });
  }

  ask() {
    const { planModel, planMemory, planDevice, planFraction } = this.#ui;
    this.#connection.send({
      type: "plan",
      source: planModel.value || this.#file,
      memory: planMemory.value.trim().toWellFormed(),
      device: planDevice.value,
      mem_fraction_static: planFraction.value ? Number(planFraction.value) : null,
    });
  }

  /** Says whether it took the file, which it does while the tab is in view. */
  takeProfile(file) {
    const { planModel: select, planFraction } = this.#ui;
    if (!select.checkVisibility()) return false;
    upload(file, 0, MAX_PROFILE_BYTES + 8).then(
      (content) => {
        this.#file = content;
        select.querySelector("[value='']")?.remove();
        select.prepend(new Option(file.name, "", true, true));
        planFraction.value = "";
        this.ask();
      },
      () => this.#refuse(`Cannot read ${file.name}. Give a YAML file.`),
    );
    return true;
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
    ui.savePlan.textContent = fits ? "Download this profile" : "Download the repaired profile";
    ui.planResult.hidden = false;
  }

  #list(models) {
    if (this.#loaded === JSON.stringify(models)) return;
    this.#loaded = JSON.stringify(models);
    this.#ui.modes.textContent = models.map(({ name, mode }) => `${name}: ${mode}`).join(" · ");
    this.#ui.loaded.replaceChildren(
      ...models.map(({ name, mode, loaded_bytes, max_batch }) =>
        row(name, mode, showBytes(loaded_bytes), Object.values(max_batch).join(" / ")),
      ),
    );
  }
}
