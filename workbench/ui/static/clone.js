// A clip to clone a voice from: a file, or the microphone. The server decodes and checks it.
import { onChosen, upload } from "./files.js";

export class ClipPicker {
  #ui;
  #say;
  #onChange;
  #limits;
  #clip = null;
  #recorder = null;

  constructor(ui, connection, say, onChange) {
    this.#ui = ui;
    this.#say = say;
    this.#onChange = onChange;
    connection.on("hello", (hello) => {
      this.#limits = hello;
    });
    onChosen(ui.chooseClip, ui.clipFile, (file) => this.take(file));
    ui.record.addEventListener("click", () => {
      if (this.#recorder) this.#recorder.stop();
      else this.#record();
    });
  }

  /** What to send for it, if there is one. */
  get source() {
    return this.#clip && { ...this.#clip, transcript: this.#ui.transcript.value.toWellFormed() };
  }

  clear() {
    this.#clip = null;
    this.#ui.clipPlayer.pause();
    this.#ui.clipPlayer.hidden = true;
    this.#onChange();
  }

  async take(file) {
    const [player, most] = [this.#ui.clipPlayer, this.#limits.max_clip_bytes];
    if (file.size > most) {
      const advice = "Shorten it, or use `workbench voices bake`.";
      return this.#say(`${file.name} has over ${most / 1e6} MB. ${advice}`, true);
    }
    try {
      this.#clip = await upload(file);
    } catch {
      return this.#say(`Cannot read ${file.name}. Give an audio file.`, true);
    }
    URL.revokeObjectURL(player.src);
    Object.assign(player, { src: URL.createObjectURL(file), hidden: false });
    this.#onChange();
    this.#say(`Name the voice and save it, to clone ${file.name}.`);
  }

  async #record() {
    const button = this.#ui.record;
    let stream;
    button.disabled = true;
    try {
      // A call's filters would change the voice.
      const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
      stream = await navigator.mediaDevices.getUserMedia({ audio });
    } catch {
      return this.#say("The browser gave no microphone. Allow it, on HTTPS or localhost.", true);
    } finally {
      button.disabled = false;
    }
    const recorder = new MediaRecorder(stream);
    const limit = setTimeout(() => recorder.stop(), 1000 * (this.#limits.max_clip_s - 1));
    recorder.ondataavailable = ({ data }) => {
      clearTimeout(limit);
      for (const track of stream.getTracks()) track.stop();
      this.#recorder = null;
      button.textContent = "Record";
      this.take(new File([data], "a recording", { type: data.type }));
    };
    recorder.start();
    this.#recorder = recorder;
    button.textContent = "End recording";
    this.#say("Recording…");
  }
}
