// A line of news or an error. An error that names a wait counts it down, and goes when it is over.
import { make } from "./dom.js";

const WAIT = /(?<=Try again in )(\d+)(?= s\.)/;

export class Status {
  #element;
  #timer = null;
  #error = null;

  constructor(element) {
    this.#element = element;
  }

  /** The error that is shown, as it was first worded, or null. */
  get error() {
    return this.#error;
  }

  /** Whether the error lifts with time, whatever the visitor does. */
  get isCountingDown() {
    return this.#timer !== null;
  }

  say(message, isError = false) {
    clearInterval(this.#timer);
    this.#timer = null;
    this.#error = isError ? message : null;
    this.#element.textContent = message;
    this.#element.classList.toggle("error", isError);
    if (isError && WAIT.test(message)) this.#countDown(...message.split(WAIT));
  }

  clearError() {
    if (this.#error !== null) this.say("");
  }

  #countDown(before, seconds, ...after) {
    const dueMs = Date.now() + 1000 * seconds;
    const count = make("span", { ariaLive: "off" }, seconds); // a screen reader says it only once
    this.#element.replaceChildren(before, count, ...after);
    this.#timer = setInterval(() => {
      const leftS = Math.ceil((dueMs - Date.now()) / 1000);
      if (leftS > 0) count.textContent = leftS;
      else this.say("");
    }, 250);
  }
}
