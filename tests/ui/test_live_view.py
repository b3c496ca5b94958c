"""Pausing, scrolling and zooming the live view. Made-up frames give minutes of traffic at once."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.helpers import TEXT
from tests.ui.test_layout import GRAPHS, expect_size
from tests.ui.test_page import speak, traces
from workbench.lab.assets import PLOTLY, STATIC, read_styles

# `run(seconds, listeners)` feeds a view. Each listener asks every 10 s, waits 0.5 s, takes a step
# in each frame for 4 s, and plays for 8 s. `planted` has more events, by the number of their frame.
STAGE = """async () => {
  const { LiveView } = await import("./live-view.js");
  const about = (serial) => ({
    explain: async () =>
      ({ summary: `About ${serial}.`, causes: [], waits: [], basis: "measured" }),
  });
  window.own = { bufferedS: 0 };
  window.view = new LiveView(document.getElementById("view"), Plotly, own, about);
  let tick = 0;
  window.run = (seconds, listeners, planted = {}) => {
    for (const end = tick + 10 * seconds; tick < end; tick++) {
      const [now_s, events, rows] = [tick / 10, planted[tick] ?? [], []];
      for (let n = 0; n < listeners; n++) {
        const age = tick - (n % 40), at = age % 100, serial = 1000 * Math.floor(age / 100) + n + 1;
        if (at === 0) events.push({ kind: "arrival", serial, at_s: now_s });
        if (at >= 5 && at < 45) rows.push([serial, 1, 0.2, 0, now_s + 0.1 * (at - 3)]);
        if (at === 45) events.push({ kind: "departure", serial, at_s: now_s, reason: "finished" });
      }
      const times = { start_s: now_s - 0.02, end_s: now_s };
      events.push({ kind: "step", phase: "vocoder", reason: "its turn", ...times, rows });
      const parts = { runtime: 1e9, voices: 0, conditioning: 0, generation: 0, vocoder: 0,
        requests: 0, kv_used: 0, kv_free: 0, other_programs: 0 };
      view.add({ now_s, events, active: rows.length, busy_share: 0.2, x_realtime: 9, kv: {},
        queue: { vocoder: tick === 1003 ? 77 : 1 }, batch: { vocoder: rows.length },
        memory: { kind: "ram", allocated_bytes: 1e9 }, budget: { total_bytes: 4e9, parts } });
    }
    return new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  };
}"""
HEAP = "Runtime.getHeapUsage"


@pytest.fixture(scope="module")
def static_url():
    handler = partial(SimpleHTTPRequestHandler, directory=str(STATIC))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def stage(browser, static_url):
    page, faults = browser.new_page(viewport={"width": 1000, "height": 900}, has_touch=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(static_url)
    page.set_content(
        f"<style>{read_styles('theme', 'page', 'live-view', 'widget')}</style>"
        "<div id=workbench><div class=wb><div id=view></div></div></div>"
    )
    page.add_script_tag(path=str(PLOTLY))
    page.evaluate(STAGE)
    yield page
    page.close()
    assert not faults


def timeline(page):
    return page.get_by_role("application", name="Lanes")


def expect_axis(page, first, last):
    labels = timeline(page).locator(".xtick")
    expect(labels.first).to_have_text(first)
    expect(labels.last).to_have_text(last)


def points(page, name, chart="timeline", axis="x"):
    """The graphs follow a key or a click in the next frame, so it waits for that."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    found = page.evaluate(f"name => {traces(chart)}.find((t) => t.name === name).{axis}", name)
    return [each for each in found if each is not None]


