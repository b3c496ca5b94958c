"""A Space as its builder makes it, on the ZeroGPU hardware that a free account gets."""

import shutil
import threading
from http.server import ThreadingHTTPServer

import psutil
import pytest

from benchmarks.harness import free_port
from tests.installs import venvs
from tests.installs.venvs import FRONT_MATTER, ROOT, run
from tests.server.clients import SPEAK, post, read_until, send, visit
from tests.ui.conftest import LISTEN
from tests.ui.hosts import nginx, running
from tests.ui.test_installs import hear
from tests.ui.test_zero_gpu import APP, Scheduler
from workbench.models.kernels import winograd
from workbench.models.loading import hub

# Runs a command with the folder $0 mounted read-only, which binds root too.
READ_ONLY = [
    *("unshare", "--map-root-user", "--mount", "sh", "-c"),
    'mount --bind -o ro "$0" "$0" && exec "$@"',
]


def slow(test):
    return pytest.mark.slow(pytest.mark.timeout(1800)(test))


def test_a_space_gets_the_gradio_that_is_tested_and_the_default_voice(voice_files):
    assert f"gradio=={FRONT_MATTER['sdk_version']}\n" in (ROOT / "requirements.txt").read_text()
    repo, names = FRONT_MATTER["preload_from_hub"][0].split()
    assert [hub.cached(repo, name) for name in names.split(",")] == [*voice_files]
    assert len(FRONT_MATTER["short_description"]) <= 60


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The builder's pip line, then the preloaded files, then the repo."""
    top = tmp_path_factory.mktemp("space")
    run(venvs.PYTHON, "-m", "venv", top / "venv")
    shutil.copy(ROOT / "requirements.txt", top)
    run(top / "venv/bin/pip", "install", "--no-compile", *venvs.SPACE_ARGUMENTS, cwd=top)
    for line in FRONT_MATTER["preload_from_hub"]:
        repo, names = line.split()
        cache = top / "cache/huggingface/hub"
        run(top / "venv/bin/hf", "download", repo, *names.split(","), "--cache-dir", cache)
    venvs.commit_working_tree(top / "app")
    yield top
    shutil.rmtree(top)


@pytest.fixture(scope="module")
def space(built):
    with ThreadingHTTPServer(("127.0.0.1", 0), Scheduler) as scheduler:
        scheduler.calls, port = [], free_port()
        threading.Thread(target=scheduler.serve_forever, daemon=True).start()
        variables = {
            "SYSTEM": "spaces",
            "SPACE_ID": "someone/workbench",
            "SPACE_HOST": "someone-workbench.example",
            "SPACES_ZERO_GPU": "true",
            "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{scheduler.server_port}",
            "CPU_CORES": "2",
            "GRADIO_SERVER_PORT": str(port),
            "GRADIO_SSR_MODE": "true",
            "XDG_CACHE_HOME": str(built / "cache"),
            "XDG_DATA_HOME": str(built / "data"),
            "HF_HOME": str(built / "cache/huggingface"),
            "HF_HUB_CACHE": str(built / "cache/huggingface/hub"),
            "WORKBENCH_HOME": str(built / "data"),
            "TMPDIR": str(built),
        }
        assert FRONT_MATTER["app_file"] == "app.py"  # which APP runs
        command = [*READ_ONLY, built / "cache", built / "venv/bin/python", "-c", APP]
        with running(command, port, built / "app", **variables) as address:
            yield address
        scheduler.shutdown()


@slow
def test_a_space_is_public_and_speaks_with_the_compiled_kernel(space, built):
    with visit(space, origin="https://someone-workbench.example") as visitor:
        assert read_until(visitor, "hello")[-1]["is_public"]
    assert post(space).is_success
    [server] = [child for child in psutil.Process().children() if child.cwd() == str(built / "app")]
    has_kernel = any("kernels-" in region.path for region in server.memory_maps())
    assert has_kernel == bool(winograd.library())


@slow
def test_a_space_downloads_the_language_model_and_answers(space):
    with visit(space) as visitor:
        send(visitor, **SPEAK, chat={}, text="What is the capital of France?")
        seen = read_until(visitor, "ended")
    assert seen[-1]["reason"] == "finished", seen[-1]
    assert sum(len(message["data"]) for message in seen if message["type"] == "audio") > 20_000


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
