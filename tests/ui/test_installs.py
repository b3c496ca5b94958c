"""The ways that users get it, each in a clean venv."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml
from playwright.sync_api import expect

from benchmarks.harness import free_port
from tests.server.clients import post, read_until, visit
from tests.ui.conftest import LISTEN
from tests.ui.hosts import nginx, running
from tests.ui.test_page import speak, traces
from workbench.models import hub

ROOT = Path(__file__).parents[2]
FRONT_MATTER = yaml.safe_load((ROOT / "README.md").read_text().split("---\n")[1])


def slow(test):
    return pytest.mark.slow(pytest.mark.timeout(1200)(test))


def make_venv(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder / "bin"


def pip(venv, *arguments):
    subprocess.run([venv / "pip", "--quiet", *arguments], check=True, cwd=venv)


def hear(page):
    speak(page, "Hello there.", "Token by token")
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    assert page.evaluate("played.some(({peak}) => peak > 0.2)")
    page.wait_for_function(f"{traces('batch')}.some(({{y}}) => Math.max(...y) > 0)")


def test_a_space_gets_the_gradio_that_is_tested_and_the_default_voice(voice_files):
    assert f"gradio=={FRONT_MATTER['sdk_version']}\n" in (ROOT / "requirements.txt").read_text()
    repo, names = FRONT_MATTER["preload_from_hub"][0].split()
    assert [hub.cached(repo, name) for name in names.split(",")] == [*voice_files]
    assert len(FRONT_MATTER["short_description"]) <= 60


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    """As a Space is built: requirements.txt alone, then the preloaded files, then the repo."""
    top = tmp_path_factory.mktemp("space")
    venv = make_venv(top / "venv")
    pip(venv, "install", "-r", shutil.copy(ROOT / "requirements.txt", top))
    cache = {"HF_HUB_CACHE": str(top / "hub")}
    repo, names = FRONT_MATTER["preload_from_hub"][0].split()
    subprocess.run(
        [venv / "hf", "download", repo, *names.split(","), "--cache-dir", top / "hub"], check=True
    )
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (top / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, top / "app" / name)
    port = free_port()
    variables = {
        "SYSTEM": "spaces",
        "SPACE_ID": "someone/workbench",
        "SPACE_HOST": "someone-workbench.example",
        "CPU_CORES": "2",
        "GRADIO_SERVER_PORT": str(port),
        "GRADIO_SSR_MODE": "true",
        "HF_HUB_OFFLINE": "1",
    }
    command = [venv / "python", FRONT_MATTER["app_file"]]
    with running(command, port, top / "app", **variables, **cache) as address:
        yield address
    shutil.rmtree(top)


@slow
def test_a_space_is_public_and_serves_the_routes(space):
    with visit(space, origin="https://someone-workbench.example") as visitor:
        assert read_until(visitor, "hello")[-1]["is_public"]
    assert post(space).is_success


@slow
def test_a_space_plays_in_a_frame_on_another_site(space, browser, tmp_path):
    with nginx(space, tmp_path) as proxy, browser.new_context() as context:
        context.add_init_script(LISTEN)
        context.route("https://**", lambda route: route.abort())
        page = context.new_page()
        page.goto(f"http://{proxy.replace('127.0.0.1', 'localhost')}/frame")
        hear(page.frames[1])


@slow
@pytest.mark.parametrize(("prefix", "note"), [("tts", ""), ("plain/proxy", "Over plain HTTP")])
def test_a_space_plays_behind_a_proxy_with_a_prefix(space, open_page, tmp_path, prefix, note):
    with nginx(space, tmp_path) as proxy:
        page = open_page(url=f"http://{proxy}/{prefix}/")
        hear(page)
        assert page.locator(".wb-machine").get_attribute("title").partition(":")[0] == note
        assert post(f"{proxy}/{prefix}").is_success


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    yield make_venv(top := tmp_path_factory.mktemp("venv"))
    shutil.rmtree(top)


@slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_package_runs_outside_the_checkout(venv, source, open_page, tmp_path):
    given = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        pip(venv, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        [given] = tmp_path.glob("*.whl")
    pip(venv, "uninstall", "--yes", "tts-workbench")
    pip(venv, "install", "--constraint", ROOT / "requirements.txt", given)

    [installed] = venv.parent.glob("lib/*/site-packages/workbench")
    for pattern in ("ui/static/*", "models/kernels/*.c", "server/*.html"):
        names = [
            {path.name for path in top.glob(pattern)} for top in (ROOT / "workbench", installed)
        ]
        assert names[0] == names[1] != set()
    profiles = (installed / "planning/shipped", ROOT / "profiles")
    assert len({frozenset(path.name for path in top.iterdir()) for top in profiles}) == 1
    command = [venv / "workbench", "voices", "list", "--json"]
    listed = json.loads(subprocess.check_output(command, cwd=tmp_path))
    curated = {voice["name"] for voice in listed if voice["kind"] == "curated"}
    assert curated == {path.stem for path in (ROOT / "voices").iterdir()}

    port = free_port()
    with running([venv / "workbench", "--port", str(port)], port, tmp_path) as address:
        hear(open_page(url=f"http://{address}/"))
        assert "workbench_requests_total" in httpx.get(f"http://{address}/metrics").text