def test_buttons_keys_wheel_and_drag_move_it_and_one_button_goes_back(stage):
    def press(name):
        stage.get_by_role("button", name=name).click()

    stage.evaluate("run(130, 3)")
    expect_axis(stage, "-12 s", "now")
    press("Pause")
    expect_axis(stage, "-12 s", "paused")
    held = points(stage, "playback")
    stage.evaluate("run(20, 3)")
    assert points(stage, "playback") == held
    expect(stage.get_by_text("Paused, 20 s behind")).to_be_visible()
    press("Scroll back")
    expect_axis(stage, "-18 s", "-6 s")
    timeline(stage).press("ArrowRight")
    expect(stage.get_by_text("Paused, 23 s behind")).to_be_visible()
    timeline(stage).press("Home")
    expect(stage.get_by_text("Paused, 138 s behind")).to_be_visible()
    assert min(points(stage, "waiting")) == pytest.approx(-129.9)  # the very first request
    press("Back to live")
    expect_axis(stage, "-12 s", "now")
    expect(stage.get_by_text("Paused,")).to_have_count(0)

    assert max(points(stage, "vocoder", "queue", "y")) == 1
    timeline(stage).hover()
    stage.mouse.wheel(0, 100)  # the plain wheel is the page's
    stage.keyboard.down("Control")
    stage.mouse.wheel(0, 100)
    stage.keyboard.up("Control")
    expect_axis(stage, "-30 s", "now")
    timeline(stage).press("-")
    press("Zoom out")
    expect_axis(stage, "-2 min", "now")
    peaks = points(stage, "vocoder", "queue", "y")
    assert (max(peaks), len(peaks) < 160) == (77, True)  # one frame's peak outlives the thinning
    timeline(stage).press("+")
    expect_axis(stage, "-1 min", "now")
    box = timeline(stage).bounding_box()
    span_px = (box["width"] - 54) * 6 / 7
    stage.mouse.move(x := box["x"] + 100, y := box["y"] + 50)
    stage.mouse.down()
    stage.mouse.move(x + span_px / 2, y, steps=4)
    stage.mouse.up()
    expect(stage.get_by_text("Paused, 30 s behind")).to_be_visible()
    expect(stage.get_by_role("region", name="Explanation")).to_be_hidden()  # a drag is no click
    stage.mouse.wheel(span_px / 6, 0)
    expect(stage.get_by_text("Paused, 20 s behind")).to_be_visible()
    timeline(stage).press("End")
    expect_axis(stage, "-1 min", "now")


def test_new_events_are_drawn_unknown_ones_ignored_and_lanes_chosen(stage):
    key = stage.locator("[data-chart=timeline] .wb-key")
    names = ["waits for text", "load or bake", "not running"]
    stage.evaluate("run(1, 2)")
    for name in names:
        expect(key.get_by_text(name)).to_be_hidden()
    planted = {
        11: [{"kind": "arrival", "serial": 9, "at_s": 1.1}],
        12: [{"kind": kind, "serial": 9, "at_s": 1.2} for kind in ("later", "constructor")],
        20: [{"kind": "text", "serial": 9, "at_s": 2, "is_waiting": True}],
        40: [{"kind": "text", "serial": 9, "at_s": 4, "is_waiting": False}],
        60: [{"kind": "interruption", "cause": "loading", "start_s": 5, "end_s": 6}],
        80: [{"kind": "interruption", "cause": "not_running", "start_s": 7, "end_s": 8}],
        81: [{"kind": "interruption", "cause": "a later one", "start_s": 1, "end_s": 8}],
    }
    stage.evaluate("p => run(9.1, 2, p)", {str(tick): each for tick, each in planted.items()})
    for name, span in zip(names, [(-8, -6), (-5, -4), (-3, -2)], strict=True):
        expect(key.get_by_text(name)).to_be_visible()
        assert (min(points(stage, name)), max(points(stage, name))) == pytest.approx(span)
    assert points(stage, "waiting")[-2:] == pytest.approx([-8.9, 0])  # so it has not been ended

    card = stage.get_by_role("region", name="Explanation")
    for name, serial in [("Enter", 9), ("ArrowUp", 2), ("ArrowUp", 1001), ("ArrowDown", 2)]:
        timeline(stage).press(name)
        expect(card.get_by_role("status")).to_have_text(f"About {serial}.")
    timeline(stage).press("Escape")
    expect(card).to_be_hidden()
    timeline(stage).click(position={"x": 400, "y": 180})  # an empty row
    expect(card).to_be_hidden()
    timeline(stage).click(position={"x": 400, "y": 62})
    expect(card.get_by_role("status")).to_have_text("About 2.")


