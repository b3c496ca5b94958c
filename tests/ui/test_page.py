import itertools
import re
import threading
import wave

import pytest
from playwright.sync_api import expect

from tests.helpers import TEXT, core_of, loop_of, wait_until
from workbench.clock import clock
from workbench.models.contract import Placement
from workbench.scheduler.records import Departure


def speak(page, text, mode="At once"):
    page.get_by_label("Text", exact=True).fill(text)
    page.get_by_label(mode).check()
    page.get_by_role("button", name="Speak").click()


def traces(chart):
    """A JavaScript expression for what Plotly has drawn."""
    return f"(document.querySelector('[data-chart={chart}] .js-plotly-plot')?.data ?? [])"


def test_audio_plays_without_gaps_and_the_clip_downloads(open_page):
    page = open_page()
    speak(page, TEXT)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    played = page.evaluate("played")
    assert len(played) > 3
    assert max(note["peak"] for note in played) > 0.2
    assert 0 < played[0]["leadS"] < 0.1
    gaps_s = [b["startS"] - a["endS"] for a, b in itertools.pairwise(played)]
    # A busy machine may be late with a chunk, but none overlaps, and those on time join exactly.
    assert all(abs(gap_s) < 1e-6 or gap_s > 0.02 for gap_s in gaps_s)
    assert abs(gaps_s[-1]) < 1e-6
    with wave.open(str(download.value.path())) as clip:
        seconds = clip.getnframes() / clip.getframerate()
    assert seconds == pytest.approx(sum(n["endS"] - n["startS"] for n in played), abs=1e-4)
    page.wait_for_function("audioContext.currentTime > played[1].startS")
    expect(page.locator("[data-tile=first] b")).to_have_text(re.compile(r"\d m?s"))


@pytest.mark.slow
def test_the_scheduler_has_the_players_true_position(open_page, piper):
    page = open_page()
    speak(page, "Hello there. [pause 2s] More. And", "As I type")
    page.wait_for_function("played.length > 0")
    page.evaluate("audioContext.suspend()")
    (request,) = core_of(piper).scheduler.requests.values()
    playback = request.playback
    # The whole of the audio would have played by now, if the player had not been stopped.
    wait_until(lambda: 2 < playback.produced_s < clock() - playback.started_s - 0.3)
    wait_until(lambda: playback.buffered_s(clock()) > 1.5)
    page.evaluate("audioContext.resume()")
    wait_until(lambda: playback.buffered_s(clock()) == 0)
    page.get_by_role("button", name="Stop").click()


def test_tokens_are_received_then_committed_then_heard(open_page):
    page = open_page()
    page.get_by_role("slider", name="Tokens a second").fill("6")
    speak(page, "Write <b>this</b> down now. Then stop.", "Token by token")
    strip = page.locator(".wb-strip")
    expect(strip.locator(".received").first).to_have_text("Write")
    expect(strip.locator(".committed").first).to_be_visible()
    expect(strip.locator(".now").first).to_be_visible()
    expect(strip.locator(".heard").last).to_have_text(".")
    expect(strip).to_have_text("Write <b>this</b> down now. Then stop.")


def test_typing_is_spoken_before_it_ends(open_page, piper):
    page = open_page()
    page.get_by_label("As I type").check()
    page.keyboard.type("Good morning to you all. And ", delay=10)
    page.wait_for_function("played.length > 0")
    assert piper.snapshot().active == 1
    page.keyboard.type("goodbye.\n")
    expect(page.get_by_role("link", name="Download")).to_be_visible()


@pytest.mark.parametrize("how", ["stop", "close"])
def test_stop_or_closing_the_tab_aborts(open_page, piper, how):
    page = open_page()
    speak(page, f"{TEXT} " * 100)
    page.wait_for_function("played.length > 3")
    _, cursor = piper.records()
    if how == "stop":
        page.get_by_role("button", name="Stop").click()
        assert page.evaluate("played.every((n) => n.stopped || n.endS <= audioContext.currentTime)")
    else:
        page.close()
    wait_until(lambda: piper.snapshot().active == 0, timeout_s=10)
    assert [r.reason for r in piper.records(cursor)[0] if isinstance(r, Departure)] == ["aborted"]


