// A button for when the browser holds sound back until a click. It floats over the document and has
// its own style, so it works in our page, in someone else's app and in a notebook.
const START_MS = 600; // sound that has not started by then is being held back
const STYLE = `position: fixed; z-index: 2147483647; inset: auto 0 24px; width: fit-content;
  margin: auto; padding: 12px 22px; border: 2px solid #fff; border-radius: 24px; color: #fff;
  background: #4338ca; box-shadow: 0 4px 18px #0006; font: 600 15px system-ui; cursor: pointer`;

export class SoundButton {
  #button = document.createElement("button");
  #timer = null;

  constructor(onClick) {
    Object.assign(this.#button, { type: "button", textContent: "Turn the sound on" });
    this.#button.style.cssText = STYLE;
    this.#button.addEventListener("click", onClick);
  }

  /** `isWaiting` is whether there is audio to play, and it is not playing. */
  update(isWaiting) {
    if (isWaiting) {
      this.#timer ??= setTimeout(() => document.body.append(this.#button), START_MS);
    } else {
      clearTimeout(this.#timer);
      this.#timer = null;
      this.#button.remove();
    }
  }
}
