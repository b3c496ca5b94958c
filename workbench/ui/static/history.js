// The History tab: what the server has recorded, for its owner, or a visitor's own requests.
import { badge, basisNote } from "./basis.js";
import { downloadBase64, duration, make } from "./dom.js";
import { ExplanationCard } from "./explanation.js";
import { HistoryChart } from "./history-chart.js";
import { Latest } from "./questions.js";
import { ResultView } from "./result.js";
import { localIso, showTime, showWindow } from "./times.js";

const MINUTE_S = 60;
const HINTS = { id: "a request's id", tag: "plan=paid, or plan" };

export class HistoryTab {
  #ui;
  #fields;
  #questions;
  #chart;
  #explanation;
  #result;
  #openMinute = make("button", { type: "button" }, "Open this minute");
  #work = { overview: new Latest(), list: new Latest(), window: new Latest() };
  #isOwner = false;
  #zoomed = null; // what the graphs show in place of the latest span
  #window = null;
  #search = {}; // an id or a tag
  #row = null; // the request that is explained

  constructor(ui, connection, questions, plotly) {
    this.#ui = ui;
    this.#fields = ui.findForm.elements;
    this.#questions = questions;
    this.#result = new ResultView(ui.historyResult, plotly);
    this.#chart = new HistoryChart(ui.historyGraphs, ui.historyReadout, plotly, (window) =>
      this.#choose(window),
    );
    const close = () => {
      ui.historyRows.querySelector("[aria-current] button")?.focus();
      this.#explain(null);
    };
    this.#explanation = new ExplanationCard(ui.historyExplanation, close, this.#openMinute);

