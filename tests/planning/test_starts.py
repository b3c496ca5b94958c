"""What the planner calls fitting, and what the page exports, starts a real server."""

import mmap
import os
import re
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import pytest

import workbench
from tests.helpers import TEXT
from tests.planning.starting import DidNotStartError, serving, speaks
from workbench import WorkbenchError
from workbench.planning import runtime
from workbench.planning.planner import least_memory_bytes, make_plan
from workbench.planning.profiles import choose_profile, read_profile
from workbench.planning.yaml_files import parse_yaml
from workbench.server.access import Access
from workbench.server.service import Service
from workbench.sizes import MIB
from workbench.ui.backend.memory_tab import answer_export
from workbench.ui.backend.messages import ExportProfile
from workbench.ui.backend.shared_state import SharedPageState

VOICE = "en_US-ljspeech-medium"


def export(engine, model="piper", voice=VOICE, is_owner=True):
    reply = answer_export(ExportProfile(type="export", model=model, voice=voice), engine, is_owner)
    return reply, read_profile(parse_yaml(reply["text"], "It"), "It")


def smallest(model, **given):
    least = least_memory_bytes(choose_profile(model, device="cpu", **given))
    at, below = (
        make_plan(choose_profile(model, device="cpu", memory=memory, **given))
        for memory in (least, least - MIB)
    )
    assert (at.fits, below.fits) == (True, False)
    return least


def assert_within(server, budget_bytes):
    if sys.platform == "linux":
        status = Path(f"/proc/{server.pid}/status").read_text()
        kib = {name: int(size) for name, size in re.findall(r"(\w+):\s*(\d+) kB", status)}
        mapped_allowance = runtime._LIBRARY_BYTES + runtime.later_ram_bytes(2)
        assert 1024 * (kib["VmHWM"] - kib["RssFile"]) + mapped_allowance < budget_bytes


@pytest.fixture
def squeezed(piper):
    """Lower a budget below a new server's need, which only a lighter process can do."""
    with pytest.MonkeyPatch.context() as patch:
        held = piper.snapshot().budget.parts["runtime"]
        patch.setattr(runtime, "_baseline", runtime.ServerBaseline(held + 200 * MIB, 2))
        piper.memory = piper.snapshot().budget.least_bytes
        yield piper
    piper.memory = None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports mapped files")
def test_the_runtime_does_not_depend_on_the_page_cache(tmp_path):
    def growth(memory):
        before = runtime.DeviceMemory.read("cpu").held_bytes
        for at in range(0, len(memory), mmap.PAGESIZE):
            memory[at] = 1
        return runtime.DeviceMemory.read("cpu").held_bytes - before

    (path := tmp_path / "library").write_bytes(bytes(64 * MIB))
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        assert growth(mapped) < 16 * MIB
    with mmap.mmap(-1, 64 * MIB, flags=mmap.MAP_PRIVATE) as own:
        assert growth(own) > 48 * MIB


@pytest.mark.slow
def test_pipers_smallest_budget_starts_from_an_export_and_a_smaller_one_does_not(piper, tmp_path):
    least = smallest("piper")
    with pytest.MonkeyPatch.context() as patch:  # this process has grown beyond such a budget
        patch.setattr(piper, "settings", piper.settings.model_copy(update={"memory": 300 * MIB}))
        patch.setattr(workbench.Engine, "memory", 300 * MIB)
        reply, profile = export(piper)
    assert profile.settings.memory == least
    (tmp_path / "p.yaml").write_text(reply["text"])
    with serving(tmp_path, "--profile", "p.yaml") as server:
        assert speaks(server)
        assert_within(server, least)
    with (
        pytest.raises(DidNotStartError, match="short"),
        serving(tmp_path, "--profile", "p.yaml", "--memory", round(0.9 * least)),
    ):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "given", "environment"),
    [
        ("piper", {"voice": "en_US-ljspeech-high"}, {}),
        ("piper", {"profile": "elastic"}, {}),
        ("piper", {}, {"OMP_NUM_THREADS": "1"}),
        ("piper", {}, {"PYTHONPATH": "heavier"}),
        ("piper", {}, {"WORKBENCH_NATIVE_KERNELS": "0"}),
        ("piper", {"voice": "en_US-ljspeech-high"}, {"WORKBENCH_NATIVE_KERNELS": "0"}),
        ("kokoro", {}, {}),
        ("kokoro", {}, {"WORKBENCH_NATIVE_KERNELS": "0"}),
    ],
    ids=str,
)
def test_the_smallest_budget_starts_on_any_install(tmp_path, voices_dir, model, given, environment):
    """`heavier` stands for a CUDA build of torch, which holds hundreds of MiB more."""
    if "PYTHONPATH" in environment:
        (tmp_path / "sitecustomize.py").write_text("ballast = b'x' * (300 << 20)")
        environment = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    given = given | {"model": model, "device": "cpu", "voices_dir": str(voices_dir)}
    least = least_in_new_process(given, environment)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
    with serving(tmp_path, *flags, "--memory", least, **environment) as server:
        assert speaks(server)
        words = TEXT.split()
        counts = [1, 2, 3, 5, 8, 12, 18, 27, 40]  # kernels keep something for each length
        if model == "piper" and "voice" not in given and "WORKBENCH_NATIVE_KERNELS" in environment:
            counts += range(4, 30, 2)  # torch's go on growing, and this voice is quick
        for count in counts:
            assert speaks(server, " ".join(islice(cycle(words), count, 2 * count)), count / 10)
        assert_within(server, least)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["qwen3-tts", "xtts-v2", "chattts", "easymagpie"])
def test_a_large_models_smallest_budget_starts_on_dummy_weights(tmp_path, model):
    flags = ["--model", model, "--device", "cpu", "--load-format", "dummy"]
    with serving(tmp_path, *flags, "--memory", smallest(model)) as server:  # it speaks to warm up
        assert server.url


def least_in_new_process(given, environment):
    code = f"""
from workbench.planning.planner import least_memory_bytes
from workbench.planning.profiles import choose_profile
print(least_memory_bytes(choose_profile(**{given!r})))"""
    return int(subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment))


def test_the_slider_stops_at_what_starts_a_server(squeezed):
    running, squeezed.memory = squeezed.memory, None
    SharedPageState(Service(squeezed, Access(), metrics=False)).set_budget(0)
    reply, profile = export(squeezed)
    assert profile.settings.memory == squeezed.memory == smallest("piper") > running
    assert not reply["note"]


def test_an_export_that_would_not_start_is_raised_or_refused(squeezed, monkeypatch):
    for model, voice in [("piper", VOICE), ("piper", "en_GB-cori-high"), ("kokoro", "af_heart")]:
        reply, profile = export(squeezed, model, voice)
        assert profile.settings.memory == smallest(model, voice=voice) > squeezed.memory
        assert f"memory: {profile.settings.memory // MIB}MiB" in reply["note"]
    monkeypatch.setattr(runtime, "_baseline", runtime.ServerBaseline(1 << 45, 2))
    with pytest.raises(WorkbenchError, match="kokoro does not fit"):
        export(squeezed, "kokoro", "af_heart")


def test_a_visitors_export_names_no_voice_that_only_this_server_has(piper):
    piper.bank.bake("mine", VOICE)
    asks = [("mine", True), ("mine", False), (VOICE, False), ("", True)]
    voices = [export(piper, "piper", *ask)[1].settings.voice for ask in asks]
    assert voices == ["mine", None, VOICE, None]
