// A card for each replica and one for their total. The chosen card is what the graphs show.
import { basisOf } from "./basis.js";
import { multiple, showBytes } from "./dom.js";

export class Replicas {
  #root;
  #onChoice;
  #chosen = null; // null for the total

  constructor(root, onChoice) {
    this.#root = root;
    this.#onChoice = onChoice;
  }

  /** The frame, with only the chosen replica's figures. */
  narrow(frame) {
    const replica = frame.replicas?.[this.#chosen];
    return replica ? { ...frame, ...(replica.reading ?? nothing(frame)) } : frame;
  }

  shows(lane) {
    return this.#chosen === null || lane.replica === this.#chosen;
  }

  draw(frame) {
    const replicas = frame.replicas ?? [];
    if (this.#root.hidden && !replicas.length) return;
    if (this.#root.children.length !== replicas.length + 1) this.#build(replicas.length);
    const up = replicas.filter(({ reading }) => reading).length;
    const cards = [
      [`All replicas · ${up} of ${replicas.length} up`, up ? frame : null],
      ...replicas.map(({ reading, restarts }, index) => [
        `Replica ${index + 1}${restarts ? ` · lost ${restarts}×` : ""}`,
        reading,
      ]),
    ];
    cards.forEach(([title, reading], index) => {
      const card = this.#root.children[index];
      const lines = [[title, basisOf(frame)].filter(Boolean).join(" · "), ...describe(reading)];
      for (const [row, text] of lines.entries()) card.children[row].textContent = text;
      card.classList.toggle("bad", !reading);
      card.setAttribute("aria-pressed", index === (this.#chosen ?? -1) + 1);
    });
  }

  #build(count) {
    this.#chosen = null;
    this.#root.hidden = !count;
    const cards = Array.from({ length: count + 1 }, (_, index) => {
      const card = document.createElement("button");
      card.innerHTML = "<b></b><small></small><small></small>";
      card.addEventListener("click", () => {
        this.#chosen = index ? index - 1 : null;
        this.#onChoice();
      });
      return card;
    });
    this.#root.replaceChildren(...cards);
  }
}

function describe(reading) {
  if (!reading) return ["restarting", ""];
  const { active, busy_share, x_realtime, memory } = reading;
  const used = `${showBytes(memory.allocated_bytes)} ${memory.kind.toUpperCase()}`;
  const speed = x_realtime ? `${multiple(x_realtime)} real time` : "idle";
  return [`${active} unfinished · busy ${Math.round(100 * busy_share)}%`, `${speed} · ${used}`];
}

/** A reading of zeros, for a replica that is down. */
function nothing({ queue, memory, budget }) {
  const zeros = (counts) => Object.fromEntries(Object.keys(counts).map((name) => [name, 0]));
  return {
    active: 0,
    waiting_for_memory: 0,
    busy_share: 0,
    x_realtime: null,
    queue: zeros(queue),
    batch: {},
    kv: {},
    memory: { ...zeros(memory), kind: memory.kind },
    budget: { ...zeros(budget), parts: zeros(budget.parts) },
  };
}
