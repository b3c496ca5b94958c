"""The view in real JupyterLab."""

import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import suppress
from itertools import pairwise
from urllib.parse import urlsplit

import httpx
import nbformat
import pytest
from playwright.sync_api import expect

from benchmarks.harness import free_port
from tests.helpers import TEXT, wait_until
from tests.ui.conftest import LISTEN
from tests.ui.test_plugins import hover_over_a_step

pytestmark = pytest.mark.slow

START = f"""
import workbench
engine = workbench.Engine("piper", device="cpu")
view, text = engine.view(), {TEXT!r}
"""
VIEW = ".tts-workbench-view"
DONE = re.compile(r"\[\d+\]")
OTHER_LIBRARIES = "window.Plotly = 'theirs';"
# Sound is held back, as it is on a page that nobody has touched, until a click asks for it.
NO_AUTOPLAY = """
const { resume } = AudioContext.prototype;
AudioContext.prototype.resume = function () {
  return window.isAllowed ? resume.call(this) : this.suspend();
};
addEventListener("click", () => { window.isAllowed = true; }, true);
"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    root, own = tmp_path_factory.mktemp("notebooks"), tmp_path_factory.mktemp("jupyter")
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR", "WORKBENCH_HOME"]
    port, token = free_port(), secrets.token_hex()
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        *(f"--IdentityProvider.token={token}", f"--ServerApp.root_dir={root}"),
        *("--ServerApp.port_retries=0", "--LabApp.expose_app_in_browser=True"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    (config := own / "JUPYTER_CONFIG_DIR" / "labconfig").mkdir(parents=True)
    off = ["@jupyterlab/apputils-extension:announcements", "@jupyterlab/extensionmanager-extension"]
    disabled = {"disabledExtensions": dict.fromkeys(off, True)}
    (config / "page_config.json").write_text(json.dumps(disabled))
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        env=os.environ | {name: str(own / name) for name in folders},
    )
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", params={"token": token})

    def is_up():
        with suppress(httpx.TransportError):
            return client.get("/api/status").is_success

    try:
        wait_until(is_up, 60)
        yield client, root
    finally:
        client.close()
        server.terminate()
        server.wait(30)


class Notebook:
    def __init__(self, page):
        self.page = page

    def wait_for_kernel(self):
        session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
        self.page.wait_for_function(f"{session}?.kernelDisplayStatus === 'idle'", timeout=60_000)

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => { jupyterapp.commands.execute(n, a) }", [name, arguments])

    def run(self, index):
        """Start a cell, and give it."""
        self.page.evaluate("n => jupyterapp.shell.currentWidget.content.activeCellIndex = n", index)
        self.command("notebook:run-cell")
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)

    def finish(self, index):
        cell = self.run(index)
        expect(cell.locator(".jp-InputPrompt")).to_have_text(DONE, timeout=90_000)
        expect(cell.locator("[data-mime-type$=stderr] .ansi-red-fg")).to_have_count(0)
        return cell


@pytest.fixture
def open_notebook(browser, jupyter, request):
    """It must ask no other host for anything."""
    client, root = jupyter
    context, strangers = browser.new_context(viewport={"width": 1280, "height": 1500}), []

    def note(url):
        if urlsplit(url).scheme not in ("data", "blob") and urlsplit(url).hostname != "127.0.0.1":
            strangers.append(url)
        return url in strangers

    context.route(note, lambda route: route.abort())

    def open_(*cells, script=""):
        name = f"{request.node.name}.ipynb"
        content = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
        content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(content, root / name)
        page = context.new_page()
        page.add_init_script(LISTEN + script)
        page.on("websocket", lambda socket: note(socket.url))
        page.goto(str(client.build_request("GET", f"/doc/tree/{name}").url))
        notebook = Notebook(page)
        notebook.wait_for_kernel()
        return notebook

    yield open_
    context.close()
    for session in client.get("/api/sessions").json():
        client.delete(f"/api/sessions/{session['id']}")
    assert not strangers


def is_running(cell):
    return "*" in cell.locator(".jp-InputPrompt").text_content()


def drawn(view, chart, trace):
    """The points of one of a graph's traces."""
    plot = view.locator(f"[data-chart={chart}] .js-plotly-plot")
    return plot.evaluate("(plot, name) => plot.data.find((t) => t.name === name).x", trace)


