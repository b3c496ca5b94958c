// The words that mark a simulation's figures, wherever they are shown.
import { make } from "./dom.js";

/** "estimated" or "calibrated", or "" for a frame that was measured. */
export function basisOf({ memory }) {
  return memory.simulated?.match(/.*, (estimated|calibrated)(,|$)/)?.[1] ?? "";
}

/** A sentence for a simulated frame, from its device's label, such as "H100, estimated". */
export function describeSimulation(frame) {
  const [label, basis] = [frame.memory.simulated, basisOf(frame)];
  if (!basis) return "";
  const end = label.match(/, estimated, (hopeful|cautious)/)?.[1];
  const source =
    basis === "calibrated"
      ? "Steps take the times of an earlier calibration."
      : `It is ${end ? `the ${end} end` : "the middle"} of a range, from the card's data sheet.`;
  return `Simulated: ${label}. Nothing here is measured. ${source}`;
}

/** The words of a badge for a result's `basis`, which are none if it was measured. */
export function basisNote(basis) {
  return basis === "measured" ? "" : `simulated, ${basis}`;
}

/** A mark for a heading. With no `basis` it is empty, and takes no room. */
export function badge(basis = "") {
  return make("em", { className: "wb-basis" }, basis);
}
