// What the graphs share: colours from the style sheet, and one way to draw.
export const PHASES = ["conditioning", "generation", "vocoder"];
export const SERIES = [...PHASES, "language"]; // the language model's steps, of either phase
export const INTERRUPTIONS = { loading: "load or bake", not_running: "not running" };

const COLOURS = [
  ...SERIES,
  ...["waiting", "playback", "underrun", "own-playback", "own-band", "future"],
  ...["accent", "muted", "grid", "text", "memory", "kv-free"],
  ...["text-wait", "loading-band", "not_running-band", "chosen"],
];

export function readLook(element) {
  const style = getComputedStyle(element);
  const colours = COLOURS.map((name) => [name, style.getPropertyValue(`--wb-${name}`).trim()]);
  return { ...Object.fromEntries(colours), font: style.fontFamily };
}

export function baseLayout(look, size, margin) {
  const axis = () => ({ type: "linear", gridcolor: look.grid, zeroline: false, fixedrange: true });
  return {
    ...size,
    margin: { ...margin, pad: 3, autoexpand: false },
    xaxis: axis(),
    yaxis: axis(),
    font: { family: look.font, size: 11, color: look.muted },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
  };
}

const drawn = new WeakMap(); // element -> its size, and its figure without the points

const IN_PLACE = {
  mode: "immediate",
  transition: { duration: 0 },
  frame: { duration: 0, redraw: false },
};

/** Draws the figure once, and from then on sends Plotly only the points, until its look changes. */
export function draw(plotly, element, traces, layout) {
  const look = JSON.stringify([layout, traces.map(({ x, y, ...style }) => style)]);
  const [last, size] = [drawn.get(element), `${layout.width}x${layout.height}`];
  drawn.set(element, { look, size });
  if (last?.look === look) {
    const data = traces.map(({ x, y }) => ({ x, y }));
    plotly.animate(element, { data }, IN_PLACE).catch(() => {}); // rejected if the next overtakes it
  } else {
    // On a moving graph, `react` can leave the clip and the labels at the old size.
    plotly[last?.size === size ? "react" : "newPlot"](element, traces, layout, {
      staticPlot: true,
    });
  }
}