def test_a_steps_reason_is_read_by_tap_and_by_keyboard_and_each_graph_in_words(stage):
    step = {"kind": "step", "phase": "conditioning", "rows": [[1, 7, 0, 0, 0]]}
    first = {**step, "reason": "it came first", "start_s": 0.1, "end_s": 0.2}
    stage.evaluate("p => run(9, 2, p)", {"2": [first]})
    tip = stage.locator(".wb-tip")
    timeline(stage).tap(position={"x": 400, "y": 62})
    expect(stage.get_by_role("region", name="Explanation")).to_contain_text("About 2.")
    expect(tip.get_by_text("Why: its turn")).to_be_in_viewport(ratio=1)
    stage.get_by_text("Queue depth").tap()
    expect(tip).to_be_hidden()

    timeline(stage).press("ArrowUp")
    for key, reason in [
        ("Right", "it came first"),
        ("Right", "its turn"),
        ("Left", "it came first"),
    ]:
        timeline(stage).press(f"Shift+Arrow{key}")
        expect(tip.get_by_text(f"Why: {reason}")).to_be_visible()
    expect(tip).to_contain_text("Request 1 · conditioning")
    expect_axis(stage, "-12 s", "paused")
    mark = stage.locator(".wb-step-mark").bounding_box()
    bar = timeline(stage).locator("path.js-line[style*='rgb(229, 154, 18)']").bounding_box()
    assert mark["x"] < bar["x"] + bar["width"] / 2 < mark["x"] + mark["width"] + 5

    for words in [
        "Queue depth, over 12 s. conditioning: none. generation: none. vocoder: latest 1, peak 1.",
        "Batch size, over 12 s. conditioning: none. generation: none. vocoder: latest 0, peak 2.",
        "Process RAM, GiB, over 12 s. process RAM: latest 0.93, peak 0.93. Budget: 3.73.",
    ]:
        expect(stage.get_by_role("img", name=words, exact=True)).to_be_visible()
    expect(timeline(stage)).to_have_accessible_description(
        "Requests in view: 2. Waiting to start: 0. With an underrun: 0. "
        "Longest wait to start: 0.5 s."
    )


def test_first_audio_is_a_time_only_for_the_latest_request_once_it_has_had_audio(stage):
    figure = stage.locator("[data-tile=first] b")
    planted = {
        "20": [{"kind": "arrival", "serial": 9, "at_s": 2}],
        "30": [{"kind": "departure", "serial": 9, "at_s": 3, "reason": "aborted"}],
    }
    for serial, shown in [(1, "500 ms"), (9, "–"), (9, "waiting"), (9, "none"), (None, "–")]:
        stage.evaluate("([s, p]) => (own.serial = s, run(1, 1, p))", [serial, planted])
        expect(figure).to_have_text(shown)


def test_it_takes_its_form_from_its_container_and_not_from_the_window(stage):
    stage.evaluate("run(1, 2)")
    for width in (900, 500, 280):
        stage.locator("#workbench").evaluate("(box, w) => box.style.width = `${w}px`", width)
        for name in GRAPHS:
            expect_size(stage, name, 200, 200)
        assert stage.locator(".wb-view").evaluate("(view) => view.scrollWidth") == width


@pytest.mark.slow
def test_memory_and_drawing_stay_bounded_and_a_paused_picture_is_kept(stage):
    def heap_mib():
        tools.send("HeapProfiler.collectGarbage")
        return tools.send(HEAP)["usedSize"] / 2**20

    tools = stage.context.new_cdp_session(stage)
    stage.evaluate("run(20, 500)")
    timeline(stage).press(" ")
    expect_axis(stage, "-12 s", "paused")
    held, start_mib = points(stage, "vocoder"), heap_mib()
    stage.evaluate("run(320, 500)")
    full_mib = heap_mib()
    stage.evaluate("run(320, 500)")
    assert heap_mib() - full_mib < 2 < full_mib - start_mib < 40
    stage.evaluate("view.redraw(), run(0, 0)")
    assert points(stage, "vocoder") == held
    for name in ["End", *"----"]:
        timeline(stage).press(name)
    expect_axis(stage, "-5 min", "now")
    expect(stage.get_by_text("zoom in for steps")).to_be_visible()
    assert min(points(stage, "playback")) < -295
    assert timeline(stage).locator("path").count() < 3000


@pytest.mark.slow
def test_speech_and_the_tiles_go_on_while_the_page_is_paused(open_page):
    page = open_page()
    expect_axis(page, "-12 s", "now")
    page.get_by_role("button", name="Pause").click()
    speak(page, TEXT)
    page.wait_for_function("played.length > 1")
    expect(page.locator("[data-tile=smooth] b")).to_contain_text("of 1")
    assert not points(page, "your playback")
    page.get_by_role("button", name="Back to live").click()
    expect_axis(page, "-12 s", "now")
    assert points(page, "your playback")
