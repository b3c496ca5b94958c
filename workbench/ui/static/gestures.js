// What the pointer, the wheel and the keyboard do on the timeline.
const DRAG_PX = 5; // a press that moves less is a click
const ZOOM_WHEEL_PX = 60;
const LINE_PX = 20;

/** `choose(lane)` is called for a lane that is picked, and with null for Escape. */
export function wireGestures(element, timeline, viewport, choose) {
  let press = null;
  element.addEventListener("pointerdown", (event) => {
    if (event.button || !event.isPrimary) return;
    // The lane is found now, since a live picture has moved on by the time of the release.
    press = { x: event.clientX, lane: timeline.laneAt(event), isDrag: false };
    element.setPointerCapture(event.pointerId);
    timeline.showTip(event);
  });
  element.addEventListener("pointermove", (event) => {
    if (!press) return timeline.showTip(event);
    const movedPx = event.clientX - press.x;
    if (!press.isDrag && Math.abs(movedPx) < DRAG_PX) return;
    Object.assign(press, { x: event.clientX, isDrag: true });
    timeline.hideTip();
    viewport.scroll(-movedPx / timeline.spanPx);
  });
  element.addEventListener("pointerup", () => {
    element.focus({ preventScroll: true });
    if (press?.lane && !press.isDrag) choose(press.lane);
  });
  element.addEventListener("lostpointercapture", () => {
    press = null;
  });
  // A finger leaves as soon as it is lifted, so its label stays until the next touch elsewhere.
  element.addEventListener("pointerleave", ({ pointerType }) => {
    if (pointerType === "mouse") timeline.hideTip();
  });
  for (const type of ["pointercancel", "blur"]) {
    element.addEventListener(type, () => timeline.hideTip());
  }

  // The plain wheel is left to scroll the page. A pinch on a touchpad comes as Ctrl and the wheel.
  let turnedPx = 0;
  const onWheel = (event) => {
    const [x, y] = [event.deltaX, event.deltaY].map((n) => n * (event.deltaMode ? LINE_PX : 1));
    if (event.ctrlKey || event.metaKey) {
      turnedPx += y;
      if (Math.abs(turnedPx) >= ZOOM_WHEEL_PX) {
        viewport.zoom(Math.sign(turnedPx), timeline.shareAt(event));
        turnedPx = 0;
      }
    } else if (event.shiftKey || Math.abs(x) > Math.abs(y)) {
      viewport.scroll((x || y) / timeline.spanPx);
    } else return;
    timeline.hideTip();
    event.preventDefault();
  };
  element.addEventListener("wheel", onWheel, { passive: false });

  const pick = (lane) => lane && choose(lane);
  const markStep = (offset) => {
    if (!viewport.isPaused) viewport.toggle();
    if (!timeline.isChosenInView) pick(timeline.neighbour(1));
    timeline.markStep(offset);
  };
  const keys = new Map([
    [" ", () => viewport.toggle()],
    ["ArrowLeft", () => viewport.scroll(-0.25)],
    ["ArrowRight", () => viewport.scroll(0.25)],
    ["Home", () => viewport.scroll(-Infinity)],
    ["End", () => viewport.follow()],
    ["-", () => viewport.zoom(1)],
    ["+", () => viewport.zoom(-1)],
    ["=", () => viewport.zoom(-1)],
    ["ArrowDown", () => pick(timeline.neighbour(1))],
    ["ArrowUp", () => pick(timeline.neighbour(-1))],
    ["Enter", () => pick(timeline.worst)],
    ["Escape", () => choose(null)],
  ]);
  element.addEventListener("keydown", (event) => {
    if (!keys.has(event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    const offset = event.shiftKey && { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (offset) return markStep(offset);
    timeline.hideTip();
    keys.get(event.key)();
  });
}
