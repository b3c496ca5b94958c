// The conversation with the language model. The page keeps it, and sends it with each question.
import { make } from "./dom.js";
import { keep, recall, remember } from "./stored.js";

export class Chat {
  #ui;
  #drafts;
  #turns = recall("chat") ?? []; // each has a question, and as much of its answer as was written

  /** `onClear` is called just before New chat forgets the conversation. */
  constructor(ui, drafts, onClear) {
    this.#ui = ui;
    this.#drafts = drafts;
    keep("chat.system", ui.system);
    ui.newChat.addEventListener("click", () => {
      onClear();
      this.#turns = [];
      this.#list();
    });
    this.endTurn(); // a reload may have interrupted one
  }

  show(isShown) {
    this.#ui.chat.hidden = !isShown;
    this.#list();
  }

  get context() {
    const answered = this.#turns.filter(({ answer }) => answer.trim());
    const history = answered.flatMap(({ question, answer }) => [
      { role: "user", content: question },
      { role: "assistant", content: answer },
    ]);
    return { system: this.#ui.system.value.toWellFormed() || null, history };
  }

  /** Moves the question from the box to the conversation. */
  startTurn(question) {
    this.#turns.push({ question, answer: "" });
    this.#drafts.question = "";
    this.#list();
  }

  addToAnswer(text) {
    this.#turns.at(-1).answer += text;
    this.#list();
  }

  /** A question that got no answer goes back to the box, unless another is being typed there. */
  endTurn() {
    if (this.#turns.at(-1)?.answer.trim() === "" && !this.#drafts.question) {
      this.#drafts.question = this.#turns.pop().question;
    }
    this.#list();
  }

  #list() {
    const { history, newChat } = this.#ui;
    const items = this.#turns.flatMap(({ question, answer }) => [
      make("li", { className: "user" }, question),
      ...(answer ? [make("li", { className: "assistant" }, answer)] : []),
    ]);
    history.replaceChildren(...items);
    history.scrollTop = history.scrollHeight;
    newChat.disabled = this.#turns.length === 0;
    remember("chat", this.#turns);
  }
}
