"""What can be seen and reached, at each size of screen."""

import re

import pytest
from playwright.sync_api import expect

from tests.helpers import wait_until
from tests.lab.test_files import FORMAT_1
from tests.ui.test_lab_kept import offline, open_noting_sockets, show_lab, start_bench
from tests.ui.test_page import speak

GRAPHS = ("timeline", "queue", "batch", "memory")
SIZES = [(1920, 1080), (1440, 900), (1366, 650), (1024, 700), (768, 1024), (390, 844), (320, 568)]
# The controls that scrolling, as a user can, does not bring whole and uncovered into view.
OUT_OF_REACH = """() => [...document.querySelectorAll(".wb *")]
  .filter((part) => part.matches("button, input, select, textarea, summary, a, audio"))
  .filter((control) => control.checkVisibility({ visibilityProperty: true }))
  .filter((control) => {
    control.scrollIntoView({ block: "center", inline: "nearest" });
    for (let box = control.parentElement; box; box = box.parentElement)
      if (getComputedStyle(box).overflowY === "hidden") box.scrollTo(0, 0);
    const { left, right, top, bottom, width, height } = control.getBoundingClientRect();
    const hit = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
    return !control.contains(hit) || left < 0 || right > innerWidth || Math.min(width, height) < 10;
  })
  .map((control) => control.outerHTML.slice(0, 120))"""


def plot(scope, name):
    return scope.locator(f"[data-chart={name}] .main-svg").first


def expect_size(scope, name, height, width=0):
    """Of what Plotly has drawn, once that fits the room that it has."""

    def is_drawn():
        drawn = plot(scope, name).bounding_box()
        room = scope.locator(f"[data-chart={name}] .wb-plot").bounding_box()
        fits = drawn and all(abs(drawn[side] - room[side]) < 2 for side in ("width", "height"))
        clip = scope.locator(f"[data-chart={name}] .plotclip rect")
        return fits and 0 < drawn["height"] - float(clip.get_attribute("height")) < 32 and drawn

    drawn = wait_until(is_drawn)
    assert drawn["height"] >= height, name
    assert drawn["width"] >= width, name


def resize(page, width, height):
    page.set_viewport_size({"width": width, "height": height})


def test_the_graphs_have_room_here_and_in_a_replay_and_each_can_fill_the_view(open_page, piper):
    piper.ask("Why?", max_tokens=1).result()  # so that the header names two models
    page = open_page(1280, 800)
    expect(page.locator("[data-ref=modes]")).to_contain_text("SmolLM2")
    for name in GRAPHS:
        expect_size(page, name, 170 if name == "timeline" else 200, 220)
        expect(plot(page, name)).to_be_in_viewport(ratio=1)
    for name in GRAPHS:
        button = page.locator(f"[data-chart={name}]").get_by_role("button", name="Expand")
        button.click()
        expect_size(page, name, 450, 800)
        expect(page.locator(".wb-chart:visible")).to_have_count(1)
        expect(page.get_by_role("button", name="Zoom out")).to_be_in_viewport()
        button.press("Escape") if name == "batch" else button.click()
        expect(page.locator(".wb-chart:visible")).to_have_count(4)

    (lab := show_lab(page)).get_by_label("Recorded run").set_input_files(FORMAT_1)
    for size in SIZES[:3]:
        resize(page, *size)
        expect_size(lab, "timeline", 250, 700)


@pytest.mark.slow
def test_every_control_can_be_reached_at_every_size(open_page):
    page = open_page()
    page.get_by_role("radio", name="Ask").check()
    page.get_by_role("button", name="Pronunciations").click()
    lab = show_lab(page)
    lab.get_by_text("Voices, prompts").click()
    lab.get_by_label("Recorded run").set_input_files(FORMAT_1)
    expect(lab.locator(".wb-conclusion")).to_be_visible()
    for width, height in SIZES[2:]:
        resize(page, width, height)
        for tab in page.get_by_role("tab").all():
            tab.click()
            where = width, tab.inner_text()
            assert page.evaluate(OUT_OF_REACH) == [], where
            assert page.evaluate("document.documentElement.scrollWidth") == width, where
    page.add_style_tag(content="#workbench .wb-tabs { margin-left: -200px }")
    assert page.evaluate(OUT_OF_REACH)


