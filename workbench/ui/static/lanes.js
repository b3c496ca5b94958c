// One lane for each request, built from the engine's records. Times are on the server's clock.
export const WINDOW_S = 12; // what the graphs show at first, and what the tiles count
export const KEPT_S = 300;
export const MAX_ROWS = 72; // that are drawn

const MAX_ENDED_LANES = 10_000;
const MAX_OLD_STEPS = 100_000; // older than WINDOW_S. Beyond this, neighbours are merged
const SPANS = ["steps", "playback", "underruns", "memoryWaits", "textWaits"];
const WAITS = { memory: "memoryWaits", text: "textWaits" };

export class Lanes {
  #bySerial = new Map();
  #rows = []; // the latest lane of each
  #dry = [];

  /** Times in which the engine loaded a model or a voice, or its process did not run. */
  interruptions = [];

  get(serial) {
    return this.#bySerial.get(serial);
  }

  /** In order of arrival. */
  between(fromS, toS) {
    const all = [...this.#bySerial.values()];
    return all.filter((lane) => lane.arrivedS <= toS && lastMoment(lane) >= fromS);
  }

  /** It ignores kinds of event that it does not know. */
  add({ events, dry = [], reported = [] }) {
    for (const event of events) {
      if (event.kind === "arrival") this.#open(event.serial, event.at_s, event).sawArrival = true;
      else if (event.kind === "step") this.#addStep(event);
      else if (Object.hasOwn(WAITS, event.kind)) this.#noteWait(event);
      else if (event.kind === "departure") this.#close(event);
      else if (event.kind === "interruption") {
        const { cause, start_s: startS, end_s: endS, replica } = event;
        this.interruptions.push({ cause, startS, endS, replica });
      }
    }
    for (const [serial, dryAtS] of reported) {
      const lane = this.get(serial);
      const last = lane?.playback.at(-1);
      if (last && !lane.isSilenced) last.endS = Math.max(last.startS, dryAtS);
    }
    for (const lane of this.#dry) lane.dryS = 0;
    this.#dry = dry.flatMap(([serial, dryS]) => {
      const lane = this.get(serial);
      return lane ? Object.assign(lane, { dryS }) : [];
    });
  }

  /** Drops what `isKept(startS, endS)` refuses, and then whatever is over the limits. */
  trim(nowS, isKept, ownSerials) {
    const recentS = nowS - WINDOW_S;
    const keep = (spans) => spans.filter(({ startS, endS }) => isKept(startS, endS));
    const ended = [];
    for (const lane of this.#bySerial.values()) {
      if (!isKept(lane.arrivedS, lastMoment(lane))) {
        this.#bySerial.delete(lane.serial);
        continue;
      }
      if (!isKept(lane.arrivedS, lane.arrivedS))
        for (const name of SPANS) lane[name] = keep(lane[name]);
      if (ownSerials.has(lane.serial)) continue;
      if (lane.row >= MAX_ROWS) lane.steps = lane.steps.filter(({ endS }) => endS >= recentS);
      if (lastMoment(lane) < recentS) ended.push(lane);
    }
    ended.sort((a, b) => (b.row >= MAX_ROWS) - (a.row >= MAX_ROWS)); // undrawn ones go first
    for (const { serial } of ended.slice(0, -MAX_ENDED_LANES)) this.#bySerial.delete(serial);
    this.interruptions = keep(this.interruptions);

    const lanes = [...this.#bySerial.values()];
    const countOld = (sum, { steps }) => steps.reduce((n, { endS }) => n + (endS < recentS), sum);
    for (let withinS = 0.1; withinS < KEPT_S; withinS *= 2) {
      if (lanes.reduce(countOld, 0) <= MAX_OLD_STEPS) break;
      for (const lane of lanes) lane.steps = merged(lane.steps, withinS, recentS);
    }
  }

  #open(serial, atS, { writes }) {
    // A lane keeps its row for life, and takes the first row that is free.
    const free = this.#rows.findIndex((lane) => lastMoment(lane) <= atS);
    const lane = {
      serial,
      row: free < 0 ? this.#rows.length : free,
      writes, // a language model's request, which has no audio
      arrivedS: atS,
      ...Object.fromEntries(SPANS.map((name) => [name, []])),
      underrunS: 0,
      dryS: 0, // an underrun that is still going on
    };
    this.#rows[lane.row] = lane;
    this.#bySerial.set(serial, lane);
    return lane;
  }

  /** A live simulation merges the generation steps of a frame, and gives their largest batch. */
  #addStep({ phase, writes, reason, start_s: startS, end_s: endS, rows, replica, ...more }) {
    const { batch = rows.length, is_merged: isMerged } = more;
    for (const [serial, units, audioS, underrunS, dryAtS] of rows) {
      const lane = this.get(serial) ?? this.#open(serial, startS, { writes });
      if (writes) lane.firstStepS ??= startS;
      lane.replica = replica;
      lane.steps.push({ phase, reason, startS, endS, units, batch, isMerged, replica });
      if (!audioS) continue;
      lane.firstAudioS ??= endS;
      const fromS = dryAtS - audioS;
      if (underrunS) lane.underruns.push({ startS: fromS - underrunS, endS: fromS });
      lane.underrunS += underrunS;
      const last = lane.playback.at(-1);
      if (last && fromS - last.endS < 0.001) last.endS = dryAtS;
      else lane.playback.push({ startS: fromS, endS: dryAtS });
    }
  }

  #noteWait({ kind, serial, at_s, is_waiting }) {
    const waits = this.get(serial)?.[WAITS[kind]];
    const isOpen = waits?.at(-1)?.endS === Infinity;
    if (is_waiting && !isOpen) waits?.push({ kind, startS: at_s, endS: Infinity });
    else if (isOpen && !is_waiting) waits.at(-1).endS = at_s;
  }

  #close({ serial, at_s, reason }) {
    const lane = this.get(serial);
    if (!lane) return;
    lane.endedS = at_s;
    for (const kind of Object.keys(WAITS)) this.#noteWait({ kind, serial, at_s });
    if (reason === "aborted") silence(lane, at_s);
  }
}

/** Its listener has gone, so audio beyond this moment is never played. */
export function silence(lane, atS) {
  if (!lane) return;
  lane.isSilenced = true;
  lane.playback = lane.playback.filter(({ startS }) => startS < atS);
  for (const span of lane.playback) span.endS = Math.min(span.endS, atS);
}

export function lastMoment(lane) {
  return Math.max(lane.endedS ?? Infinity, lane.playback.at(-1)?.endS ?? 0);
}

/** Before `beforeS`, the steps of a phase that start in the same `withinS` become one. */
function merged(steps, withinS, beforeS) {
  const latest = {};
  const slot = ({ startS }) => Math.floor(startS / withinS);
  return steps.filter((step) => {
    const into = latest[step.phase];
    if (!into || step.endS >= beforeS || slot(into) !== slot(step)) {
      latest[step.phase] = step;
      return true;
    }
    into.endS = step.endS;
    into.units += step.units;
    into.batch = Math.max(into.batch, step.batch);
    into.isMerged = true;
    return false;
  });
}
