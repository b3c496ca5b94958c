// The Lab tab: the job's progress, its result, and the files of that result.
import { downloadBase64, showBytes } from "./dom.js";
import { onChosen, upload } from "./files.js";
import { LabForm } from "./lab-form.js";
import { ResultView } from "./result.js";
import { Status } from "./status.js";
import { recall, remember } from "./stored.js";

const PART_BYTES = 4_000_000;

export class LabTab {
  #ui;
  #connection;
  #view;
  #status;
  #maxRunBytes = Infinity;
  #key = recall("lab.result"); // by which the server keeps the result that is shown
  #cancelledKey = null;
  #isRecalling = false; // whether a new connection is being given that result
  #wanted = new Set(); // the suffixes of downloads that wait for the connection
  #opening = null; // the file that is being sent
  #afterReconnecting = null; // the status to show in place of one about the connection

  constructor(ui, connection, picker, plotly) {
    this.#ui = ui;
    this.#connection = connection;
    this.#view = new ResultView(ui.labResult, plotly);
    this.#status = new Status(ui.labStatus);
    const form = new LabForm(ui, connection, picker);
    this.#wireConnection();

    ui.labForm.addEventListener("input", () => this.#clearError());
    ui.labForm.addEventListener("submit", (event) => {
      event.preventDefault();
      form.job().then(
        (job) => this.#send(job),
        () => this.#showIdle("Cannot read the prompts. Choose them again.", true),
      );
    });
    ui.labCancel.addEventListener("click", () => connection.send({ type: "lab cancel" }));
    ui.labListen.addEventListener("click", () => this.#send({ type: "lab listen" }));
    ui.labCancelled.addEventListener("click", () => {
      if (this.#send({ type: "lab recall", key: this.#cancelledKey })) this.#showBusy("Opening…");
    });
    ui.labExports.addEventListener(
      "click",
      ({ target: { value } }) => value && this.#export(value),
    );
    onChosen(ui.labOpen, ui.labFile, (file) => this.takeFile(file));
  }

  #wireConnection() {
    const [ui, connection] = [this.#ui, this.#connection];
    connection.on("hello", ({ max_run_bytes }) => {
      this.#maxRunBytes = max_run_bytes;
      this.#isRecalling = Boolean(this.#key);
      if (this.#afterReconnecting !== null) this.#showIdle(this.#afterReconnecting);
      if (!this.#key) return this.#sendWanted();
      connection.send({ type: "lab recall", key: this.#key });
      if (ui.labExports.hidden) this.#showBusy("Opening the last result…");
    });
    connection.on("closed", () => {
      this.#opening = null;
      if (!ui.labRun.disabled) return;
      const wasJob = !ui.labCancel.disabled;
      this.#showOffline(
        `The connection was lost${wasJob ? ", which ends the job" : ""}.`,
        wasJob ? "The last job ended when the connection was lost." : "",
      );
    });
    // A refusal may have been of the model or the hardware, which are chosen outside the form.
    for (const choice of [ui.model, ui.hardware]) {
      choice.addEventListener("change", () => this.#clearError());
    }
    connection.on("lifted", ({ message }) => message === this.#status.error && this.#clearError());
    connection.on("lab progress", ({ share, note }) => {
      this.#showBusy(note, share);
      ui.labCancel.disabled = false;
    });
    connection.on("lab failed", ({ message }) => {
      if (this.#isRecalling) this.#forget();
      this.#opening = null;
      this.#showIdle(message, true);
    });
    connection.on("lab cancelled", ({ key }) => {
      this.#showIdle("Cancelled. The last result is still below.");
      this.#cancelledKey = key;
      ui.labCancelled.hidden = !key;
    });
    connection.on("lab result", (result) => {
      const isShown = this.#isRecalling && !ui.labExports.hidden;
      this.#isRecalling = false;
      if (!isShown) this.#showResult(result);
      this.#sendWanted();
    });
    connection.on("lab file", ({ name, data }) => downloadBase64(name, data));
  }

  #showResult(result) {
    const ui = this.#ui;
    this.#key = result.key;
    remember("lab.result", result.key);
    this.#showIdle(result.key ? "" : "The server cannot store this result. Keep the run now.");
    [ui.labExports.hidden, ui.labCancelled.hidden] = [false, true];
    ui.labExports.querySelector("[value='.yaml']").hidden = !result.has_profile;
    // A simulated run has no audio, and neither has a history.
    ui.labListen.hidden = result.basis !== "measured" || result.kind === "history";
    this.#view.show(result);
  }

  /** The server no longer has the result, so none of its files can be made. */
  #forget() {
    [this.#key, this.#isRecalling, this.#ui.labExports.hidden] = [null, false, true];
    remember("lab.result", undefined);
    this.#wanted.clear();
  }

  #export(suffix) {
    this.#wanted.add(suffix);
    if (this.#connection.isOpen) this.#clearError();
    else this.#showOffline("The download will start once the page has reconnected.");
    if (this.#connection.isOpen && !this.#isRecalling) this.#sendWanted();
  }

  #sendWanted() {
    for (const suffix of this.#wanted) this.#connection.send({ type: "lab export", suffix });
    this.#wanted.clear();
  }

  /** Returns whether there was a connection to send it on. */
  #send(message) {
    if (this.#connection.isOpen) this.#connection.send(message);
    else this.#showOffline("The page is not connected. Try again once it is.");
    return this.#connection.isOpen;
  }

  /** Takes a dropped file if the tab is in view, and returns whether it did. */
  takeFile(file) {
    if (!this.#ui.labForm.checkVisibility()) return false;
    if (this.#ui.labOpen.disabled) return true;
    if (file.size > this.#maxRunBytes) {
      const most = showBytes(this.#maxRunBytes);
      this.#showIdle(`${file.name} is over ${most}, the most that this page opens.`, true);
    } else {
      this.#open(file).catch(() =>
        this.#showIdle(`Cannot read ${file.name}. Give a .wbrun file.`, true),
      );
    }
    return true;
  }

  async #open(file) {
    this.#opening = file;
    this.#showBusy(`Opening ${file.name}…`);
    for (let at = 0, last = false; !last; at += PART_BYTES) {
      last = at + PART_BYTES >= file.size;
      const part = await upload(file, at, PART_BYTES);
      if (this.#opening !== file) return;
      if (!this.#send({ type: "lab open", ...part, first: at === 0, last })) return;
    }
  }

  /** With no `share`, the bar only shows that work goes on. */
  #showBusy(note, share) {
    this.#show(true, note, false);
    if (share === undefined) this.#ui.labProgress.removeAttribute("value");
    else this.#ui.labProgress.value = share;
  }

  #showIdle(message, isError = false) {
    this.#show(false, message, isError);
  }

  #showOffline(message, afterReconnecting = "") {
    this.#showIdle(message, true);
    this.#afterReconnecting = afterReconnecting;
  }

  #clearError() {
    if (this.#status.error) this.#showIdle("");
  }

  #show(isWorking, message, isError) {
    const ui = this.#ui;
    this.#afterReconnecting = null;
    for (const button of [ui.labRun, ui.labOpen, ui.labListen, ui.labCancelled]) {
      button.disabled = isWorking;
    }
    ui.labProgress.hidden = !isWorking;
    if (!isWorking) ui.labCancel.disabled = true;
    this.#status.say(message, isError);
  }
}
