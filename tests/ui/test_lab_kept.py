"""The Lab tab loses nothing to a reload, a lost connection, a restart or a cancelled job."""

import os
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import workbench
from benchmarks.harness import free_port
from tests.lab.test_files import FORMAT_1
from workbench.errors import WorkbenchError
from workbench.lab.results import Result
from workbench.ui.backend import kept_results
from workbench.ui.backend.kept_results import KeptResults

NOTE_SOCKETS = """
window.sockets = [];
window.WebSocket = class extends WebSocket {
  constructor(...given) { super(...given); sockets.push(this); }
};
"""


def open_noting_sockets(open_page, url, *size):
    def load(page):
        page.add_init_script(NOTE_SOCKETS)
        page.goto(url)

    return open_page(*size, url=url, before=load)


@contextmanager
def offline(page):
    page.route("**/health", lambda route: route.abort())
    page.evaluate("sockets.forEach((socket) => socket.close())")
    expect(page.locator(".wb-machine")).not_to_contain_class("live")
    yield
    page.unroute("**/health")
    expect(page.locator(".wb-machine")).to_contain_class("live")


def show_lab(page):
    page.get_by_role("tab", name="Lab").click()
    return page.get_by_role("region", name="Lab")


def start_bench(lab, requests, at_a_time=1):
    lab.get_by_role("radio", name="Bench").check()
    lab.get_by_role("spinbutton", name="At a time").fill(str(at_a_time))
    lab.get_by_role("spinbutton", name="Requests").fill(str(requests))
    lab.get_by_role("button", name="Run", exact=True).click()


def downloaded(lab, name):
    with lab.page.expect_download() as download:
        lab.get_by_role("button", name=name).click()
    return download.value.path()


def requests_in(lab):
    return len(Result.open(downloaded(lab, "Keep the run")).runs[0].requests)


@pytest.mark.slow
def test_a_reload_and_back_keep_the_tab_the_form_and_the_result(open_page, serve, make_toy):
    page = open_page(url=(url := f"http://{serve(make_toy())}/"))
    lab = show_lab(page)
    lab.get_by_text("Voices, prompts").click()
    file = {"name": "mine.txt", "mimeType": "", "buffer": "Grüß Gott.".encode("utf-16")}
    lab.get_by_label("Prompts").set_input_files(file)
    start_bench(lab, 3)
    verdict, table = lab.locator(".wb-conclusion").inner_text(), downloaded(lab, "CSV").read_text()
    lab.get_by_role("radio", name="Compare").check()
    lab.get_by_role("checkbox", name="round-robin").uncheck()
    lab.get_by_label("Its API key").fill("a-secret")
    lab.get_by_label("Server's address").fill("http://me:a-secret@localhost")
    assert "a-secret" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")

    page.reload()
    expect(lab.locator(".wb-conclusion")).to_have_text(verdict)
    page.goto(f"{url}health")
    page.go_back()
    expect(lab.locator(".wb-conclusion")).to_be_visible()
    assert downloaded(lab, "CSV").read_text() == table
    lab.get_by_label("Server's address").fill("")
    lab.get_by_role("button", name="Run", exact=True).click()
    expect(lab.locator(".wb-figures th")).to_have_text(["", "deadline", "fcfs"])
    for run in Result.open(downloaded(lab, "Keep the run")).runs:
        assert [request.text for request in run.requests] == ["Grüß Gott."] * 3


@pytest.mark.slow
def test_downloads_outlast_a_lost_connection_and_a_restart(open_page, make_toy, home):
    engine, port = make_toy(), free_port()
    with workbench.launch(engine, port=port):
        page = open_noting_sockets(open_page, f"http://127.0.0.1:{port}/")
        start_bench(lab := show_lab(page), 3)
        table, status = downloaded(lab, "CSV").read_text(), lab.locator("[data-ref=labStatus]")
        with page.expect_download() as download, offline(page):
            lab.get_by_role("button", name="CSV").click()
            expect(status).to_contain_text("once the page has reconnected")
        assert download.value.path().read_text() == table
        expect(status).to_be_empty()
    expect(page.locator(".wb-machine")).not_to_contain_class("live")
    with workbench.launch(engine, port=port):
        assert downloaded(lab, "CSV").read_text() == table
        with offline(page):
            [kept] = (home / "lab").iterdir()
            kept.unlink()
        expect(status).to_contain_text("no longer has that result")
        expect(lab.get_by_role("button", name="CSV")).to_be_hidden()


