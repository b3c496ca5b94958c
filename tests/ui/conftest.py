import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import need
from tests.server.clients import OWNER_COOKIE

# Notes each buffer that Web Audio is given, and when the audio arrived.
LISTEN = """
window.played = [];
const { start, stop } = AudioBufferSourceNode.prototype;
AudioBufferSourceNode.prototype.start = function (startS) {
  const peak = this.buffer.getChannelData(0).reduce((a, b) => Math.max(a, Math.abs(b)));
  const { currentTime, state } = this.context;
  this.note = { startS, endS: startS + this.buffer.duration, leadS: startS - currentTime, peak };
  played.push(this.note);
  window.audioContext = this.context;
  start.call(this, startS);
};
AudioBufferSourceNode.prototype.stop = function () {
  this.note.stopped = true;
  stop.call(this);
};
"""


def chromium_path():
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    return need(next(filter(None, found), None), "Chromium on the PATH")


def chromium():
    """While it is open, its thread has an event loop running."""
    path = chromium_path()
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--use-fake-device-for-media-stream"]  # a microphone that beeps
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="package")
def browser():
    yield from chromium()


@pytest.fixture
def open_page(browser, address):
    """Every page must load without an error, and ask no other host for anything."""
    contexts, faults, allowed = [], [], ["blob:", "data:"]

    def check_host(route):
        if route.request.url.startswith(tuple(allowed)):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    def open_(
        width=1440, height=900, url=f"http://{address}/", before=None, is_owner=True, **options
    ):
        """`before` is given the page, and loads it in place of the usual way."""
        allowed.append("/".join([*url.split("/")[:3], ""]))
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, **options))
        if is_owner:
            contexts[-1].add_cookies([{"name": "owner", "value": OWNER_COOKIE, "url": url}])
        page = contexts[-1].new_page()
        page.add_init_script(LISTEN)
        page.route("**/*", check_host)
        page.on("pageerror", lambda error: faults.append(error))
        before(page) if before else page.goto(url)
        expect(page.get_by_role("button", name="Speak")).to_be_enabled()
        return page

    yield open_
    for context in contexts:
        context.close()
    assert not faults
