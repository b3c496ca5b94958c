// Questions to the server or the kernel. Each has a number, which its answer repeats.
export class Questions {
  #send;
  #open = new Map();
  // Every browser that shows a notebook gets all of its kernel's answers, so they count apart.
  #count = Math.floor(Math.random() * 2 ** 31);

  constructor(send) {
    this.#send = send;
  }

  /** Resolves with the answer, or rejects with the refusal. `signal` cancels the question. */
  ask(question, signal) {
    const number = ++this.#count;
    return new Promise((resolve, reject) => {
      this.#open.set(number, { resolve, reject });
      signal.addEventListener("abort", () => {
        if (!this.#open.delete(number)) return;
        this.#send({ type: "question cancel", number });
        reject(signal.reason);
      });
      this.#send({ ...question, number });
    });
  }

  receive({ number, answer, error }) {
    const waiting = this.#open.get(number);
    this.#open.delete(number);
    if (error) waiting?.reject(new Error(error));
    else waiting?.resolve(answer);
  }

  failAll(error) {
    for (const number of this.#open.keys()) this.receive({ number, error });
  }

  /** What an `ExplanationCard` needs. `subject` names the request, as the other side knows it. */
  about(subject) {
    return {
      explain: (signal) => this.ask({ type: "explain", ...subject }, signal),
      whatIf: (signal) => this.ask({ type: "what if", ...subject }, signal),
    };
  }
}

/** Runs one piece of work at a time: a new one cancels the last. */
export class Latest {
  #control = null;

  /** Calls `show(value)` or `fail(message)`, unless it has been cancelled by then. */
  async run(work, show, fail) {
    this.cancel();
    this.#control = new AbortController();
    const { signal } = this.#control;
    const [outcome] = await Promise.allSettled([work(signal)]);
    if (signal.aborted) return;
    if (outcome.status === "fulfilled") show(outcome.value);
    else fail(outcome.reason.message);
  }

  cancel() {
    this.#control?.abort();
  }
}
