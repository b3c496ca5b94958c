// The live view's tiles, graphs and keys, before any frame has come.
import { BANDS } from "./memory-chart.js";
import { INTERRUPTIONS, SERIES } from "./plots.js";

const heading = (title) => `<h2><span>${title}</span><em class="wb-basis"></em></h2>`;
const tile = (name, label) => `
  <div class="wb-card wb-tile" data-tile="${name}">
    ${heading(label)}<p><b>–</b><span></span></p><small></small>
  </div>`;
// An entry is a name and its colour, or one word for both.
const keyItem = ([name, colour = name]) =>
  `<li data-key="${name}"><i style="background: var(--wb-${colour})"></i>${name}</li>`;
const key = (entries) =>
  `<ul class="wb-key">${entries.map((entry) => keyItem([entry].flat())).join("")}</ul>`;
const ARROWS = `<svg viewBox="0 0 12 12" aria-hidden="true">
  <path d="M7 1h4v4M11 1 7 5M5 11H1V7M1 11l4-4"/><path d="M11 5H7V1M7 5l4-4M1 7h4v4M5 7l-4 4"/></svg>`;
const chart = (name, title, aside) => `
  <div class="wb-card wb-chart" data-chart="${name}">
    <div class="wb-heading">${heading(title)}${aside}</div>
    <button type="button" class="wb-expand" aria-label="Expand ${title}" aria-pressed="false"
      title="Fill the view with this graph, or show them all">${ARROWS}</button>
    <div class="wb-plot"><div role="img" aria-label="${title}: nothing yet."></div></div>
  </div>`;
const MEMORY_KEY = [
  ...BANDS.map((band) => band.slice(1)),
  ["measured", "text"],
  ["predicted", "text"],
  ["budget", "underrun"],
];
const LANE_KEY = [
  ...["waiting", ["waits for text", "text-wait"], ["waits for memory", "memory"]],
  ...[...SERIES, "playback", "underrun"],
  ...Object.entries(INTERRUPTIONS).map(([cause, name]) => [name, `${cause}-band`]),
];
const LANE_TOOLS =
  '<div class="wb-viewport" role="group" aria-label="Time shown"></div><small></small>';

export const markup = (words) => `
  <p class="wb-card wb-alert" role="alert" hidden></p>
  <p class="wb-simulated" hidden></p>
  <div class="wb-tiles">
    ${tile("first", words.first)}${tile("speed", "× real time")}
    ${tile("smooth", "Smooth streams")}${tile("buffered", "Audio buffered")}
  </div>
  <div class="wb-replicas" role="group" aria-label="Replicas" hidden></div>
  ${chart("timeline", "Requests", LANE_TOOLS + key(LANE_KEY))}
  <div data-explanation hidden></div>
  <div class="wb-charts">
    ${chart("queue", "Queue depth", key(SERIES))}${chart("batch", "Batch size", key(SERIES))}
    ${chart("kv", "KV cache, tokens", "<small></small>")}
    ${chart("memory", "Memory", `<small></small>${key(MEMORY_KEY)}`)}
  </div>`;