def test_a_crowd_moves_the_graphs_and_the_policy_switches(open_page, piper):
    page = open_page()
    page.get_by_label("Crowd").fill("12")
    page.get_by_role("radio", name="round-robin").check()
    page.get_by_role("button", name="Rush").click()
    for chart in ("queue", "batch"):
        page.wait_for_function(f"{traces(chart)}.some(({{y}}) => Math.max(...y) > 1)")
    assert piper.policy == "round-robin"
    own = f"{traces('timeline')}.find(({{name}}) => name === 'your playback')?.x[0]"
    start_s = page.wait_for_function(own).json_value()
    page.wait_for_function(f"{own} < {start_s - 0.5}")
    plot = page.locator("[data-chart=timeline] .js-plotly-plot")
    plot.hover(position={"x": 800, "y": 15})
    expect(page.locator(".wb-tip")).to_contain_text(re.compile("Your request.*Why: its turn"))
    expect(page.locator("[data-chart=memory] h2")).to_have_text("Process RAM, GiB")
    assert page.evaluate(f"{traces('memory')}[0].x.length") <= 125


def test_gpu_memory_is_drawn_from_the_devices_readings(open_page, piper, fake_gpu, monkeypatch):
    monkeypatch.setattr(core_of(piper), "placement", Placement("cuda:0", "float32"))
    page = open_page()
    expect(page.locator("[data-chart=memory] h2")).to_have_text("GPU memory, GiB")
    latest = page.evaluate(f"{traces('memory')}.map(({{name, y}}) => [name, y.at(-1)])")
    assert dict(latest).items() >= {"allocated": 3, "reserved": 5, "total": 24}.items()


@pytest.mark.slow
def test_an_error_is_shown_and_the_page_goes_on(open_page):
    page = open_page()
    speak(page, "  ")
    expect(page.locator(".wb-status.error")).to_contain_text("The text is empty")
    speak(page, "Hello.")
    expect(page.get_by_role("link", name="Download")).to_be_visible()


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "text"), [("light", "23, 26, 38"), ("dark", "233, 235, 244")])
def test_it_fits_one_screen_in_light_and_dark(open_page, scheme, text):
    page = open_page(color_scheme=scheme)
    page.wait_for_function(f"{traces('memory')}.length")
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert page.evaluate(size) == [1440, 900]
    expect(page.locator(".wb")).to_have_css("color", f"rgb({text})")


@pytest.mark.slow
def test_it_works_on_a_phone(open_page):
    page = open_page(390, 844, is_mobile=True, has_touch=True)
    page.get_by_role("button", name="Speak").tap()
    page.wait_for_function("played.length > 0")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for tab, region in [("Lab", "Lab"), ("Voices", "Voice bank"), ("Memory", "Planner")]:
        page.get_by_role("tab", name=tab).tap()
        assert page.get_by_role("region", name=region).bounding_box()["y"] < 200
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    lines = """(cell) => {
      const range = new Range();
      range.selectNodeContents(cell);
      return range.getClientRects().length;
    }"""
    assert page.get_by_role("cell", name="estimated").first.evaluate(lines) == 1


@pytest.mark.slow
def test_the_tabs_are_one_stop_and_follow_the_arrow_keys(open_page):
    page = open_page()
    page.get_by_role("tab", name="Live").focus()
    for key, tab in [("ArrowLeft", "History"), ("ArrowRight", "Live"), ("ArrowRight", "Lab")]:
        page.keyboard.press(key)
        expect(page.get_by_role("tab", name=tab, selected=True)).to_be_focused()
    expect(page.get_by_role("region", name="Lab")).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Use via API")).to_be_focused()


@pytest.mark.slow
def test_a_blend_that_fails_says_so_beside_its_button(open_page):
    page = open_page()
    page.get_by_role("tab", name="Voices").click()
    for voice in ("en_US-ljspeech-medium", "en_US-john-medium"):
        page.get_by_label(f"Add {voice}").click()
    page.get_by_role("button", name="Preview blend").click()
    expect(page.locator(".wb-blend .error")).to_contain_text("cannot be blended")


@pytest.mark.slow
def test_an_underrun_shows_while_it_lasts_and_a_wait_for_text_does_not(open_page, piper):
    page = open_page()
    smooth = page.locator("[data-tile=smooth] b")
    red = f"{traces('timeline')}.some(({{ name, x }}) => name === 'underrun' && x.at(-2) === 0)"
    more = threading.Event()

    def text():
        yield "Yes. And "
        more.wait()
        yield "no."

    speech = piper.speak(text())
    reader = threading.Thread(target=speech.result)
    reader.start()
    wait_until(lambda: speech.metrics.audio_s)
    page.wait_for_timeout(1000 * (speech.metrics.audio_s + 1))
    assert not piper.snapshot().dry_s
    assert not page.evaluate(red)
    with loop_of(piper)._step_lock:  # the engine is stuck, so no late chunk can tell of it
        more.set()
        page.wait_for_function(red)
        expect(smooth).to_have_text("0 of 1")
    reader.join()
