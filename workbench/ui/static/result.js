// A result of the lab, on the page or in a report: its figures, its worst requests, and a replay.
import { badge } from "./basis.js";
import { make, makeTable, pauseClips } from "./dom.js";
import { readLook } from "./plots.js";
import { Replay } from "./replay.js";
import { drawCurve, drawWaits } from "./result-charts.js";

const card = (title, ...children) =>
  make("div", { className: "wb-card" }, make("h2", {}, title), ...children);

export class ResultView {
  #root;
  #plotly;
  #replay = null;
  #resizing = null;

  constructor(root, plotly) {
    this.#root = root;
    this.#plotly = plotly;
    root.className = "wb-outcome";
    document.addEventListener("play", ({ target }) => pauseClips(target), true);
  }

  show(result) {
    const { verdict, findings, table, curve, runs } = result;
    this.#replay?.close();
    this.#resizing?.disconnect();
    for (const old of this.#root.querySelectorAll(".js-plotly-plot")) this.#plotly.purge(old);

    const plot = make("div", {});
    const frame = make("div", { className: "wb-plot" }, plot);
    const title = curve ? "First audio against load" : "Each listener's wait, with its gaps";
    const basis = result.basis === "measured" ? "" : result.basis;
    const heard = runs.filter(({ worst }) => worst);
    const stage = make("div", { className: "wb-replay" });
    this.#root.replaceChildren(
      make(
        "div",
        { className: "wb-card wb-summary" },
        make("p", { className: "wb-conclusion" }, verdict),
        make("div", { className: "wb-figures" }, badge(basis), makeTable(table)),
        make("div", { className: "wb-curve" }, make("h2", {}, title, badge(basis)), frame),
        make("small", {}, ...findings.map((line) => make("span", {}, line))),
      ),
      heard.length ? card("The worst-served request, as it was heard", ...worstRows(heard)) : "",
      stage,
    );
    this.#resizing = new ResizeObserver(() => {
      const size = { width: frame.clientWidth, height: frame.clientHeight };
      const draw = curve ? drawCurve : drawWaits;
      if (size.width) draw(this.#plotly, plot, curve ?? runs, readLook(frame), size);
    });
    this.#resizing.observe(frame);
    const recorded = runs.filter(({ frames }) => frames.length);
    const focus = result.focus && { ...result.focus, run: runs[result.focus.run] };
    this.#replay = recorded.length
      ? new Replay(stage, this.#plotly, recorded, result, focus)
      : null;
  }
}

/** All of the strips have one scale, so that they can be compared by eye. */
function worstRows(runs) {
  const lengthS = ({ worst: { spans } }) => (spans.at(-1)?.[2] ?? 0) - (spans[0]?.[1] ?? 0);
  const longestS = Math.max(...runs.map(lengthS));
  const percent = (seconds) => `${(100 * seconds) / longestS}%`;
  return runs.map(({ name, worst }) => {
    const bars = worst.spans.map(([title, startS, endS]) =>
      make("i", { title, className: title, style: `width: ${percent(endS - startS)}` }),
    );
    const head = make("b", {});
    const audio = make("audio", {
      controls: true,
      src: worst.audio,
      ariaLabel: `Worst of ${name}`,
    });
    audio.addEventListener("timeupdate", () => {
      head.style.left = percent(audio.currentTime);
    });
    const words = make("p", { title: worst.text }, make("strong", {}, name), ` · ${worst.summary}`);
    const strip = make("div", { className: "wb-spans" }, ...bars, head);
    return make("div", { className: "wb-worst" }, make("div", {}, words, strip), audio);
  });
}
