// As I type: follows the edits of a text box, and gives each new word once it is whole.
// A letter of a script that has spaces between its words.
const LETTER = "(?:(?![\\p{sc=Han}\\p{scx=Hira}\\p{scx=Kana}\\p{sc=Thai}])[\\p{L}\\p{M}\\p{N}'’])";
const FIRST_WORD = new RegExp(`^${LETTER}*`, "u");
const LAST_WORD = new RegExp(`${LETTER}*$`, "u");
const WORDS = new RegExp(`${LETTER}+`, "gu");
const LONGEST_WORD = 60;
const WHOLE_WORDS = /^[\s\S]*[\s。！？]/;

export class Typing {
  #box;
  #onReady;
  #isOn = false;
  #seen = ""; // the box before the edit
  #selectedFrom = Infinity;
  // The part of the box that is typed and not yet taken. All the rest is old, and is not spoken.
  #start = 0;
  #end = 0;
  #corrected = ""; // the old word that the new part starts by correcting
  #isErased = false; // whether all of that word was deleted first
  #lastWord = ""; // of the text that has not ended
  #ready = ""; // taken from the box, and waiting for a request
  #isLast = false;
  #send = null;

  /** `onReady` is called when there are words to speak, and no request to send them to. */
  constructor(box, onReady) {
    this.#box = box;
    this.#onReady = onReady;
    const on = (type, handle) => box.addEventListener(type, (event) => this.#isOn && handle(event));
    on("beforeinput", () => {
      this.#selectedFrom = box.selectionStart;
    });
    on("input", ({ inputType, isComposing }) => {
      if (inputType?.startsWith("history")) return this.skipAll(); // Undo brings back old text
      this.#followEdit();
      if (!isComposing) this.#take(false);
    });
    on("compositionend", () => this.#take(false));
    on("keydown", ({ key, shiftKey, isComposing }) => {
      if (key === "Enter" && !shiftKey && !isComposing) this.#take(true);
    });
  }

  get hasWords() {
    return this.#ready !== "";
  }

  /** Turning it off ends the text, as Enter does. */
  turn(isOn) {
    if (this.#send) this.#take(true);
    this.#isOn = isOn;
    this.dropWords();
  }

  /** Counts all that the box holds as old. */
  skipAll() {
    this.#seen = this.#box.value;
    this.#start = this.#end = this.#seen.length;
    this.#corrected = this.#lastWord = "";
  }

  /** Counts all that the box holds as new. */
  rewind() {
    this.skipAll();
    this.dropWords();
    this.#start = 0;
  }

  dropWords() {
    this.#ready = "";
    this.#isLast = false;
  }

  /** Calls `send(text, last)` until Enter. Returns a function that stops it sooner. */
  sendTo(send) {
    this.#send = send;
    this.#take(this.#isLast);
    return () => {
      this.#send = null;
    };
  }

  #followEdit() {
    const before = this.#seen;
    const { from, to, added } = findEdit(before, this.#box, this.#selectedFrom);
    this.#seen = this.#box.value;
    this.#selectedFrom = Infinity;
    if (from > this.#end || to < this.#start) {
      // The visitor has moved elsewhere, so the word that they left is whole.
      if (!this.#corrected) this.#add(`${before.slice(this.#start, this.#end)} `);
      this.#start = this.#end = to;
      this.#corrected = "";
    }
    const stem = before.slice(Math.max(0, from - LONGEST_WORD), from).match(LAST_WORD)[0];
    const rest = before.slice(from).match(FIRST_WORD)[0];
    const isInOldWord = from === this.#start && stem && rest && !this.#corrected;
    if (from < this.#start || isInOldWord) {
      this.#start = from - stem.length;
      this.#corrected = stem || !added ? stem + rest : "";
      this.#isErased = false;
    }
    if (from === this.#start && to > from && !before.slice(to).match(FIRST_WORD)[0]) {
      this.#isErased = true;
      if (this.#corrected !== this.#lastWord) this.#corrected = "";
    }
    this.#end = Math.max(this.#end, to) + added - (to - from);
  }

  #take(isLast) {
    const fresh = this.#seen.slice(this.#start, this.#end);
    const whole = isLast ? fresh : (fresh.match(WHOLE_WORDS)?.[0] ?? "");
    if (whole || isLast) {
      // What was said cannot be taken back. A word is said again only if it has become another.
      const word = whole.match(FIRST_WORD)[0];
      const isSaid = this.#isErased ? this.#corrected === word : this.#corrected.startsWith(word);
      this.#add(isSaid ? whole.slice(word.length) : whole);
      const last = whole.slice(-LONGEST_WORD).match(WORDS)?.at(-1) ?? this.#lastWord;
      this.#lastWord = isLast ? "" : last;
      this.#start += whole.length;
      this.#corrected = "";
    }
    const send = this.#send;
    if (send) {
      const text = this.#ready;
      this.dropWords();
      if (isLast) this.#send = null;
      if (text || isLast) send(text, isLast);
    } else if (this.hasWords) {
      if (isLast || whole.trim()) this.#isLast = isLast;
      this.#onReady();
    }
  }

  /** Spaces and punctuation alone start no request. */
  #add(text) {
    if (this.#send || this.hasWords || /[\p{L}\p{N}]/u.test(text)) this.#ready += text;
  }
}

/** What was replaced in `before`, and by how many characters. The caret settles any doubt. */
function findEdit(before, { value, selectionEnd }, selectedFrom) {
  let kept = 0;
  const most = Math.min(before.length, value.length - selectionEnd);
  while (kept < most && before.at(-1 - kept) === value.at(-1 - kept)) kept++;
  const [to, end] = [before.length - kept, value.length - kept];
  let from = 0;
  while (from < Math.min(to, end, selectedFrom) && before[from] === value[from]) from++;
  return { from, to, added: end - from };
}
