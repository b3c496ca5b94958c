import shutil
import zipfile

import pytest
from playwright.sync_api import expect

from tests.helpers import wait_until
from tests.lab.test_files import FORMAT_1, PROMPTS

TRACES = """(plot) => Object.fromEntries(plot.data.map((trace) => [trace.name, trace.x]))"""


def open_lab(open_page):
    page = open_page()
    page.get_by_role("tab", name="Lab").click()
    return page


def test_policies_are_compared_heard_and_replayed_here_and_in_a_report(
    open_page, browser, tmp_path
):
    page = open_lab(open_page)
    lab = page.get_by_role("region", name="Lab")
    lab.get_by_role("radio", name="Compare").check()
    lab.get_by_role("checkbox", name="round-robin").uncheck()
    lab.get_by_role("spinbutton", name="Requests").fill("12")
    lab.get_by_text("Voices, prompts").click()
    file = {"name": "p.txt", "mimeType": "", "buffer": "\r\n".join(PROMPTS).encode("utf-16")}
    lab.get_by_label("Prompts").set_input_files(file)
    lab.get_by_role("button", name="Run", exact=True).click()
    with page.expect_download() as download:
        lab.get_by_role("button", name="HTML report").click()
    download.value.save_as(tmp_path / "report.html")

    report, faults = browser.new_page(offline=True), []
    report.on("pageerror", faults.append)
    report.on("requestfailed", faults.append)
    report.goto((tmp_path / "report.html").as_uri())
    for shown in (lab, report):
        expect(shown.locator(".wb-figures th")).to_have_text(["", "deadline", "fcfs"])
        assert shown.locator(".wb-worst p").first.get_attribute("title") in PROMPTS
        duration = (
            "async (audio) => { audio.muted = true; await audio.play(); return audio.duration }"
        )
        assert shown.get_by_label("Worst of fcfs").evaluate(duration) > 1
        shown.get_by_label("Run to replay").select_option("fcfs")
        scrubber = shown.get_by_label("Time in the run")
        queue = shown.locator("[data-chart=queue] .js-plotly-plot")
        for position in (int(scrubber.get_attribute("max")), 1):
            scrubber.fill(str(position))
            wait_until(lambda: len(queue.evaluate(TRACES)["vocoder"]) == min(position, 122))  # noqa: B023
        shown.get_by_role("button", name="Play").click()
        expect(scrubber).not_to_have_value("1")
    report.close()
    assert not faults


@pytest.mark.slow
def test_a_job_shows_progress_and_ends_on_cancel_or_when_the_page_goes(open_page, piper):
    page = open_lab(open_page)
    for leave in (page.get_by_role("button", name="Cancel").click, page.close):
        page.get_by_role("button", name="Run", exact=True).click()
        expect(page.locator("[data-ref=labStatus]")).to_contain_text("requests")
        leave()
        if not page.is_closed():
            expect(page.locator(".wb-conclusion")).to_contain_text("cancelled")
    wait_until(lambda: piper.snapshot().active == 0)


@pytest.mark.slow
def test_a_recorded_search_opens_with_its_curve(open_page, tmp_path):
    page = open_lab(open_page)
    page.get_by_label("Recorded run").set_input_files(
        {"name": "<b>", "mimeType": "", "buffer": b"x"}
    )
    expect(page.locator("[data-ref=labStatus]")).to_contain_text("'<b>' is not a recorded run")
    with zipfile.ZipFile(large := shutil.copy(FORMAT_1, tmp_path), "a") as archive:
        archive.writestr("notes", bytes(13_000_000))  # more than one message holds
    page.get_by_label("Recorded run").set_input_files(large)
    expect(page.locator(".wb-conclusion")).to_contain_text("It holds")
    assert page.locator(".wb-curve .js-plotly-plot").evaluate(TRACES)["p95"] == [10]
    with page.expect_download() as download:
        page.get_by_role("button", name="Tuned profile").click()
    assert download.value.path().read_text() == "format: 1\n"
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert page.evaluate(size) == [1440, 900]
