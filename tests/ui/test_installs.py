"""The ways that users get it, each in a clean venv. tests/ui/test_space.py has Spaces."""

import json
import shutil

import httpx
import pytest
from packaging.specifiers import SpecifierSet
from playwright.sync_api import expect

from benchmarks.harness import free_port
from tests.installs import venvs
from tests.installs.venvs import ROOT, run, uv
from tests.ui.hosts import running
from tests.ui.test_page import speak, traces

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def hear(page):
    speak(page, "Hello there.", "Token by token")
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    assert page.evaluate("played.some(({peak}) => peak > 0.2)")
    page.wait_for_function(f"{traces('batch')}.some(({{y}}) => Math.max(...y) > 0)")


def install(venv, *arguments):
    uv("pip", "install", "--python", venv / "python", *arguments)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    return venvs.commit_working_tree(tmp_path_factory.mktemp("clone"))


@pytest.fixture
def folder(tmp_path):
    """A folder that is deleted afterwards, since a venv is too large to keep."""
    yield tmp_path / "venv"
    shutil.rmtree(tmp_path / "venv")


@pytest.fixture
def check_main_job(voices_dir, open_page, tmp_path):
    def check(venv):
        script = ROOT / "tests/installs/main_job.py"
        run(venv / "python", script, ROOT / "README.md", voices_dir, cwd=tmp_path)
        port = free_port()
        with running([venv / "workbench", "--port", str(port)], port, tmp_path) as address:
            hear(open_page(url=f"http://{address}/"))
            assert "workbench_requests_total" in httpx.get(f"http://{address}/metrics").text

    return check


def test_the_git_url_works_with_the_newest_of_all_but_torch(clone, folder, check_main_job):
    venv = venvs.make_venv_with_our_torch(folder)
    install(venv, f"git+{clone.as_uri()}")
    check_main_job(venv)


def test_the_git_url_works_with_the_newest_dependencies(clone, folder, check_main_job):
    venv = venvs.make_venv(folder)
    install(venv, f"tts-workbench[listen] @ git+{clone.as_uri()}")
    check_main_job(venv)


def test_the_git_url_works_with_the_oldest_dependencies(clone, folder, check_main_job):
    """Each floor is pinned, since `--resolution lowest-direct` lets other packages raise a few.

    It takes the oldest Python too, since some floors have no wheels for later ones.
    """
    venv = venvs.make_venv(folder, venvs.floor(SpecifierSet(venvs.PROJECT["requires-python"])))
    floors = [f"{name}=={venvs.floor(r)}" for name, r in venvs.declared("listen").items()]
    install(venv, f"git+{clone.as_uri()}", *floors)
    check_main_job(venv)


def test_the_vllm_extra_has_all_that_the_backend_imports(clone, folder, check_main_job):
    """This is vLLM's own build, whose engine needs a GPU. tests/vllm runs a CPU build of it."""
    venv = venvs.make_venv(folder)
    install(venv, "--requirements", clone / "requirements.txt", f"{clone}[vllm]")
    run(venv / "python", ROOT / "tests/installs/vllm_imports.py")
    check_main_job(venv)


def test_the_wheel_has_the_files_that_are_not_python(clone, folder, tmp_path):
    venv = venvs.make_venv_with_our_torch(folder)
    uv("build", "--wheel", "--out-dir", tmp_path, clone)
    install(venv, "--constraints", clone / "requirements.txt", *tmp_path.glob("*.whl"))

    [installed] = folder.glob("lib/*/site-packages/workbench")
    for pattern in ("ui/static/*", "models/kernels/csrc/*", "server/*.html"):
        names = [
            {path.name for path in top.glob(pattern)} for top in (ROOT / "workbench", installed)
        ]
        assert names[0] == names[1] != set()
    profiles = (installed / "planning/shipped", ROOT / "profiles")
    assert len({frozenset(path.name for path in top.iterdir()) for top in profiles}) == 1
    listed = json.loads(run(venv / "workbench", "voices", "list", "--json", cwd=tmp_path))
    curated = {voice["name"] for voice in listed if voice["kind"] == "curated"}
    assert curated == {path.stem for path in (ROOT / "voices").iterdir()}