def card_colour(view):
    return view.locator(".wb-card").first.evaluate("e => getComputedStyle(e).backgroundColor")


def test_a_view_moves_and_plays_while_its_cell_blocks(open_notebook, tmp_path):
    crowd = """
display(view)
crowd = [engine.speak(text) for _ in range(12)]
view.play(engine.speak("<b>Bold</b> is text. " + text * 20, normalize=False))
"""
    check = "engine.snapshot().active, engine.speak('Still here.').result().duration_s > 0"
    notebook = open_notebook(START + crowd, check, script=OTHER_LIBRARIES)
    page, cell = notebook.page, notebook.run(0)
    view = cell.locator(VIEW)
    expect(view.locator(".wb-token.now").first).to_be_visible(timeout=90_000)
    expect(view.locator("[data-tile=smooth] b")).to_contain_text("of 13")
    expect(view.locator("[data-tile=first] b")).to_contain_text("s")
    expect(view.locator(".wb-strip")).to_contain_text("<b>Bold</b> is text.")
    before = wait_until(lambda: drawn(view, "timeline", "your playback"))
    wait_until(lambda: drawn(view, "timeline", "your playback")[0] < before[0] - 1)
    assert drawn(view, "timeline", "vocoder")
    assert page.evaluate("[window.Plotly, audioContext.state]") == ["theirs", "running"]
    played = page.evaluate("played")
    assert max(each["peak"] for each in played) > 0.1
    assert all(b["startS"] >= a["endS"] - 1e-6 for a, b in pairwise(played))

    assert card_colour(view) == "rgb(255, 255, 255)"
    page.screenshot(path=tmp_path / "light.png")
    notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    wait_until(lambda: card_colour(view) == "rgb(20, 24, 36)")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    page.screenshot(path=tmp_path / "dark.png")
    notebook.command("apputils:change-theme", theme="JupyterLab Light")

    assert is_running(cell)
    notebook.command("notebook:interrupt-kernel")
    expect(view.get_by_role("button", name="Stop")).to_be_disabled()
    assert page.evaluate("played.at(-1).stopped")
    expect(notebook.finish(1)).to_contain_text("(0, True)")


