// Text as tokens, and the strip that shows each as the server receives it, commits it, and as it is
// heard.
import { make } from "./dom.js";

const SHOWN = 600;

/** Cuts text about as a language model would: a space goes with the piece that follows it. */
export function tokenize(text) {
  return text.match(/\s*(?:[\p{L}\p{M}]{1,6}|\p{N}{1,3}|\S)|\s+/gu) ?? [];
}

/** Calls `send(token, last)` at `rate()` tokens a second. Returns a function that stops it. */
export function sendTokens(text, rate, send) {
  const tokens = tokenize(text);
  let sent = 0;
  let dueMs = performance.now();
  let timer;
  const next = () => {
    // A hidden tab's timers run once a second, so it catches up on all that is due.
    do {
      send(tokens[sent++] ?? "", sent >= tokens.length);
      dueMs += 1000 / rate();
    } while (sent < tokens.length && dueMs <= performance.now());
    if (sent < tokens.length) timer = setTimeout(next, dueMs - performance.now());
  };
  next();
  return () => clearTimeout(timer);
}

export class TokenStrip {
  #element;
  #tokens = []; // offsets count code points, as the server's do
  #firstShown = 0;
  #firstUnheard = 0;
  #length = 0;

  constructor(element) {
    this.#element = element;
  }

  reset() {
    this.#element.replaceChildren();
    this.#tokens = [];
    this.#firstShown = this.#firstUnheard = this.#length = 0;
  }

  add(text) {
    for (const piece of tokenize(text)) {
      this.#length += [...piece].length;
      this.#tokens.push({ piece, end: this.#length, node: null });
    }
  }

  /** Each argument is an offset into the text. `word` is the one being heard, if any. */
  show({ received, committed, heard, word }) {
    const tokens = this.#tokens;
    while (this.#firstUnheard - this.#firstShown > SHOWN / 2) {
      tokens[this.#firstShown++].node?.parentElement.remove();
    }
    let current = null;
    const stop = Math.min(tokens.length, this.#firstShown + SHOWN);
    for (let i = this.#firstShown; i < stop && tokens[i].end <= received; i++) {
      const token = tokens[i];
      token.node ??= this.#append(token.piece);
      let state = token.end <= committed ? "committed" : "received";
      if (token.end <= heard) {
        state = "heard";
        this.#firstUnheard = i + 1;
      }
      if (word && token.end > word.start_char && token.end <= word.end_char) {
        state = "heard now";
        current = token.node;
      }
      const className = `wb-token ${state}`;
      if (token.node.className !== className) token.node.className = className;
    }
    if (current) this.#reveal(current);
  }

  /** A token's space stays outside its box. Otherwise the box could start on the line above. */
  #append(piece) {
    const word = piece.trimStart();
    const node = make("span", {}, word);
    this.#element.append(make("span", {}, piece.slice(0, piece.length - word.length), node));
    return node;
  }

  #reveal(node) {
    const box = this.#element;
    const top = node.offsetTop - box.scrollTop;
    if (top < 0 || top > box.clientHeight - 2 * node.offsetHeight) {
      box.scrollTop = node.offsetTop - node.offsetHeight;
    }
  }
}
