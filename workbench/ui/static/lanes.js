// One lane for each request, built from the engine's records. Times are on the server's clock.
export const WINDOW_S = 12;

export class Lanes {
  #bySerial = new Map();

  get all() {
    return [...this.#bySerial.values()];
  }

  get(serial) {
    return this.#bySerial.get(serial);
  }

  add({ events, now_s, dry = [] }) {
    for (const event of events) {
      if (event.kind === "arrival") this.#open(event.serial, event.at_s, event).sawArrival = true;
      else if (event.kind === "step") this.#addStep(event);
      else if (event.kind === "memory") this.#noteWait(event);
      else if (event.kind === "departure") this.#close(event);
    }
    const oldest = now_s - WINDOW_S;
    const dryS = new Map(dry);
    for (const lane of this.#bySerial.values()) {
      lane.dryS = dryS.get(lane.serial) ?? 0; // an underrun that is still going on
      if (lastMoment(lane) < oldest) this.#bySerial.delete(lane.serial);
      for (const list of [lane.steps, lane.playback, lane.underruns, lane.memoryWaits]) {
        while (list[0]?.endS < oldest) list.shift();
      }
    }
  }

  #open(serial, atS, { writes }) {
    // A lane keeps its row for life, and takes the first row that is free.
    const taken = new Set(this.all.filter((lane) => lastMoment(lane) > atS).map(({ row }) => row));
    let row = 0;
    while (taken.has(row)) row++;
    const lane = {
      serial,
      row,
      writes, // a language model's request, which has no audio
      arrivedS: atS,
      steps: [],
      playback: [],
      underruns: [],
      memoryWaits: [],
      underrunS: 0,
    };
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

  #noteWait({ serial, at_s, is_waiting }) {
    const waits = this.get(serial)?.memoryWaits;
    if (is_waiting) waits?.push({ startS: at_s, endS: Infinity });
    else if (waits?.at(-1)?.endS === Infinity) waits.at(-1).endS = at_s;
  }

  #close({ serial, at_s, reason }) {
    const lane = this.get(serial);
    if (!lane) return;
    lane.endedS = at_s;
    this.#noteWait({ serial, at_s, is_waiting: false });
    if (reason === "aborted") silence(lane, at_s);
  }
}

/** Its listener has gone, so audio beyond this moment is never played. */
export function silence(lane, atS) {
  if (!lane) return;
  lane.playback = lane.playback.filter(({ startS }) => startS < atS);
  for (const span of lane.playback) span.endS = Math.min(span.endS, atS);
}

function lastMoment(lane) {
  return Math.max(lane.endedS ?? Infinity, lane.playback.at(-1)?.endS ?? 0);
}