    connection.on("hello", ({ is_owner }) => {
      this.#isOwner = is_owner;
      this.#openMinute.hidden = !is_owner;
      for (const part of ui.historyTab.querySelectorAll("[data-owner]")) part.hidden = !is_owner;
      ui.historyNote.hidden = is_owner;
      ui.historyStatus.textContent = "";
      this.#explain(null); // the server has forgotten the list that it was in
      this.refresh();
    });
    connection.on("ended", () => this.refresh());
    ui.historyRefresh.addEventListener("click", () => this.refresh());
    ui.historySpan.addEventListener("click", ({ target }) => {
      if (!target.value) return;
      this.#zoomed = null;
      this.#choose(null);
      this.#loadOverview();
    });
    ui.historyWindow.addEventListener("click", ({ target: { name, value } }) => {
      if (name === "open") this.#open(this.#window);
      else if (name === "save") this.#save(value);
      else if (name === "zoom") this.#zoomTo(this.#window);
      else if (name === "clear") this.#choose(null);
    });
    this.#openMinute.addEventListener("click", () => this.#open({ row: this.#row }));
    this.#fields.by.addEventListener("change", () => this.#showSearchField());
    this.#fields.wanted.addEventListener("input", ({ target }) => {
      if (target.type === "search" && !target.value) this.#find();
    });
    ui.historyOrder.addEventListener("change", () => this.#loadList());
    ui.findForm.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#find();
    });
    this.#showSearchField();
    this.#showWindow();
  }

  /** It asks for nothing while the tab is out of view. */
  refresh() {
    if (!this.#ui.historyTab.checkVisibility()) return;
    if (this.#isOwner) this.#loadOverview();
    this.#loadList();
  }

  #ask(work, question, show, status) {
    const fail = (textContent) => Object.assign(status, { textContent, className: "error" });
    const ask = (signal) => this.#questions.ask(question, signal);
    if (status.className) Object.assign(status, { textContent: "", className: "" });
    this.#work[work].run(ask, show, fail);
  }

  /** What the graphs show, as the server takes it. */
  get #range() {
    return this.#zoomed ?? { last_s: Number(this.#ui.historySpan.querySelector(":checked").value) };
  }

  #loadOverview() {
    const ui = this.#ui;
    const show = (overview) => {
      this.#chart.show(overview);
      const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
      ui.historyRange.textContent = `${showWindow(overview)}, ${zone}`;
      ui.historyProblem.textContent = overview.problem ?? "";
      ui.historyProblem.hidden = !overview.problem;
      ui.historyBasis.textContent = basisNote(overview.basis);
    };
    this.#ask("overview", { type: "history overview", ...this.#range }, show, ui.historyReadout);
  }

  #zoomTo(range) {
    this.#zoomed = range;
    for (const radio of this.#ui.historySpan.elements) radio.checked = false;
    this.#loadOverview();
  }

  #choose(window) {
    this.#window = window;
    this.#showWindow();
    this.#loadList();
  }

  #showWindow() {
    const { historyWindow, historyWindowName, historyStatus } = this.#ui;
    this.#work.window.cancel();
    this.#chart.mark(this.#window);
    historyWindow.hidden = !this.#window;
    historyWindowName.textContent = this.#window ? showWindow(this.#window) : "";
    historyStatus.textContent = "";
  }

  #showSearchField() {
    const { by, wanted } = this.#fields;
    const isTime = by.value === "time";
    wanted.type = isTime ? "datetime-local" : "search";
    wanted.value = isTime ? localIso(Date.now() / 1000).slice(0, -":00".length) : "";
    Object.assign(wanted, { required: isTime, placeholder: HINTS[by.value] ?? "" });
  }

  /** An id or a tag is looked for in all of the history. A time chooses that minute. */
  #find() {
    const [by, text] = [this.#fields.by.value, this.#fields.wanted.value.trim().toWellFormed()];
    this.#search = by === "time" || !text ? {} : { [by]: text };
    if (by !== "time") return this.#choose(null);
    const since = new Date(text) / 1000; // with no offset, it is read in the browser's zone
    this.#zoomTo({ since: since - 15 * MINUTE_S, until: since + 15 * MINUTE_S });
    this.#choose({ since, until: since + MINUTE_S });
  }

  #loadList() {
    const ui = this.#ui;
    const [{ id, tag }, window] = [this.#search, this.#window];
    const worst = ui.historyOrder.querySelector(":checked").value === "worst";
    const question = this.#isOwner
      ? { type: "history find", id, tag, worst, ...(window ?? (id || tag ? {} : this.#range)) }
      : { type: "history own" };
    const show = ({ rows, is_whole }) => {
      const count = `${rows.length} request${rows.length === 1 ? "" : "s"}`;
      const parts = [
        is_whole ? count : `The ${worst && this.#isOwner ? "worst" : "latest"} ${count}`,
        id && `with the id ${id}`,
        tag && `with the tag ${tag}`,
        window && `from ${showWindow(window)}`,
      ];
      ui.historyFound.textContent = parts.filter(Boolean).join(" ");
      ui.historyRows.replaceChildren(...rows.map((row) => this.#makeRow(row)));
      ui.historyRows.closest("div").hidden = !rows.length;
      if (id && rows.length === 1 && rows[0].row !== this.#row) this.#explain(rows[0]);
      else this.#markRow();
    };
    this.#ask("list", question, show, ui.historyFound);
  }

  #makeRow(request) {
    const { at, id, first_audio_s, underrun_s, trouble, outcome, error, model, priority } = request;
    const unheard = request.wait_s ? `none in ${duration(request.wait_s)}` : "none";
    const tags = Object.entries(request.tags).map(([name, value]) => `${name}=${value}`);
    const labels = [...(priority ? [`priority ${priority}`] : []), ...tags].join(", ");
    const cell = (text, className = "", title = text) => make("td", { className, title }, text);
    const row = make(
      "tr",
      {},
      make("td", {}, make("button", { type: "button", title: "Explain it" }, showTime(at))),
      make(
        "td",
        {},
        first_audio_s === null ? `${unheard} ` : `${duration(first_audio_s)} `,
        badge(request.basis === "measured" ? "" : request.basis),
      ),
      cell(underrun_s >= 0.0005 ? duration(underrun_s) : "none"),
      cell(trouble || outcome, trouble && "error", error),
      ...[id, model, labels].map((text) => cell(text, "wb-long")),
    );
    row.dataset.row = request.row;
    row.addEventListener("click", () => {
      row.querySelector("button").focus();
      this.#explain(request);
    });
    return row;
  }

  #explain(request) {
    this.#row = request?.row ?? null;
    this.#markRow();
    if (!request) return this.#explanation.close();
    const source = this.#questions.about({ row: request.row });
    this.#explanation.open(`Request at ${showTime(request.at)}`, source);
  }

  #markRow() {
    for (const row of this.#ui.historyRows.children)
      row.ariaCurrent = row.dataset.row === `${this.#row}` ? "true" : null;
  }

  #open(subject) {
    const { historyStatus, historyResult } = this.#ui;
    const show = (result) => {
      historyStatus.textContent = "";
      this.#result.show(result);
      const replay = result.focus && historyResult.querySelector(".wb-scrubber");
      (replay ?? historyResult).scrollIntoView();
    };
    this.#ask("window", { type: "history open", ...subject }, show, historyStatus);
    historyStatus.textContent = "Opening…";
  }

  #save(suffix) {
    const { historyStatus } = this.#ui;
    const name = `history-${localIso(this.#window.since).replace(/\D/g, "-")}${suffix}`;
    const show = ({ data }) => {
      historyStatus.textContent = `Saved ${name}.`;
      downloadBase64(name, data);
    };
    this.#ask("window", { type: "history save", ...this.#window, suffix }, show, historyStatus);
    historyStatus.textContent = "Saving…";
  }
}
