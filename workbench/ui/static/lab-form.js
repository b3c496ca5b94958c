// The Lab tab's form: the fields that each task needs, kept across a reload, and the job they ask for.
import { fromBase64, make } from "./dom.js";
import { upload, uploadText } from "./files.js";
import { recall, remember } from "./stored.js";

const HINTS = {
  capacity: "How many listeners can the chosen model hold? It takes a few minutes.",
  compare: "Each gets the same traffic. Then hear its worst request.",
  bench: "One load, and every figure.",
};
const PRESETS = ["latency", "throughput", "elastic"];
const MAX_KEPT_BYTES = 500_000; // a file of prompts that is larger is over the limit on text
const KEPT_FIELDS = [
  ...["task", "target_ms", "loop", "pace", "requests", "burst", "tokens_per_s", "hang_up", "seed"],
  ...["voices", "other", "url", "server_model"],
];
const MAY_HOLD_A_SECRET = /:\/\/.*[@?]/;

export class LabForm {
  #ui;
  #fields;
  #picker;
  #hello = { is_owner: false, models: [] };
  #policies = [];
  #ticks = new Map(recall("lab.contenders")); // "Policies/fcfs" -> whether the user checked it

  constructor(ui, connection, picker) {
    this.#ui = ui;
    this.#fields = ui.labForm.elements;
    this.#picker = picker;
    connection.on("hello", (hello) => {
      this.#hello = hello;
      this.#showContenders();
    });
    connection.on("frame", ({ policies }) => {
      if (String(policies) === String(this.#policies)) return;
      this.#policies = policies;
      this.#showContenders();
    });
    this.#restore();
    ui.labForm.addEventListener("input", () => this.#remember());
    ui.labForm.querySelector("details").addEventListener("toggle", () => this.#remember());
    ui.labForm.addEventListener("change", ({ target }) => {
      if (target.name === "loop") this.#fields.pace.value = target.value === "rate" ? 2 : 32;
      if (target.name === "prompts") this.#rememberPrompts(target.files[0]);
      if (ui.contenders.contains(target)) {
        this.#ticks.set(`${target.name}/${target.value}`, target.checked);
        remember("lab.contenders", [...this.#ticks]);
      }
      this.#remember();
      this.#showFields();
    });
    this.#showFields();
  }

  #remember() {
    const values = KEPT_FIELDS.map((name) => [name, this.#fields[name].value]);
    remember("lab.form", {
      ...Object.fromEntries(values.filter(([, value]) => !MAY_HOLD_A_SECRET.test(value))),
      tune: this.#fields.tune.checked,
      isOpen: this.#ui.labForm.querySelector("details").open,
    });
  }

  async #rememberPrompts(file) {
    remember("lab.prompts", undefined);
    if (!(file?.size <= MAX_KEPT_BYTES)) return;
    remember("lab.prompts", await upload(file).catch(() => undefined)); // Run says that it cannot
  }

  #restore() {
    const [kept, prompts] = [recall("lab.form") ?? {}, recall("lab.prompts")];
    for (const name of KEPT_FIELDS) if (name in kept) this.#fields[name].value = kept[name];
    this.#fields.tune.checked = kept.tune;
    this.#ui.labForm.querySelector("details").open = kept.isOpen;
    if (!prompts) return;
    const chosen = new DataTransfer();
    chosen.items.add(new File([fromBase64(prompts.data)], prompts.name));
    this.#fields.prompts.files = chosen.files;
  }

  /** Policies are checked, as far as there is room, until the user says otherwise. */
  #showContenders() {
    const { models, is_owner, max_contenders } = this.#hello;
    const row = (title, names, numChecked = 0) => {
      const choice = (value, index) => {
        const checked = this.#ticks.get(`${title}/${value}`) ?? index < numChecked;
        const box = make("input", { type: "checkbox", name: title, value, checked });
        return make("label", {}, box, value);
      };
      return names.length ? [make("h2", {}, title), make("div", {}, ...names.map(choice))] : [];
    };
    const modelNames = models.map(({ name }) => name);
    this.#ui.contenders.replaceChildren(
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

  /** The message that starts the job. It rejects if the file of prompts cannot be read. */
  async job() {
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
    return {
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
    };
  }
}
