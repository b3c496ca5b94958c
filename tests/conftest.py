import os
import shutil
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch
from hypothesis import HealthCheck, settings

import workbench
from benchmarks.harness import free_port
from benchmarks.kokoro_files import kokoro_voices
from benchmarks.listening import Listener
from tests import standin, toy
from tests.fake_hub import FakeHub
from tests.helpers import need, wait_until
from workbench.models.catalog import CATALOG
from workbench.models.families.piper.model import DEFAULT_VOICE
from workbench.models.families.piper.voices import indexed_voices
from workbench.models.loading import hub_download
from workbench.models.non_autoregressive import warm_up

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
os.environ["WORKBENCH_OWNER_TOKEN"] = "the-token-of-the-tests"
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:  # likewise under nohup
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    """Fixtures that outlive a test start before `home`, and their servers keep a history too."""
    os.environ["WORKBENCH_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the voices of the user or of another test."""
    monkeypatch.setenv("WORKBENCH_HOME", str(path := tmp_path_factory.mktemp("home")))
    return path


def pytest_addoption(parser):
    parser.addoption("--standin", action="store_true", help="make the CPU answer as CUDA does")


def pytest_configure(config):
    if config.getoption("standin"):
        standin.install()
        warm_up.LIMIT_S["cuda"] = 0  # it has no plans to build


def pytest_collection_modifyitems(config, items):
    """The stand-in takes over its process, so its tests have a run of their own."""
    if config.getoption("standin"):
        items[:] = [i for i in items if any(map(i.get_closest_marker, ("gpu", "standin")))]
    else:
        items[:] = [item for item in items if not item.get_closest_marker("standin")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device. `make test-standin` runs it on a stand-in")


@pytest.fixture(scope="session")
def voices_dir():
    need(shutil.which("npm"), "npm")
    return kokoro_voices()


@pytest.fixture(scope="session")
def piper():
    with workbench.Engine("piper", device="cpu", dtype="float32") as engine:
        yield engine


@pytest.fixture(scope="session")
def kokoro(voices_dir):
    with workbench.Engine("kokoro", voices_dir=voices_dir, device="cpu", dtype="float32") as engine:
        yield engine


@pytest.fixture(scope="session")
def _server(piper):
    with workbench.launch(piper, port=(port := free_port())):
        yield f"127.0.0.1:{port}"


@pytest.fixture
def address(_server, piper):
    """Where the page of `piper` is served. Whoever leaves it must leave no request behind."""
    yield _server
    piper.policy, piper.memory = "deadline", None
    wait_until(lambda: piper.snapshot().active == 0)


@pytest.fixture
def serve(piper):
    """Serves `piper`, or another engine, with the options of `launch`. It gives the address."""
    with ExitStack() as stack:

        def serve_(engine=piper, **options):
            port = free_port()
            stack.enter_context(workbench.launch(engine, port=port, **options))
            return f"127.0.0.1:{port}"

        yield serve_
    wait_until(lambda: piper.snapshot().active == 0)


@pytest.fixture(scope="session")
def voice_files():
    """The default voice's weights and settings."""
    return indexed_voices()[DEFAULT_VOICE].files()


@pytest.fixture
def fake_hub(monkeypatch, tmp_path_factory):
    """It takes the hub's place, with an empty cache."""
    folder = tmp_path_factory.mktemp("caches")
    monkeypatch.setattr(hub_download, "_spare_cache", lambda: folder / "spare")
    with FakeHub() as fake:
        fake.use(monkeypatch, folder / "hub")
        yield fake


@pytest.fixture
def make_toy(monkeypatch):
    workbench.register_model("toy", toy.Toy)
    engines = []

    def make(**options):
        engines.append(workbench.Engine("toy", device="cpu", **options))
        return engines[-1]

    yield make
    monkeypatch.undo()  # closing empties the runners, which a test may have patched
    for engine in engines:
        engine.close()
    del CATALOG["toy"]


@pytest.fixture
def fake_gpu(monkeypatch):
    """torch's readings of a 24 GiB card, with 3 allocated and 5 reserved."""
    readings = {
        "is_available": True,
        "device_count": 1,
        "get_device_capability": (8, 0),
        "memory_allocated": 3 << 30,
        "memory_reserved": 5 << 30,
        "get_device_properties": SimpleNamespace(total_memory=24 << 30),
    }
    for name, value in readings.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)


@pytest.fixture(scope="session")
def word_error_rate():
    return Listener()
