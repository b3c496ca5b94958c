// The Lab tab: its form, the job's progress, and the files of the result.
import { downloadBase64, make, showBytes } from "./dom.js";
import { onChosen, upload, uploadText } from "./files.js";
import { ResultView } from "./result.js";

const HINTS = {
  capacity: "How many listeners can the chosen model hold? It takes a few minutes.",
  compare: "Each gets the same traffic. Then hear its worst request.",
  bench: "One load, and every figure.",
};
const PART_BYTES = 4_000_000;
const PRESETS = ["latency", "throughput", "elastic"];

export class LabTab {
  #ui;
  #fields;
  #connection;
  #picker;
  #hello = { is_owner: false };
  #policies = [];

  constructor(ui, connection, picker, plotly) {
    this.#ui = ui;
    this.#fields = ui.labForm.elements;
    this.#connection = connection;
    this.#picker = picker;
    const view = new ResultView(ui.labResult, plotly);
    connection.on("hello", (hello) => {
      this.#hello = hello;
      this.#showContenders();
    });
    connection.on("frame", ({ policies }) => {
      if (String(policies) === String(this.#policies)) return;
      this.#policies = policies;
      this.#showContenders();
    });
    connection.on("closed", () => {
      ui.labExports.hidden = true; // the server has forgotten the result
      if (!ui.labCancel.disabled)
        this.#showIdle("The connection was lost, which ends the job.", true);
    });
    connection.on("lab progress", ({ share, note }) => this.#showProgress(share, note));
    connection.on("lab failed", ({ message }) => this.#showIdle(message, true));
    connection.on("lab result", (result) => {
      this.#showIdle("");
      ui.labExports.hidden = false;
      ui.labExports.querySelector("[value='.yaml']").hidden = !result.has_profile;
      // A simulated run has no audio, and neither has a history.
      ui.labListen.hidden = result.basis !== "measured" || result.kind === "history";
      view.show(result);
    });
    connection.on("lab file", ({ name, data }) => downloadBase64(name, data));

    ui.labForm.addEventListener("change", ({ target }) => {
      if (target.name === "loop") this.#fields.pace.value = target.value === "rate" ? 2 : 32;
      this.#showFields();
    });
    ui.labForm.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#start().catch(() =>
        this.#showIdle("Cannot read the prompts. Choose them again.", true),
      );
    });
    ui.labCancel.addEventListener("click", () => connection.send({ type: "lab cancel" }));
    ui.labListen.addEventListener("click", () => connection.send({ type: "lab listen" }));
    ui.labExports.addEventListener("click", ({ target: { value: suffix } }) => {
      if (suffix) connection.send({ type: "lab export", suffix });
    });
    onChosen(ui.labOpen, ui.labFile, (file) => this.takeFile(file));
  }

  /** Takes a dropped file if the tab is in view, and returns whether it did. */
  takeFile(file) {
    if (!this.#ui.labForm.checkVisibility()) return false;
    const most = this.#hello.max_run_bytes;
    if (this.#ui.labOpen.disabled) return true;
    if (file.size > most) {
      this.#showIdle(`${file.name} is over ${showBytes(most)}. Use \`workbench replay\`.`, true);
    } else {
      this.#open(file).catch(() =>
        this.#showIdle(`Cannot read ${file.name}. Give a .wbrun file.`, true),
      );
    }
    return true;
  }

  async #open(file) {
    for (let at = 0, last = false; !last; at += PART_BYTES) {
      last = at + PART_BYTES >= file.size;
      const part = await upload(file, at, PART_BYTES);
      this.#connection.send({ type: "lab open", ...part, first: at === 0, last });
    }
  }

  /** Boxes that were shown before keep their state. New policies are checked, if there is room. */
  #showContenders() {
    const { contenders } = this.#ui;
    const { models, is_owner, max_contenders } = this.#hello;
    const row = (title, names, numChecked = 0) => {
      const boxes = [...contenders.querySelectorAll(`[name=${title}]`)];
      const choice = (value, index) => {
        const checked = boxes.find((box) => box.value === value)?.checked ?? index < numChecked;
        const box = make("input", { type: "checkbox", name: title, value, checked });
        return make("label", {}, box, value);
      };
      return names.length ? [make("h2", {}, title), make("div", {}, ...names.map(choice))] : [];
    };
    const modelNames = models.map(({ name }) => name);
    contenders.replaceChildren(
      ...row("Policies", this.#policies, max_contenders),
      ...row("Profiles", is_owner ? PRESETS : []),
      ...row("Models", modelNames),
    );
    this.#showFields();
  }

  #showFields() {
    const task = this.#fields.task.value;
    this.#ui.labHint.textContent = HINTS[task];
    for (const part of this.#ui.labForm.querySelectorAll("[data-for], [data-owner]")) {
      const isForTask = (part.dataset.for ?? task).includes(task);
      part.hidden = !isForTask || ("owner" in part.dataset && !this.#hello.is_owner);
      for (const input of part.querySelectorAll("input")) input.disabled = part.hidden;
    }
    const isOpen = this.#fields.loop.value === "rate";
    this.#fields.burst.disabled = task !== "capacity" && !isOpen;
    this.#ui.paceName.textContent = isOpen ? "Arrivals a second" : "At a time";
    Object.assign(this.#fields.pace, isOpen ? { min: 0.01, step: "any" } : { min: 1, step: 1 });
  }

  async #start() {
    const fields = this.#fields;
    const text = (name) => (fields[name].disabled ? "" : fields[name].value.trim().toWellFormed());
    const number = (name) => (text(name) ? Number(text(name)) : undefined);
    const checked = [...this.#ui.contenders.querySelectorAll(":checked:enabled")];
    const contenders = [...checked.map(({ value }) => value), text("other")].filter(Boolean);
    const { model, voice } = this.#picker.choice;
    // The chosen voice belongs to one model, so it is used only if no other model speaks.
    const others = contenders.filter((name) => ![...this.#policies, ...PRESETS].includes(name));
    const usual = text("url") || others.length ? "" : voice;
    const voices = (text("voices") || usual).split(",").map((name) => name.trim());
    const [prompts] = fields.prompts.files;
    this.#connection.send({
      type: "lab start",
      task: fields.task.value,
      model,
      load: {
        [fields.loop.value]: number("pace"),
        ...Object.fromEntries(
          ["requests", "burst", "tokens_per_s", "seed"].map((name) => [name, number(name)]),
        ),
        hang_up: (number("hang_up") ?? 0) / 100,
        voices: voices.filter(Boolean),
      },
      prompts: prompts && (await uploadText(prompts, this.#hello.max_chars)),
      contenders,
      server: text("url")
        ? { url: text("url"), model: text("server_model"), api_key: text("api_key") }
        : null,
      target_s: text("target_ms") ? number("target_ms") / 1000 : undefined,
      tune: fields.tune.checked && !fields.tune.disabled,
    });
  }

  #showProgress(share, note) {
    this.#show(true, note, false);
    this.#ui.labProgress.value = share;
  }

  #showIdle(message, isError = false) {
    this.#show(false, message, isError);
  }

  #show(isWorking, message, isError) {
    const ui = this.#ui;
    for (const button of [ui.labRun, ui.labOpen, ui.labListen]) button.disabled = isWorking;
    ui.labCancel.disabled = ui.labProgress.hidden = !isWorking;
    Object.assign(ui.labStatus, { textContent: message, className: isError ? "error" : "" });
  }
}
