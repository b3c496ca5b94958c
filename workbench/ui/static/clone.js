// A clip to clone a voice from: a file, or the microphone. The server decodes and checks it.
import { onChosen, upload } from "./files.js";

export class ClipPicker {
  #ui;
  #say;
  #onChange;
  #limits;
  #connection;
  #serial = 0; // of the latest clip that the server was asked to check
  #onChecked = null;
  #clip = null;
  #recorder = null;
  #attempt = null; // the latest upload or recording. An earlier one's result is dropped

  /** `onChange` is told whether a clip has just been offered, even one that is then refused. */
  constructor(ui, connection, say, onChange) {
    this.#ui = ui;
    this.#say = say;
    this.#onChange = onChange;
    connection.on("hello", (hello) => {
      this.#limits = hello;
    });
    this.#connection = connection;
    for (const type of ["cloneable", "not cloneable"]) {
      connection.on(type, ({ serial, message = "" }) => {
        if (serial === this.#serial) this.#onChecked?.(message);
      });
    }
    connection.on("closed", () => this.#onChecked?.("The connection was lost."));
    // Another tab hides the button that ends a recording, so it ends there, and is kept.
    new ResizeObserver(() => ui.record.checkVisibility() || this.#recorder?.stop()).observe(
      ui.clone,
    );
    onChosen(ui.chooseClip, ui.clipFile, (file) => this.take(file));
    ui.record.addEventListener("click", () => {
      if (this.#recorder) this.#recorder.stop();
      else this.#record();
    });
  }

  /** The clip as a message's `source`, if there is one. */
  get source() {
    return this.#clip && { ...this.#clip, transcript: this.#ui.transcript.value.toWellFormed() };
  }

  /** Drops the clip, even one that is still loading, and the transcript that was typed for it. */
  clear() {
    const { clipPlayer, transcript, record, hearClone } = this.#ui;
    if (this.#clip) transcript.value = "";
    if (this.#attempt) this.#say("");
    this.#recorder?.stop();
    this.#clip = this.#recorder = this.#attempt = null;
    record.textContent = "Record";
    clipPlayer.pause();
    clipPlayer.hidden = hearClone.disabled = true;
    this.#onChange(false);
  }

  /** Also clears a transcript that was typed before any clip was given. */
  reset() {
    this.clear();
    this.#ui.transcript.value = "";
  }

  /** Drops the earlier clip too, so that Save cannot use it by mistake. */
  refuse(message) {
    this.#begin();
    this.reset();
    this.#say(message, true);
  }

  async take(file) {
    const [player, most] = [this.#ui.clipPlayer, this.#limits.max_clip_bytes];
    if (file.size > most) {
      return this.refuse(`${file.name} has over ${most / 1e6} MB. Shorten it, or save it as MP3.`);
    }
    const attempt = this.#begin();
    const clip = await upload(file).catch(() => null);
    if (attempt !== this.#attempt) return;
    if (!clip) return this.refuse(`Cannot read ${file.name}. Give an audio file.`);
    this.#say(`Checking ${file.name}…`);
    const problem = await this.#check(clip);
    if (attempt !== this.#attempt) return;
    if (problem) return this.refuse(problem);
    this.#clip = clip;
    this.#ui.hearClone.disabled = false;
    URL.revokeObjectURL(player.src);
    Object.assign(player, { src: URL.createObjectURL(file), hidden: false });
    this.#onChange(true);
    this.#say(`Name the voice and save it, to clone ${file.name}.`);
  }

  /** Resolves to what the server finds wrong with the clip, or "". */
  #check(clip) {
    const model = this.#ui.model.value;
    this.#connection.send({ type: "check clip", serial: ++this.#serial, model, clip });
    return new Promise((resolve) => {
      this.#onChecked = resolve;
    });
  }

  #begin() {
    this.clear();
    this.#onChange(true);
    this.#attempt = {};
    return this.#attempt;
  }

  async #record() {
    const [button, attempt] = [this.#ui.record, this.#begin()];
    let stream;
    const release = () => {
      for (const track of stream?.getTracks() ?? []) track.stop();
      setAudioSession("auto");
    };
    button.disabled = true;
    try {
      // The browser's filters for voice calls would change the voice.
      const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
      setAudioSession("play-and-record");
      stream = await navigator.mediaDevices.getUserMedia({ audio });
      if (attempt !== this.#attempt) return release();
      const recorder = new MediaRecorder(stream);
      recorder.start();
      this.#follow(recorder, attempt, release);
    } catch {
      release();
      if (attempt !== this.#attempt) return;
      this.#say("The browser gave no microphone. Allow it, on HTTPS or localhost.", true);
    } finally {
      button.disabled = false;
    }
  }

  #follow(recorder, attempt, release) {
    const limit = setTimeout(() => recorder.stop(), 1000 * (this.#limits.max_clip_s - 1));
    recorder.onerror = () => {
      if (attempt === this.#attempt) this.refuse("The recording failed. Try again.");
    };
    recorder.ondataavailable = ({ data }) => {
      clearTimeout(limit);
      release();
      if (attempt === this.#attempt)
        this.take(new File([data], "a recording", { type: data.type }));
    };
    this.#recorder = recorder;
    this.#ui.record.textContent = "End recording";
    this.#say("Recording…");
  }
}

/** Safari gives no microphone while the player has its session set to "playback". */
function setAudioSession(type) {
  if (navigator.audioSession) navigator.audioSession.type = type;
}