@pytest.mark.slow
def test_a_cancelled_job_leaves_the_last_result_and_offers_its_own(open_page):
    lab = show_lab(open_page())
    start_bench(lab, 1)
    verdict, status = (
        lab.locator(".wb-conclusion").inner_text(),
        lab.locator("[data-ref=labStatus]"),
    )
    start_bench(lab, 1000)
    lab.page.wait_for_function("document.querySelector('[data-ref=labProgress]').value > 0.006")
    lab.get_by_role("button", name="Cancel").click()
    expect(status).to_contain_text("The last result is still below")
    expect(lab.locator(".wb-conclusion")).to_have_text(verdict)
    assert requests_in(lab) == 1
    lab.get_by_role("button", name="Show the part that ran").click()
    expect(lab.locator(".wb-conclusion")).to_contain_text("cancelled")
    assert requests_in(lab) > 1


@pytest.mark.slow
def test_opening_a_run_shows_progress_and_errors_go_with_their_cause(open_page, address):
    page = open_noting_sockets(open_page, f"http://{address}/")
    lab = show_lab(page)
    status, bar = lab.locator("[data-ref=labStatus]"), lab.get_by_role("progressbar")
    lab.get_by_role("radio", name="Compare").check()
    for name in ("fcfs", "round-robin"):
        lab.get_by_role("checkbox", name=name).uncheck()
    lab.get_by_role("button", name="Run", exact=True).click()
    expect(status).to_contain_text("Give 2 to 8 things")
    lab.get_by_role("checkbox", name="fcfs").check()
    expect(status).to_be_empty()

    start_bench(other := show_lab(open_page()), 1000)
    expect(other.get_by_role("button", name="Cancel")).to_be_enabled()
    lab.get_by_role("button", name="Run", exact=True).click()
    expect(status).to_contain_text("The lab is running")
    other.page.close()
    expect(status).to_be_empty()

    page.evaluate("() => { sockets.at(-1).send = () => {} }")  # an upload that never arrives
    lab.get_by_label("Recorded run").set_input_files(FORMAT_1)
    expect(status).to_have_text(f"Opening {FORMAT_1.name}…")
    expect(bar).to_be_visible()
    with offline(page):
        expect(status).to_have_text("The connection was lost.")
    expect(status).to_be_empty()
    lab.get_by_label("Recorded run").set_input_files(FORMAT_1)
    expect(lab.locator(".wb-conclusion")).to_contain_text("It holds")
    expect(bar).to_be_hidden()


@pytest.mark.parametrize("limit", ["MAX_RESULTS", "MAX_BYTES", "MAX_AGE_S"])
def test_only_the_latest_results_are_kept(home, monkeypatch, limit):
    kept, result = KeptResults(is_temporary=False), Result.open(FORMAT_1)
    keys = [kept.keep(result) for _ in range(2)]
    paths = [home / "lab" / f"{key}.wbrun" for key in keys]
    result.save(mine := home / "lab" / "mine.wbrun")
    for path, age_s in zip([mine, *paths], [3000, 2000, 10], strict=True):
        os.utime(path, (time.time() - age_s,) * 2)
    most = {"MAX_RESULTS": 2, "MAX_BYTES": 2.5 * mine.stat().st_size, "MAX_AGE_S": 1000}
    monkeypatch.setattr(kept_results, limit, most[limit])
    for key in (kept.keep(result), keys[1]):
        assert kept.read(key).verdict == result.verdict
    with pytest.raises(WorkbenchError, match="no longer has"):
        kept.read(keys[0])
    assert mine.exists()


def test_a_public_server_keeps_nothing_at_home_and_a_bad_folder_loses_no_job(home):
    public, result = KeptResults(is_temporary=True), Result.open(FORMAT_1)
    assert public.read(public.keep(result)).verdict == result.verdict
    assert not list(home.iterdir())
    (home / "lab").write_text("a file in the folder's place")
    assert KeptResults(is_temporary=False).keep(result) is None


@pytest.mark.slow
def test_a_server_with_no_history_keeps_no_result_at_home(open_page, serve, make_toy, home):
    page = open_page(url=f"http://{serve(make_toy(), history=False)}/")
    start_bench(lab := show_lab(page), 2)
    expect(lab.locator(".wb-conclusion")).to_be_visible()
    page.reload()
    assert requests_in(lab) == 2
    assert not list(home.rglob("*.wbrun"))
