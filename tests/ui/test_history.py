"""The History tab, and a click on a lane, in a browser."""

import csv
import re
import threading
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

import workbench
from tests.helpers import TEXT
from tests.simulation.machines import toy_machine
from tests.ui.test_live_view import timeline
from tests.ui.test_page import speak

ZONE = "Asia/Kathmandu"  # 5 h 45 min from UTC
TAG = "<img src=x onerror=alert(1)>"
LATE = re.compile("because its text came late")


def late_text():
    time.sleep(0.7)
    yield "Hello."


@pytest.fixture
def recorded(serve, make_toy, tmp_path):
    """A server that has had one late request among others: its URL, and that request."""
    address = serve(engine := make_toy(), history_dir=tmp_path / "history")
    engine.speak("Early.", tags={"plan": "free"}).result()
    (late := engine.speak(late_text(), tags={"plan": TAG})).result()
    engine.speak("After.").result()
    return f"http://{address}/", engine.recorder.summary(late.serial)


def open_history(page):
    page.get_by_role("tab", name="History").click()
    tab = page.get_by_role("region", name="History", exact=True)
    return tab, tab.locator(".wb-requests tbody tr")


def find(tab, by, wanted):
    tab.get_by_label("Find by").select_option(by)
    tab.get_by_label("To find").fill(wanted)
    tab.get_by_role("button", name="Find").click()


def explanation(within):
    return within.get_by_role("region", name="Explanation").first


def save(page, name, folder):
    with page.expect_download() as download:
        page.get_by_role("group", name="Window").get_by_role("button", name=name).click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def test_the_owner_finds_a_request_by_tag_time_and_id_and_opens_its_minute(open_page, recorded):
    url, late = recorded
    tab, rows = open_history(page := open_page(url=url, timezone_id=ZONE))
    expect(rows).to_have_count(3)
    local = datetime.fromtimestamp(late.at, ZoneInfo(ZONE))
    expect(rows.first).to_contain_text(re.compile(f"{local:%H:%M:%S}.*late{late.id}"))
    bars = tab.locator(".wb-hours .js-plotly-plot").last
    troubles = "p => p.data.map(({ y }) => y.reduce((a, b) => a + b))"
    num_late = rows.get_by_role("cell", name="late", exact=True).count()  # more on a busy machine
    assert bars.evaluate(troubles) == [num_late, 0, 0]
    find(tab, "tag", "plan")
    expect(rows.locator("td:last-child")).to_have_text([f"plan={TAG}", "plan=free"])
    find(tab, "time", f"{local.astimezone(ZoneInfo('UTC')):%Y-%m-%dT%H:%M}")
    expect(tab.get_by_text("0 requests from")).to_be_visible()
    find(tab, "time", f"{local:%Y-%m-%dT%H:%M}")
    expect(rows.first).to_contain_text(late.id)
    find(tab, "id", f" {late.id} ")
    expect(explanation(tab).get_by_role("status")).to_have_text(LATE)
    expect(explanation(tab).get_by_role("listitem").first).to_contain_text("Its text came late")
    expect(explanation(tab).locator(".wb-basis")).to_be_hidden()
    tab.get_by_role("button", name="Open this minute").click()
    expect(tab.locator(".wb-conclusion")).to_contain_text("3 requests")
    expect(tab.locator("[data-tile=first] b")).to_have_text(re.compile(r"[789]\d\d ms|\d\.\d s"))
    assert tab.locator("[data-chart=timeline] .wb-plot").bounding_box()["height"] > 200
    timeline(tab).press("Enter")
    expect(explanation(tab.locator(".wb-replay"))).to_contain_text(f"This request · {late.id}")
    assert page.evaluate("document.documentElement.scrollHeight") == 900


