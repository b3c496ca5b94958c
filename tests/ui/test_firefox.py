"""The main path in a stock Firefox. Playwright needs a build of its own, so this speaks WebDriver
BiDi, which every Firefox has."""

import itertools
import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest
from websockets.sync.client import connect

from benchmarks.harness import free_port
from tests.helpers import need, wait_until
from tests.ui.conftest import LISTEN

ENTER = "\ue007"
# With no names and no proxy, Firefox's own services can reach nobody.
OFFLINE = 'user_pref("network.dns.disabled", true); user_pref("network.proxy.type", 0);'
NOTE_FAULTS = """
window.faults = [];
addEventListener("error", ({ message }) => faults.push(message));
addEventListener("unhandledrejection", ({ reason }) => faults.push(String(reason)));
window.$ = (selector) => document.querySelector(selector);
"""


class Firefox:
    """One tab, with real clicks and keys."""

    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self._call("session.new", capabilities={})
        self._tab = {"context": self._call("browsingContext.getTree")["contexts"][0]["context"]}
        size = {"width": 1440, "height": 900}
        self._call("browsingContext.setViewport", **self._tab, viewport=size)
        script = f"() => {{ {LISTEN} {NOTE_FAULTS} }}"
        self._call("script.addPreloadScript", functionDeclaration=script)

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        reply = json.loads(self._socket.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, url):
        self._call("browsingContext.navigate", **self._tab, url=url, wait="complete")
        self.wait_for("$('[data-ref=speak]')?.disabled === false")

    def evaluate(self, expression):
        as_json = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        reply = self._call(
            "script.evaluate", expression=as_json, target=self._tab, awaitPromise=True
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def wait_for(self, expression):
        return wait_until(lambda: self.evaluate(expression), timeout_s=60)

    def click(self, selector):
        box = self.evaluate(f"$({selector!r}).getBoundingClientRect()")
        middle = {"x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 2)}
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", **middle}, *press])

    def type(self, text):
        self._perform("key", [{"type": t, "value": c} for c in text for t in ("keyDown", "keyUp")])

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._call("input.performActions", **self._tab, actions=[source])


@contextmanager
def running(command, **environment):
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            yield
        finally:
            process.terminate()


@pytest.fixture
def sound_server(tmp_path_factory):
    """Firefox starts no audio without a sound device. This one discards what it is given."""
    program, folder = need(shutil.which("pulseaudio"), "pulseaudio"), tmp_path_factory.mktemp("pa")
    modules = [
        "module-null-sink",
        f"module-native-protocol-unix auth-anonymous=1 socket={folder}/s",
    ]
    command = [program, "-n", "--exit-idle-time=-1", *(f"--load={each}" for each in modules)]
    with running(command, HOME=str(folder), XDG_RUNTIME_DIR=str(folder)):
        wait_until((folder / "s").exists)
        yield f"unix:{folder}/s"


@pytest.fixture
def firefox(tmp_path, sound_server):
    (tmp_path / "user.js").write_text(OFFLINE)
    program = need(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox on the PATH")
    port = free_port()
    command = [program, "--headless", "--profile", tmp_path, f"--remote-debugging-port={port}"]

    def connected():
        with suppress(ConnectionError):
            return connect(f"ws://127.0.0.1:{port}/session")

    with (
        running(command, HOME=str(tmp_path), PULSE_SERVER=sound_server),
        wait_until(connected, timeout_s=120) as socket,
    ):
        yield Firefox(socket)


@pytest.mark.slow
def test_it_speaks_draws_takes_typing_and_keeps_the_text(firefox, address):
    firefox.open(f"http://{address}/")
    firefox.click("[data-ref=speak]")
    firefox.wait_for("played.some(({ peak }) => peak > 0.2)")
    assert firefox.wait_for("$('.wb-strip .heard')?.textContent") == "Hello"
    firefox.wait_for("/[0-9] m?s/.test($('[data-tile=first] b').textContent)")
    for chart in ("queue", "batch", "memory"):
        plot = f"$('[data-chart={chart}] .js-plotly-plot')"
        firefox.wait_for(f"{plot}?.data?.length && {plot}.clientHeight > 60")
    firefox.wait_for("$('.wb-clip audio').duration > 5")

    firefox.click("[data-ref=stop]")
    firefox.click("label:has([value=typing])")
    firefox.type(f" Typed in Firefox.{ENTER}")
    firefox.wait_for("$('.wb-strip').textContent.trim() === 'Typed in Firefox.'")
    firefox.wait_for("$('[data-ref=stop]').disabled && $('.wb-clip').checkVisibility()")
    assert firefox.evaluate("faults") == []

    firefox.open(f"http://{address}/")
    text = firefox.evaluate("$('[data-ref=text]').value")
    assert text.endswith("what happens. Typed in Firefox.\n")