@pytest.mark.slow
def test_a_result_can_be_read_at_every_size_and_its_clips_play_in_turn(open_page, serve, make_toy):
    page = open_page(url=f"http://{serve(make_toy())}/")
    start_bench(lab := show_lab(page), 1)
    expect(lab.get_by_role("img", name=re.compile(r"Waits\. .+: \d"))).to_be_visible()
    assert lab.locator(".wb-curve .ytick").count() >= 2  # one wait spans no round time
    lab.get_by_role("radio", name="Compare").check()
    lab.get_by_role("button", name="Run", exact=True).click()
    expect(lab.locator(".wb-worst audio")).to_have_count(3)
    play_all = """async (clips) => {
      for (const clip of clips) await Object.assign(clip, { loop: true }).play();
      return clips.map(({ paused }) => paused);
    }"""
    assert lab.locator(".wb-worst audio").evaluate_all(play_all) == [True, True, False]
    for width, height in SIZES:
        resize(page, width, height)
        for name in GRAPHS:
            expect_size(lab, name, 200, 150)
        if width < 500:
            cut = "(table) => table.scrollWidth - table.clientWidth"
            assert lab.locator(".wb-figures").evaluate(cut) == 0
            named = "(cell) => getComputedStyle(cell, '::before').content"
            assert lab.locator(".wb-figures td").last.evaluate(named) == '"fcfs"'


@pytest.mark.slow
def test_a_second_rush_is_shown_beside_the_last_and_a_refused_request_has_no_time(open_page):
    page = open_page(1280, 800)
    tile = page.locator("[data-tile=first]")
    page.get_by_role("slider", name="Crowd").fill("3")
    page.get_by_role("button", name="Rush").click()
    expect(tile.locator("b")).to_have_text(re.compile(r"\d m?s"))
    expect(tile).not_to_contain_text("last Rush")
    first = tile.locator("b").inner_text()
    page.get_by_role("radio", name="fcfs").check()
    page.get_by_role("button", name="Rush").click()
    expect(tile.get_by_text(f"last Rush {first}")).to_be_visible()
    expect(tile.locator("small")).to_have_text("fcfs now, deadline then")
    page.get_by_role("slider", name="Crowd").fill("0")
    speak(page, "  ")
    expect(tile.locator("p")).to_have_text(re.compile("^(–|none)$"))


@pytest.mark.slow
def test_a_crowd_that_is_set_with_no_connection_stays_and_arrives(open_page, address, piper):
    def move_before_the_scripts_have_loaded(page):
        held = []
        page.route("**/plotly.min.js", lambda route: held.append(route))
        page.goto(f"http://{address}/", wait_until="commit")
        page.get_by_role("slider", name="Crowd").fill("2")
        wait_until(lambda: page.evaluate("1") and held)[0].continue_()

    def expect_crowd(page, size):
        expect(page.locator("[data-tile=smooth] b")).to_contain_text(re.compile("of [1-9]"))
        page.wait_for_timeout(1000)  # for frames that would undo it
        expect(page.locator("[data-ref=crowdValue]")).to_have_text(f"{size} listeners")
        expect(page.get_by_role("button", name="Rush")).to_be_enabled()

    expect_crowd(page := open_page(before=move_before_the_scripts_have_loaded), 2)
    page.close()
    page = open_noting_sockets(open_page, f"http://{address}/")
    expect(page.get_by_role("radio", name="deadline")).to_be_checked()
    with offline(page):
        page.get_by_role("slider", name="Crowd").fill("3")
        page.get_by_role("radio", name="fcfs").check()
    expect_crowd(page, 3)
    assert piper.policy == "fcfs"
