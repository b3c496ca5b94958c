// Why one request waited: a sentence, its waits divided among causes, and what would have helped.
import { badge, basisNote } from "./basis.js";
import { duration, make, makeTable } from "./dom.js";
import { Latest } from "./questions.js";

const MAX_WAITS = 6; // rows of bars. The shorter gaps share the last
const WHAT_IF = "What would have helped?";

const colour = (cause) => `var(--wb-cause-${CSS.escape(cause)}, var(--wb-waiting))`;

export class ExplanationCard {
  #root;
  #title = make("span", {});
  #basis = badge();
  #sentence = make("p", { role: "status" });
  #body = make("div", { className: "wb-causes" });
  #helped = make("div", { className: "wb-helped", ariaLive: "polite" });
  #whatIf = make("button", { type: "button", hidden: true }, WHAT_IF);
  #explaining = new Latest();
  #simulating = new Latest();
  #source = null;

  /** `buttons` go beside its own. */
  constructor(root, onClose, ...buttons) {
    this.#root = root;
    const close = make("button", { type: "button" }, "Close");
    const actions = make("div", { className: "wb-small-buttons" }, this.#whatIf, ...buttons, close);
    const heading = make("h2", {}, this.#title, this.#basis);
    Object.assign(root, { className: "wb-card wb-explanation", role: "region", hidden: true });
    root.ariaLabel = "Explanation";
    root.append(make("div", { className: "wb-heading" }, heading, actions));
    root.append(this.#sentence, this.#body, this.#helped);
    close.addEventListener("click", onClose);
    root.addEventListener("keydown", ({ key }) => key === "Escape" && onClose());
    this.#whatIf.addEventListener("click", () =>
      this.#whatIf.textContent === WHAT_IF ? this.#simulate() : this.#showHelped(),
    );
  }

  /** `source` has `explain(signal)`, and may have `whatIf(signal)` and a note for while it is `waiting`. */
  open(name, source) {
    this.close();
    this.#source = source;
    this.#root.hidden = false;
    this.#title.textContent = name;
    this.#say(source.waiting ?? "Explaining…", "is-waiting");
    const show = (explanation) => {
      const { id, summary, basis } = explanation;
      this.#title.textContent = [name, id].filter(Boolean).join(" · ");
      this.#basis.textContent = basisNote(basis);
      this.#say(summary, "");
      this.#body.replaceChildren(waitBars(explanation), causeList(explanation));
      this.#whatIf.hidden = !source.whatIf;
      this.#reveal(this.#root);
    };
    this.#explaining.run(source.explain, show, (message) => this.#say(message, "error"));
  }

  close() {
    this.#explaining.cancel();
    this.#showHelped();
    this.#root.hidden = this.#whatIf.hidden = true;
    this.#basis.textContent = "";
    this.#body.replaceChildren();
  }

  /** An answer may come late, when the user has moved on to something else. */
  #reveal(part) {
    if (this.#root.parentElement.matches(":focus-within"))
      part.scrollIntoView({ block: "nearest" });
  }

  #say(textContent, className) {
    Object.assign(this.#sentence, { textContent, className });
  }

  #simulate() {
    const note = make(
      "p",
      { className: "is-waiting" },
      "Simulating that minute under other settings…",
    );
    this.#helped.replaceChildren(note);
    this.#whatIf.textContent = "Cancel";
    const show = ({ summary, basis, table }) => {
      this.#showHelped(
        make("h2", {}, "What would have helped", badge(basisNote(basis))),
        make("p", {}, summary),
        table.rows.length ? make("div", { className: "wb-figures" }, makeTable(table)) : "",
      );
      this.#reveal(this.#helped);
    };
    const fail = (message) => this.#showHelped(make("p", { className: "error" }, message));
    this.#simulating.run(this.#source.whatIf, show, fail);
  }

  /** It also cancels a simulation that is running. */
  #showHelped(...parts) {
    this.#simulating.cancel();
    this.#whatIf.textContent = WHAT_IF;
    this.#helped.replaceChildren(...parts);
  }
}

/** A bar for the wait for first audio and for each gap, all on one scale. */
function waitBars({ waits, causes }) {
  const labels = new Map(causes.map(({ cause, label }) => [cause, label]));
  const [first, ...gaps] = waits;
  const longest = gaps.toSorted((a, b) => b.seconds - a.seconds);
  const rest = waits.length > MAX_WAITS ? longest.slice(MAX_WAITS - 2) : [];
  const named = (wait) =>
    wait.name === "gap" ? `gap at ${duration(wait.start_s - first.start_s)}` : wait.name;
  const rows = waits
    .filter((wait) => !rest.includes(wait))
    .map((wait) => ({ ...wait, name: named(wait) }));
  if (rest.length) rows.push(together(rest));
  const mostS = Math.max(...rows.map(({ seconds }) => seconds)) || 1;
  const cells = rows.flatMap(({ name, seconds, causes }) => {
    const parts = Object.entries(causes).map(([cause, partS]) => {
      const part = make("i", { title: `${labels.get(cause) ?? cause}: ${duration(partS)}` });
      Object.assign(part.style, { width: `${(100 * partS) / mostS}%`, background: colour(cause) });
      return part;
    });
    const ariaLabel = parts.map(({ title }) => title).join(", ");
    const bar = make("div", { role: "img", ariaLabel }, ...parts);
    return [make("span", {}, name), make("b", {}, duration(seconds)), bar];
  });
  return make("div", { className: "wb-waits" }, ...cells);
}

function together(gaps) {
  const sum = { name: `${gaps.length} other gaps`, seconds: 0, causes: {} };
  for (const { seconds, causes } of gaps) {
    sum.seconds += seconds;
    for (const [cause, partS] of Object.entries(causes))
      sum.causes[cause] = (sum.causes[cause] ?? 0) + partS;
  }
  return sum;
}

function causeList({ causes }) {
  const shown = causes.filter(({ seconds }) => seconds >= 0.0005);
  const items = shown
    .sort((a, b) => b.seconds - a.seconds)
    .map(({ cause, label, seconds, detail }) => {
      const mark = make("i", {});
      mark.style.background = colour(cause);
      const words = make("span", {}, label, detail ? make("small", {}, detail) : "");
      return make("li", {}, mark, make("b", {}, duration(seconds)), words);
    });
  return make("ul", { ariaLabel: "Causes" }, ...items);
}
