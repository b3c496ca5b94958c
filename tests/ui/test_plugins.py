"""Users' own policies and models, on the page."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import workbench
from benchmarks.harness import free_port
from tests.helpers import wait_until
from tests.server import tuned
from tests.server.clients import post
from tests.ui.hosts import running
from tests.ui.test_page import speak, traces
from workbench.plugins import Choice
from workbench.scheduler.policies import POLICIES

LONG_NAME = "shortest_remaining_text_first_unless_a_listener_is_about_to_dry"
NAMES = ["newest", "constructor", "premium-first", "lottery", LONG_NAME]
REASON = "<img src=x onerror=fail()> & <b>mine</b>"


@pytest.fixture
def policies():
    for name in NAMES:
        workbench.register_policy(name, lambda state: Choice(REASON, state.ready[0]))
    yield ["deadline", "round-robin", "fcfs", *NAMES]
    for name in NAMES:
        del POLICIES[name]


def hover_over_a_step(view):
    """Moves down the timeline until it meets a lane, and returns the tooltip's text."""
    plot, tip = view.locator("[data-chart=timeline] .js-plotly-plot"), view.locator(".wb-tip")
    for y in range(10, 90, 5):
        plot.hover(position={"x": 200, "y": y})
        if tip.is_visible():
            return tip.text_content()
    return ""


def speak_and_wait(page):
    speak(page, "Hello there.")
    expect(page.get_by_role("link", name="Download")).to_be_visible()


@pytest.mark.slow
@pytest.mark.parametrize("width", [1440, 390])
def test_many_policies_fit_and_one_gives_its_reason_as_text(
    open_page, serve, policies, make_toy, width, tmp_path
):
    page = open_page(width, url=f"http://{serve(engine := make_toy())}/")
    labels = page.get_by_role("group", name="Policy").locator("label")
    expect(labels).to_have_text(policies)
    page.get_by_role("radio", name=LONG_NAME).check()
    wait_until(lambda: engine.policy == LONG_NAME)
    speak_and_wait(page)
    page.wait_for_function(f"{traces('timeline')}.some(({{x}}) => x.length)")
    assert f"Why: {REASON}" in wait_until(lambda: hover_over_a_step(page))
    page.screenshot(path=tmp_path / "live.png", full_page=True)
    assert_inside(labels, page.locator(".wb-load"))
    page.get_by_role("tab", name="Lab").click()
    page.get_by_role("radio", name="Compare").check()
    page.screenshot(path=tmp_path / "lab.png", full_page=True)
    assert_inside(page.locator(".wb-choices label"), page.locator(".wb-lab form"))
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def assert_inside(parts, whole):
    outer = whole.bounding_box()
    for box in (part.bounding_box() for part in parts.all()):
        assert outer["x"] <= box["x"] < box["x"] + box["width"] <= outer["x"] + outer["width"]


@pytest.mark.slow
def test_a_visitor_compares_a_policy_that_came_after_the_page_opened(open_page, serve, make_toy):
    def late(state):
        return Choice("late", state.ready[0])

    page = open_page(url=f"http://{serve(engine := make_toy())}/", is_owner=False)
    page.get_by_role("tab", name="Lab").click()
    lab = page.get_by_role("region", name="Lab")
    lab.get_by_role("radio", name="Compare").check()
    for name in ("round-robin", "fcfs"):
        lab.get_by_role("checkbox", name=name).uncheck()
    engine.policy = late
    expect(lab.get_by_role("checkbox", name="late")).to_be_checked()
    lab.get_by_role("spinbutton", name="Requests").fill("4")
    lab.get_by_role("button", name="Run", exact=True).click()
    expect(lab.locator(".wb-figures th")).to_have_text(["", "deadline", "late"])


