// The page's one connection. JSON messages are events by their `type`; binary ones are `audio`.
// `refused` says why the server will not have the page, and `closed` follows it.
import { isServed, openHttpSocket, openSocket } from "./transports.js";

const RETRY_MS = 1000;
const ONCE = { once: true };
const TOKEN = "workbench-visitor";

export class Connection {
  #listeners = new Map();
  #token = visitorToken();
  #send = null;
  #prepare;

  /** Whether it runs over plain HTTP, because no WebSocket got through. */
  isFallback = false;

  /** Whether the server wants a key or a login that this browser no longer has. */
  isSignedOut = false;

  /** `prepare` is awaited before each attempt but the first. */
  constructor(url, prepare = () => {}) {
    this.#prepare = prepare;
    this.#keepOpen(url);
  }

  get isOpen() {
    return this.#send !== null;
  }

  on(type, listener) {
    this.#listeners.set(type, [...(this.#listeners.get(type) ?? []), listener]);
  }

  /** While disconnected, it drops the message and emits `closed`, so nothing awaits a reply. */
  send(message) {
    if (this.#send) this.#send(JSON.stringify(message));
    else queueMicrotask(() => this.#emit({ type: "closed" }));
  }

  /** Tries a WebSocket first each time, so that a restart does not leave the page on HTTP. */
  async #keepOpen(url) {
    for (;;) {
      this.isSignedOut = false;
      for (const open of [openSocket, openHttpSocket]) {
        this.isFallback = open === openHttpSocket;
        await open(url, (data, send) => this.#receive(data, send));
        if (this.isOpen) break;
      }
      this.#send = null;
      this.#emit({ type: "closed" });
      // Trying again cannot help, unless the visitor has been away to sign in from another tab.
      if (this.isSignedOut)
        await new Promise((resolve) => addEventListener("focus", resolve, ONCE));
      // Poll /health, not the socket: browsers delay a WebSocket more after each failure.
      do await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      while (!(await isServed(new URL("../health", url))));
      await this.#prepare();
    }
  }

  #receive(data, send) {
    if (!this.isOpen) {
      const first = JSON.parse(data);
      if (first.type !== "hello") {
        this.isSignedOut = Boolean(first.isSignedOut);
        return this.#emit({ ...first, type: "refused" });
      }
      this.#send = send;
      this.send({ type: "identify", token: this.#token });
    }
    if (typeof data === "string") {
      this.#emit(JSON.parse(data));
    } else {
      const utterance = new DataView(data).getUint32(0, true);
      this.#emit({ type: "audio", utterance, samples: new Int16Array(data, 4) });
    }
  }

  #emit(message) {
    for (const listener of this.#listeners.get(message.type) ?? []) listener(message);
  }
}

export function forgetVisitor() {
  localStorage.removeItem(TOKEN);
}

function visitorToken() {
  const bytes = [...crypto.getRandomValues(new Uint8Array(16))];
  const fresh = bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  try {
    if (!localStorage.getItem(TOKEN)) localStorage.setItem(TOKEN, fresh);
    return localStorage.getItem(TOKEN);
  } catch {
    return fresh; // a frame on another site may have no storage
  }
}