def test_views_share_a_page_and_come_back_after_a_reload(open_notebook):
    second = 'other = workbench.Engine("piper", device="cpu")\ndisplay(other.view(), view)'
    play = "speech = engine.speak('Hello there.')\nview.play(speech)\nview.play(speech)"
    notebook = open_notebook(START + "view", second, play, "engine.close()")
    page, views = notebook.page, notebook.page.locator(VIEW)
    page.set_viewport_size({"width": 1280, "height": 2800})
    for index in range(3):
        notebook.finish(index)
    for index in (0, 2):
        expect(views.nth(index).locator(".wb-strip .heard").last).to_have_text(".")
        assert drawn(views.nth(index), "timeline", "your vocoder")
    expect(views.nth(1).locator(".wb-strip")).to_be_empty()
    assert drawn(views.nth(1), "timeline", "vocoder") == []
    expect(views.first.get_by_role("button", name="Stop")).to_be_disabled()
    peaks = [each["peak"] for each in page.evaluate("played")]
    assert peaks == 2 * peaks[: len(peaks) // 2] != []  # once for each play, and not for each view
    assert not page.evaluate(
        "played.some((each) => each.stopped && each.endS > audioContext.currentTime)"
    )

    notebook.command("docmanager:save")
    page.wait_for_function("!jupyterapp.shell.currentWidget.context.model.dirty")
    page.reload()
    for index in range(3):
        expect(views.nth(index).locator("[data-chart=memory] .main-svg").first).to_be_visible()
    notebook.wait_for_kernel()
    notebook.finish(3)
    expect(views.first.locator("h2").first).to_contain_text("closed")
    expect(views.nth(1).locator("h2").first).not_to_contain_text("closed")


def test_held_back_sound_starts_with_a_click_and_stop_aborts_it(open_notebook):
    play = """
import threading
display(view)
(playing := threading.Thread(target=view.play, args=[speech := engine.speak(text * 20)])).start()
"""
    check = "playing.join(10) or speech.finish_reason"
    notebook = open_notebook(START + play, check, script=NO_AUTOPLAY)
    view = notebook.run(0).locator(VIEW)
    allow = notebook.page.get_by_role("button", name="Turn the sound on")
    expect(allow).to_be_visible(timeout=90_000)
    expect(view.locator(".wb-strip .heard")).to_have_count(0)
    allow.click()
    expect(view.locator(".wb-strip .heard").first).to_have_text("The")
    expect(allow).to_be_hidden()
    view.get_by_role("button", name="Stop").click()
    assert notebook.page.evaluate("played.at(-1).stopped")
    expect(view.get_by_role("status")).to_contain_text("Stopped.")
    expect(notebook.finish(1)).to_contain_text("'aborted'")


def test_a_users_policy_gives_its_reason_and_its_failure_as_text(open_notebook, tmp_path):
    mine = """
def mine(state):
    return workbench.plugins.Choice("<b>mine</b> & first", state.ready[0])

import workbench.plugins
engine.policy = mine
display(view)
engine.speak(text).result();
"""
    broken = """
import logging
logging.disable()

def broken(state):
    raise ValueError("<i>oops</i>")

engine.policy = broken
engine.speak(text).result();
"""
    notebook = open_notebook(START + mine, broken)
    view = notebook.finish(0).locator(VIEW)
    wait_until(
        lambda: view.locator(".js-plotly-plot").count() and drawn(view, "timeline", "vocoder")
    )
    expect(view.get_by_role("alert")).to_be_hidden()
    assert "Why: <b>mine</b> & first" in hover_over_a_step(view)
    notebook.finish(1)
    expect(view.get_by_role("alert")).to_contain_text("ValueError: <i>oops</i>")
    notebook.page.screenshot(path=tmp_path / "policy.png")


def test_a_lane_is_explained_by_the_kernel_with_what_would_have_helped(open_notebook):
    rush = """
engine.policy = "fcfs"
for speech in [engine.speak(text * 2) for _ in range(10)]:
    speech.result()
"""
    notebook = open_notebook(f"{START}view", rush)
    view = notebook.finish(0).locator(VIEW)
    notebook.finish(1)
    expect(view.locator("[data-tile=smooth] b")).to_contain_text("of")
    view.get_by_role("application").press("Enter")
    card = view.get_by_role("region", name="Explanation")
    expect(card.get_by_role("status")).to_contain_text(re.compile("other requests|capacity"))
    card.get_by_role("button", name="What would have helped?").click()
    expect(card.get_by_role("cell", name="as it was")).to_be_visible(timeout=120_000)


def test_a_speech_a_result_and_the_page_show_inline(open_notebook, tmp_path):
    bench = "workbench.bench(engine, workbench.Load(requests=6, concurrency=3))"
    notebook = open_notebook(START + "engine.speak(text)", bench, "workbench.launch(engine)")
    notebook.page.set_viewport_size({"width": 1280, "height": 2400})
    audio = notebook.finish(0).locator("audio")
    assert 3 < wait_until(lambda: audio.evaluate("audio => audio.duration || 0")) < 10
    result = notebook.finish(1)
    expect(result.get_by_role("cell", name="Smooth streams")).to_be_visible()
    expect(result.locator(".scatterlayer .point")).to_have_count(6)
    inline = notebook.finish(2).frame_locator("iframe")
    expect(inline.get_by_role("button", name="Speak")).to_be_enabled()
    notebook.page.screenshot(path=tmp_path / "inline.png")
