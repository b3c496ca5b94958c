"""The page outlives its server."""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

import workbench
from benchmarks.harness import free_port
from tests.helpers import TEXT, wait_until
from tests.ui.test_page import speak, traces

FALLBACK = "Over plain HTTP: no WebSocket got through"
VOICE = "en_US-john-medium"
COUNT_SOCKETS = """
window.sockets = 0;
window.WebSocket = class extends WebSocket { constructor(url) { super(url); sockets++; } };
"""


class Server:
    def __init__(self):
        self.port, self.process = free_port(), None
        self.url = f"http://127.0.0.1:{self.port}/"

    def start(self):
        command = [sys.executable, "-m", "workbench", "--port", str(self.port), "--device", "cpu"]
        self.process = subprocess.Popen(command, cwd=Path(__file__).parents[2])
        wait_until(self._is_up, timeout_s=180)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_up(self):
        time.sleep(0.2)  # asking without a pause would slow its start
        assert self.process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}health", verify=False)


@pytest.fixture(scope="module")
def server():
    found = Server()
    try:
        found.start()
        yield found
    finally:
        found.kill()


def opener(url, is_fallback=False, has_clock=False):
    def open_(page):
        if is_fallback:
            page.route_web_socket("**/live", lambda socket: socket.close())
        if has_clock:
            page.clock.install()
        page.goto(url)

    return {"url": url, "before": open_}


def expect_offline(page):
    expect(page.locator(".wb-machine")).to_have_text("reconnecting…")
    expect(page.get_by_role("button", name="Speak")).to_be_disabled()


def expect_speech_and_graphs(page):
    page.evaluate("played.length = 0")
    page.get_by_role("button", name="Speak").click()
    page.wait_for_function("played.some(({peak}) => peak > 0.1)")
    page.wait_for_function(f"{traces('batch')}.some(({{y}}) => Math.max(...y) > 0)")
    page.wait_for_function(
        f"{traces('timeline')}.some(({{name, x}}) => name === 'your playback' && x.length)"
    )
    expect(page.locator(".wb-status.error")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_it_comes_back_after_a_kill_in_mid_speech(open_page, server):
    text = f"{TEXT} " * 200
    pages = {title: open_page(**opener(server.url, bool(title))) for title in ("", FALLBACK)}
    for page in pages.values():
        page.get_by_label("Voice", exact=True).select_option(VOICE)
        page.get_by_role("slider", name="Speed").fill("1.5")
        page.get_by_label("Normalise").uncheck()
        speak(page, text)
        page.wait_for_function("played.length > 3")
    server.kill()
    for page in pages.values():
        expect_offline(page)
        expect(page.locator(".wb-status.error")).to_contain_text("connection was lost")
        expect(page.get_by_role("link", name="Download")).to_be_visible()
    server.start()
    for title, page in pages.items():
        expect(page.get_by_role("button", name="Speak")).to_be_enabled()
        expect(page.locator(".wb-machine")).to_have_attribute("title", title)
        expect(page.get_by_label("Text", exact=True)).to_have_value(text)
        expect(page.get_by_label("Voice", exact=True)).to_have_value(VOICE)
        expect(page.get_by_role("slider", name="Speed")).to_have_value("1.5")
        expect(page.get_by_label("At once")).to_be_checked()
        expect(page.get_by_label("Normalise")).not_to_be_checked()
        page.wait_for_function(f"{traces('batch')}.every(({{y}}) => !y.some((size) => size > 0))")
    for page in pages.values():
        expect_speech_and_graphs(page)
        page.close()


@pytest.mark.slow
@pytest.mark.parametrize("is_fallback", [False, True], ids=["socket", "fallback"])
def test_it_notices_a_server_that_went_without_a_word(open_page, server, is_fallback):
    """As when a machine loses its power: no connection is closed."""
    page = open_page(**opener(server.url, is_fallback, has_clock=True))
    server.process.send_signal(signal.SIGSTOP)
    try:
        page.wait_for_timeout(1000)  # for the frames that were on their way
        page.clock.fast_forward(31_000)
        expect_offline(page)
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect_speech_and_graphs(page)


@pytest.mark.slow
def test_no_socket_is_tried_while_the_server_is_away(open_page, piper):
    """Browsers delay a WebSocket more after each failure, until the fallback would win."""

    def count_sockets(page):
        page.add_init_script(COUNT_SOCKETS)
        page.goto(app.url)

    with workbench.launch(piper, port=(port := free_port())) as app:
        page = open_page(url=app.url, before=count_sockets)
    expect_offline(page)
    for _ in range(2):
        page.wait_for_event("requestfailed")
    assert page.evaluate("sockets") == 1
    page.get_by_role("tab", name="Voices").click()
    page.get_by_role("button", name="Preview en_US-ljspeech-medium").click()
    expect(page.locator(".wb-speak .wb-status.error")).to_contain_text("connection was lost")
    with workbench.launch(piper, port=port):
        expect(page.get_by_role("button", name="Speak")).to_be_enabled()
        assert page.evaluate("sockets") == 2
