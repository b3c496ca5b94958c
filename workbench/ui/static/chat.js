// The conversation with the language model. The page keeps it, and sends it with each question.
import { make } from "./dom.js";

const FIRST_QUESTION = "Why is the sea salty?";

export class Chat {
  #ui;
  #turns = [];
  #otherText = FIRST_QUESTION;

  constructor(ui) {
    this.#ui = ui;
    ui.newChat.addEventListener("click", () => {
      this.#turns = [];
      this.#list();
    });
  }

  /** Swaps the text box between the question and the text to speak. */
  show(isShown) {
    const { chat, text } = this.#ui;
    if (chat.hidden !== isShown) return;
    chat.hidden = !isShown;
    text.placeholder = isShown ? "Ask something" : "";
    [text.value, this.#otherText] = [this.#otherText, text.value];
  }

  get context() {
    return { system: this.#ui.system.value.toWellFormed() || null, history: this.#turns };
  }

  remember(question, answer) {
    const { text, chat } = this.#ui;
    this.#turns.push({ role: "user", content: question }, { role: "assistant", content: answer });
    if (!chat.hidden && text.value === question) text.value = "";
    this.#list();
  }

  #list() {
    const { history, newChat } = this.#ui;
    const item = ({ role, content }) => make("li", { className: role }, content);
    history.replaceChildren(...this.#turns.map(item));
    history.scrollTop = history.scrollHeight;
    newChat.disabled = this.#turns.length === 0;
  }
}