@pytest.mark.slow
def test_a_policy_that_fails_is_reported_until_another_is_chosen(
    open_page, serve, make_toy, tmp_path
):
    def broken(state):
        raise ValueError("<i>oops</i>")

    page = open_page(url=f"http://{serve(engine := make_toy())}/")
    expect(page.get_by_role("alert")).to_be_hidden()
    engine.policy = broken
    expect(page.get_by_role("radio", name="broken")).to_be_checked()
    speak_and_wait(page)
    expect(page.get_by_role("alert")).to_have_text(engine.policy_error)
    expect(page.get_by_role("alert")).to_contain_text("ValueError: <i>oops</i>")
    expect(page.get_by_role("radio", name="deadline")).to_be_checked()
    page.screenshot(path=tmp_path / "failed.png")
    page.get_by_role("radio", name="fcfs").check()
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.slow
def test_a_registered_family_gets_a_control_for_each_option(open_page, serve, make_toy, tmp_path):
    with tuned.registered() as seen:
        page = open_page(url=f"http://{serve(make_toy())}/")
        page.get_by_label("Model", exact=True).select_option("tuned")
        expect(breaths := page.get_by_label("Take <b>breaths</b>")).to_be_checked()
        expect(page.get_by_label("Mood")).to_have_attribute("placeholder", "calm")
        speak_and_wait(page)
        assert seen[-1] == tuned.DEFAULTS
        breaths.uncheck()
        for label, value in {"Takes": "3", "Pitch": "0", "Mood": "glad"}.items():
            page.get_by_label(label).fill(value)
        page.get_by_role("tab", name="Voices").click()  # which lists the model's voices again
        speak_and_wait(page)
        assert seen[-1] == {"breaths": False, "takes": 3, "pitch": 0, "mood": "glad"}
        page.screenshot(path=tmp_path / "options.png")
        page.get_by_label("Takes").fill("0")
        speak(page, "Hello there.")
        expect(page.locator(".wb-speak .wb-status")).to_contain_text("Bad takes")
        page.get_by_label("Model", exact=True).select_option("toy")
        expect(breaths).to_have_count(0)
        speak_and_wait(page)
        page.reload()
        page.get_by_label("Model", exact=True).select_option("tuned")
        expect(breaths).not_to_be_checked()
        expect(page.get_by_label("Mood")).to_have_value("glad")


@pytest.mark.slow
def test_a_function_works_in_every_tab(open_page, serve):
    def hum(text):
        return 0.5 * np.sin(np.arange(400 * len(text)) / 5)

    with workbench.Engine(workbench.from_function(hum, sample_rate=16_000)) as engine:
        page = open_page(url=f"http://{serve(engine)}/")
        expect(page.get_by_label("Model", exact=True)).to_have_value("hum")
        speak_and_wait(page)
        assert page.evaluate("played.some(({peak}) => peak > 0.4)")
        page.get_by_label("Crowd").fill("3")
        expect(page.locator("[data-tile=smooth] b")).to_contain_text("of 4")
        page.get_by_role("tab", name="Voices").click()
        expect(page.locator(".wb-catalog li")).to_contain_text(["default"])
        page.get_by_role("tab", name="Memory").click()
        page.get_by_label("To run").select_option("hum")
        expect(page.locator(".wb-memory .wb-verdict")).to_contain_text("hum fits")
        page.get_by_role("tab", name="Lab").click()
        page.get_by_role("radio", name="Bench").check()
        page.get_by_role("spinbutton", name="Requests").fill("4")
        page.get_by_role("button", name="Run", exact=True).click()
        expect(page.locator(".wb-figures")).to_contain_text("4, 0, 0")
        page.close()


@pytest.mark.slow
def test_entry_points_work_on_the_page_and_over_http_beside_broken_ones(open_page, tmp_path):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[workbench.models]\nmine = tests.toy:Toy\nbroken = no_such_module:Model\n"
        "[workbench.policies]\nmy-fcfs = workbench.plugins:fcfs\nbroken = no_such_module:policy\n"
    )
    path, port = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])]), free_port()
    command = [sys.executable, "-m", "workbench", "--port", str(port), "--device", "cpu"]
    with running(command, port, tmp_path, PYTHONPATH=path) as address:
        page = open_page(url=f"http://{address}/")
        page.get_by_role("radio", name="my-fcfs").check()
        page.get_by_label("Model", exact=True).select_option("mine")
        expect(page.get_by_label("Voice", exact=True)).to_have_value("plain")
        speak_and_wait(page)
        expect(page.get_by_role("radio", name="my-fcfs")).to_be_checked()
        expect(page.get_by_text("broken")).to_have_count(0)
        assert post(address, model="mine").is_success
        assert post(address, model="broken").status_code == 404
