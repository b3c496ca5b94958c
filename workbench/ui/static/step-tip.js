// The label that gives a step's reason, and the mark on a step that the keyboard has chosen.
const UNITS = {
  conditioning: "characters or tokens",
  generation: "frames",
  vocoder: "frames",
  language: "tokens",
};
const WAITS = {
  memory: ["waiting for memory", "its next segment does not fit beside the others"],
  text: ["waiting for text", "it has used all the text that has come"],
};
const GAP_PX = 16;

export class StepTip {
  #tip;
  #mark;

  constructor(plot) {
    plot.insertAdjacentHTML(
      "afterend",
      `<i class="wb-step-mark" hidden></i>
      <div aria-live="polite" aria-atomic="true">
        <div class="wb-tip" hidden><b></b><span></span><small></small></div>
      </div>`,
    );
    this.#tip = plot.parentElement.querySelector(".wb-tip");
    this.#mark = plot.parentElement.querySelector(".wb-step-mark");
  }

  hide() {
    this.#tip.hidden = this.#mark.hidden = true;
  }

  /** `step` may be a wait. `left` and `down` are a point of the plot, which the label leaves clear. */
  show(name, step, lane, { left, down }, isMarked) {
    const [what, why, work] = describe(step, lane);
    const where = step.replica === undefined ? "" : ` · replica ${step.replica + 1}`;
    const underruns = lane.underrunS ? `. Underruns so far: ${ms(lane.underrunS)}` : "";
    const lines = [`${name} · ${what}${where}`, `Why: ${why}`, work + underruns];
    for (const [at, line] of [...this.#tip.children].entries()) {
      if (line.textContent !== lines[at]) line.textContent = lines[at]; // or it is announced again
    }
    [this.#tip.hidden, this.#mark.hidden] = [false, !isMarked];
    const { offsetWidth, offsetHeight } = this.#tip;
    const { clientWidth, clientHeight } = this.#mark.parentElement;
    const [above, below] = [down - GAP_PX - offsetHeight, down + GAP_PX];
    const isAbove = below + offsetHeight > clientHeight && above >= 0;
    this.#tip.style.left = `${Math.max(0, Math.min(left + 12, clientWidth - offsetWidth))}px`;
    this.#tip.style.top = `${isAbove ? above : below}px`;
    Object.assign(this.#mark.style, { left: `${left}px`, top: `${down}px` });
  }
}

function describe({ kind, phase, reason, units, batch, isMerged, startS, endS }, { writes }) {
  const took = ms(endS - startS);
  if (kind) return [...WAITS[kind], took];
  const how = isMerged ? `batches of up to ${batch} over` : `a batch of ${batch} that took`;
  const size = `${units} ${UNITS[writes ? "language" : phase]}, in ${how} ${took}`;
  return [writes ? `language model, ${phase}` : phase, reason, size];
}

function ms(seconds) {
  return `${Math.round(seconds * 1000)} ms`;
}