@pytest.mark.slow
def test_a_dragged_window_is_saved_and_opens_in_the_lab_and_as_a_report(
    open_page, browser, recorded, tmp_path
):
    url, late = recorded
    tab, rows = open_history(page := open_page(url=url))
    expect(rows).to_have_count(3)
    graphs = tab.get_by_role("application", name="History graphs")
    expect(tab.get_by_text("Click or drag")).to_be_visible()
    graphs.click(position={"x": 200, "y": 50})
    expect(rows).to_have_count(0)
    tab.get_by_role("button", name="Open", exact=True).click()
    expect(tab.get_by_text("No request was recorded in that window")).to_be_visible()
    ends = [{"x": graphs.bounding_box()["width"] - x, "y": 50} for x in (200, 2)]
    graphs.drag_to(graphs, source_position=ends[0], target_position=ends[1])
    expect(rows).to_have_count(3)
    with save(page, "CSV", tmp_path).open(encoding="utf-8-sig") as file:
        assert late.id in [row["id"] for row in csv.DictReader(file)]
    assert "traceEvents" in save(page, "Perfetto", tmp_path).read_text()
    kept, report_file = save(page, "Keep", tmp_path), save(page, "HTML", tmp_path)

    page.get_by_role("tab", name="Lab").click()
    page.get_by_label("Recorded run").set_input_files(kept)
    lab = page.get_by_role("region", name="Lab")
    with browser.new_context(offline=True) as context:
        (report := context.new_page()).goto(report_file.as_uri())
        for shown in (lab, report):
            expect(shown.locator(".wb-conclusion")).to_contain_text("3 requests")
            expect(timeline(shown).locator(".xtick").last).to_have_text("now")
            timeline(shown).press("Enter")
            expect(explanation(shown).get_by_role("status")).to_have_text(LATE)
            expect(shown.get_by_role("button", name="What would")).to_be_hidden()
            timeline(shown).press("-")
            expect(timeline(shown).locator(".xtick").first).to_have_text("-30 s")
    expect(lab.get_by_role("button", name="Listening check")).to_be_hidden()


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_small_phone_a_visitor_taps_their_lane_and_sees_only_their_own(
    open_page, recorded, scheme
):
    url, late = recorded
    phone = {"is_mobile": True, "has_touch": True, "color_scheme": scheme}
    page = open_page(320, 640, url=url, is_owner=False, **phone)
    speak(page, TEXT)
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    expect(page.locator("[data-tile=smooth] b")).to_contain_text("of")
    timeline(page).tap(position={"x": 220, "y": 12})
    expect(explanation(page)).to_contain_text(re.compile("Your request.*irst audio took"))
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    tab, rows = open_history(page)
    expect(rows).to_have_count(1)
    rows.get_by_role("button").tap()
    expect(explanation(tab).get_by_role("status")).to_contain_text("irst audio took")
    assert late.id not in page.content()
    for name in ("Find", "Open this minute"):
        expect(tab.get_by_role("button", name=name)).to_be_hidden()

    tab, rows = open_history(page := open_page(320, 640, url=url, **phone))
    expect(rows).to_have_count(4)
    find(tab, "time", f"{datetime.fromtimestamp(late.at):%Y-%m-%dT%H:%M}")
    tab.get_by_role("button", name="Open", exact=True).tap()
    expect(timeline(tab)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.slow
def test_it_says_when_figures_are_simulated_and_when_recording_has_stopped(
    open_page, serve, make_toy, tmp_path
):
    (tmp_path / "file").touch()
    with workbench.Engine("toy", device=toy_machine()) as engine:
        address = serve(engine, history_dir=tmp_path / "file" / "history")
        engine.speak("Hi.").result()
        tab, rows = open_history(open_page(url=f"http://{address}/"))
        expect(tab.get_by_role("alert")).to_contain_text("history")
        rows.click()
        expect(tab.get_by_text("simulated, calibrated", exact=True)).to_have_count(2)
        expect(rows.get_by_text("calibrated")).to_be_visible()


@pytest.mark.slow
def test_a_lane_says_what_would_have_helped_and_that_can_be_cancelled(open_page, piper):
    page = open_page()
    piper.policy = "fcfs"
    rush = [threading.Thread(target=piper.speak(TEXT * 2).result) for _ in range(10)]
    for thread in rush:
        thread.start()
    for thread in rush:
        thread.join()
    expect(page.locator("[data-tile=smooth] b")).to_contain_text("of 10")
    timeline(page).press("Enter")
    card = explanation(page)
    expect(card.get_by_role("status")).to_contain_text(re.compile("other requests|capacity"))
    ask = card.get_by_role("button", name="What would have helped?")
    ask.click()
    card.get_by_role("button", name="Cancel").click()
    expect(card.get_by_text("Simulating")).to_have_count(0)
    ask.click()
    expect(card.get_by_role("cell", name="as it was")).to_be_visible(timeout=120_000)
    expect(card.get_by_text("simulated, calibrated")).to_be_visible()
