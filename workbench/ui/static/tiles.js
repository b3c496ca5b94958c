// The live view's four figures. They always tell of the present.
import { duration, multiple } from "./dom.js";

export class Tiles {
  #root;
  #own;
  #words;
  #request = null; // the viewer's latest. Its lane stays here once the graphs have dropped it
  #lastRush = null; // the latest earlier one that was a Rush and had audio

  constructor(root, own, words) {
    this.#root = root;
    this.#own = own;
    this.#words = words;
  }

  clear() {
    this.#request = this.#lastRush = null;
    for (const { dataset } of this.#root.children) this.#fill(dataset.tile, "–", "");
  }

  /** Call it for each frame, drawn or not. `lane` is that of the viewer's latest request. */
  follow(lane, { policy, crowd }) {
    const { serial, isRush } = this.#own;
    if (serial !== this.#request?.serial) {
      if (this.#request?.isRush && hasFirstAudio(this.#request.lane))
        this.#lastRush = this.#request;
      this.#request = { serial, isRush };
    }
    if (lane && !this.#request.lane) Object.assign(this.#request, { lane, policy, crowd });
  }

  draw(lanes, frame, smoothUnderrunS) {
    const { now_s, x_realtime, busy_share, active, waiting_for_memory } = frame;
    this.#fill("first", ...this.#describeFirstAudio(lanes, now_s));

    const busy = `while working · busy ${Math.round(100 * busy_share)}%`;
    this.#fill("speed", x_realtime && multiple(x_realtime), busy);

    const heard = lanes.filter(({ firstAudioS }) => firstAudioS);
    const smooth = heard.filter((l) => l.underrunS + l.dryS <= smoothUnderrunS).length;
    const unheard = lanes.filter((lane) => !lane.firstAudioS && !lane.endedS).length;
    const cause = waiting_for_memory
      ? `${waiting_for_memory} wait for memory`
      : `${unheard} not started`;
    const queued = `${active} unfinished · ${cause}`;
    this.#fill("smooth", heard.length ? `${smooth} of ${heard.length}` : "–", queued);
    this.#root.querySelector("[data-tile=smooth]").classList.toggle("bad", smooth < heard.length);

    const buffered = `${this.#own.bufferedS.toFixed(1)} s`;
    this.#fill("buffered", buffered, `in ${this.#words.player} player`);
  }

  /** The figure, the note below it, and what goes beside it. */
  #describeFirstAudio(lanes, nowS) {
    const waitS = (lane) => (lane.firstAudioS ?? nowS) - lane.arrivedS;
    const request = this.#request?.serial === this.#own.serial ? this.#request : null;
    const own = request?.lane;
    const isTimed = (lane) => lane.sawArrival && (lane.firstAudioS || !lane.endedS);
    const waits = lanes.filter((lane) => lane !== own && isTimed(lane)).map(waitS);
    const note = waits.length
      ? `others wait up to ${duration(Math.max(...waits))}`
      : "from request to first chunk";
    if (!own?.sawArrival) return ["–", note];
    if (!isTimed(own)) return ["none", "it ended with no audio"];
    if (!hasFirstAudio(own)) return ["waiting", note, `${duration(waitS(own))} so far`];

    const last = request.isRush && this.#lastRush;
    if (!last) return [duration(waitS(own)), note];
    const setup = ({ policy, crowd }) =>
      request.crowd === last.crowd ? policy : `${policy} (${crowd})`;
    const setups = `${setup(request)} now, ${setup(last)} then`;
    return [duration(waitS(own)), setups, `last Rush ${duration(waitS(last.lane))}`];
  }

  /** With no value, the tile keeps its last one. */
  #fill(name, value, note, aside = "") {
    const [, line, small] = this.#root.querySelector(`[data-tile=${name}]`).children;
    if (value) line.firstChild.textContent = value;
    line.lastChild.textContent = aside;
    small.textContent = small.title = note;
  }
}

function hasFirstAudio(lane) {
  return lane?.sawArrival && lane.firstAudioS !== undefined;
}
