// `LiveView` and `SpeechPlayer` in another Gradio app. Each engine serves its own copy of this
// module, so an engine's components share the one connection below.
import { ComponentPlayer } from "./component-player.js";
import { Connection } from "./connection.js";
import { wireConnectionNotice } from "./connection-notice.js";
import { make } from "./dom.js";
import { WINDOW_S } from "./lanes.js";
import { LiveView, loadPlotly } from "./live-view.js";
import { Questions } from "./questions.js";
import { followTheme } from "./widget.page.js";

const connects = new Set(); // a restarted app has our routes only after one of these is called
const connection = new Connection(new URL("../live", import.meta.url), () =>
  Promise.allSettled([...connects].map((connect) => connect())),
);
const questions = new Questions((message) => connection.send(message));
connection.on("answer", (reply) => questions.receive(reply));
connection.on("closed", () => questions.failAll("The connection was lost."));

const frames = []; // the latest, for a view that is shown later
let greeting = null;
let speaker = null; // the listener of the player that started last
let plotly = null;
connection.on("hello", (hello) => {
  [greeting, speaker, frames.length] = [hello, null, 0];
});
connection.on("frame", (frame) => {
  frames.push(frame);
  while (frames[0].now_s < frame.now_s - 2 * WINDOW_S) frames.shift();
});
const own = {
  get serial() {
    return speaker?.serial ?? null;
  },
  get hearing() {
    return speaker?.hearing;
  },
  get bufferedS() {
    return speaker?.bufferedS ?? 0;
  },
};

export async function startView(element, { connect }) {
  plotly ??= loadPlotly(new URL("../plotly.min.js", import.meta.url));
  if (connection.isOpen) connection.send({ type: "watch" });
  let view = null;
  const root = await attach(element, connect, () => view?.redraw());
  const box = root.appendChild(make("div", {}));
  view = new LiveView(box, await plotly, own, (serial) => questions.about({ serial }));
  if (greeting) view.reset(greeting);
  view.catchUp(frames);
  connection.on("hello", (hello) => view.reset(hello));
  connection.on("frame", (frame) => element.isConnected && view.add(frame));
}

export async function startPlayer(element, { connect, props, watch }) {
  const player = new ComponentPlayer(await attach(element, connect), connection, (listener) => {
    speaker = listener;
  });
  const play = () => player.play(props.value?.ticket ?? null);
  watch("value", play);
  play();
  // Gradio says nothing when it removes a component, but its size then changes.
  new ResizeObserver(() => element.isConnected || player.play(null)).observe(element);
}

/** A shadow root keeps our styles and the app's apart, and Gradio's updates out. */
async function attach(element, connect, onTheme = () => {}) {
  connects.add(connect);
  const root = make("div", { className: "wb" });
  const frame = make("div", {}, make("div", { id: "workbench" }, root));
  const styles = make("link", {
    rel: "stylesheet",
    href: new URL("../styles.css", import.meta.url),
  });
  const loaded = new Promise((resolve) =>
    Object.assign(styles, { onload: resolve, onerror: resolve }),
  );
  element.attachShadow({ mode: "open" }).append(styles, frame);
  followTheme(frame, onTheme);
  wireConnectionNotice(root, connection);
  await loaded;
  return root;
}
