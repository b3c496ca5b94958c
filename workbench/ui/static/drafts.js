// The text box holds one of two drafts: the text to speak, or a question. Both outlast a reload.
import { recall, remember } from "./stored.js";

const FIRST_QUESTION = "Why is the sea salty?";

export class Drafts {
  #ui;
  #onReplace;
  #shown = "text";
  // Once a file is opened, a draft also has `other`, which Undo and Redo swap with its `value`.
  #drafts;

  /** `onReplace` is called when the box changes other than by the visitor's typing. */
  constructor(ui, onReplace) {
    this.#ui = ui;
    this.#onReplace = onReplace;
    this.#drafts = {
      text: recall("draft.text") ?? { value: ui.text.value },
      question: recall("draft.question") ?? { value: FIRST_QUESTION },
    };
    ui.text.addEventListener("input", () => {
      this.#change(this.#shown, { value: ui.text.value, isFile: false });
    });
    ui.text.addEventListener("fileopen", ({ detail: text }) => {
      // An unedited file can be opened again, so Undo goes back to what was typed before it.
      const { value, other, isFile } = this.#drafts[this.#shown];
      this.#replace({ value: text, other: isFile ? other : value, isFile: true, isUndone: false });
    });
    ui.undoOpen.addEventListener("click", () => {
      const { value, other, isUndone } = this.#drafts[this.#shown];
      this.#replace({ value: other, other: value, isFile: false, isUndone: !isUndone });
    });
  }

  get text() {
    return this.#drafts.text.value;
  }

  get question() {
    return this.#drafts.question.value;
  }

  set question(value) {
    this.#change("question", { value, isFile: false });
    if (this.#shown === "question") this.show("question");
  }

  /** Puts the "text" or the "question" in the box. */
  show(name) {
    const { text, undoOpen } = this.#ui;
    const { value, other, isUndone } = this.#drafts[name];
    this.#shown = name;
    if (text.value !== value) text.value = value;
    text.placeholder = name === "question" ? "Ask something" : "";
    undoOpen.hidden = other === undefined;
    undoOpen.textContent = isUndone ? "Redo" : "Undo";
    undoOpen.title = `Bring back the text from before ${isUndone ? "Undo" : "the file was opened"}`;
    this.#onReplace();
  }

  #replace(fields) {
    this.#change(this.#shown, fields);
    this.show(this.#shown);
  }

  #change(name, fields) {
    remember(`draft.${name}`, Object.assign(this.#drafts[name], fields));
  }
}
