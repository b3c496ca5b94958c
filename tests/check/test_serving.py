"""Speed, memory and listening, in this process."""

import time
from dataclasses import replace

import numpy as np
import pytest

import workbench
from workbench.check import listening, memory, serving
from workbench.check.report import Listening, Memory, Speed
from workbench.defaults import DEFAULT_WHISPER
from workbench.lab.progress import ProgressTracker
from workbench.models.catalog import CATALOG
from workbench.planning import runtime
from workbench.sizes import GIB

SETUP = serving.Setup(None, "cpu", "float32", None, DEFAULT_WHISPER)
HUM = np.sin(np.arange(16_000, dtype=np.float32) / 9) / 4


@pytest.fixture(autouse=True)
def baseline(monkeypatch):
    """The planner's figure for a server is put back afterwards, and is not probed."""
    monkeypatch.setattr(runtime, "_baseline", runtime.ServerBaseline(400 << 20, 2))


@pytest.fixture
def measure(tmp_path):
    """The last finding of each kind, for a model that is a function."""

    def measure_(function, time_s=60, **changes):
        workbench.register_model("mine", workbench.from_function(function, sample_rate=16_000))
        setup = replace(SETUP, **{"model": "mine", "whisper": str(tmp_path)} | changes)
        found = {type(each): each for each in serving.measure_model(setup, time_s)}
        return found[Speed], found[Memory], found[Listening]

    yield measure_
    del CATALOG["mine"]


def test_without_whisper_it_says_how_to_get_it(measure, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda *_: None)
    speed, ram, heard = measure(lambda text: HUM)
    assert (speed.status, speed.is_noise, ram.kind) == ("passed", False, "ram")
    assert [(t.concurrency, t.unserved, t.goal) for t in speed.trials] == [(1, 0, ""), (4, 0, "")]
    assert (heard.status, heard.word_error_rate) == ("skipped", None)
    assert "pip install" in heard.reason


@pytest.mark.slow
def test_a_hum_is_not_speech(measure):
    assert "hf download" in measure(lambda text: HUM)[2].reason
    heard = measure(lambda text: HUM, time_s=280, whisper=DEFAULT_WHISPER)[2]
    assert heard.status == "failed"
    assert heard.word_error_rate > 0.9


def test_a_request_that_fails_fails_the_check(measure):
    speed, _, heard = measure(lambda text: 1 / 0 if "parcel" in text else HUM)
    assert (speed.status, heard.status) == ("failed", "failed")
    assert "division by zero" in speed.reason


def test_an_overload_is_cut_off_and_cannot_look_good():
    model = workbench.from_function(lambda text: time.sleep(0.02) or HUM, sample_rate=16_000)
    with workbench.Engine(model, device="cpu") as engine:
        load = workbench.Load(rate=400, requests=400, prompts=["Hi."])
        run = serving._run(engine, load, time_s=1.5)
    assert run.figures["first_audio_s"]["p95"] is not None  # of the few that ended
    for rate in (8, 20):
        at_rate = run.model_copy(update={"load": load.changed(rate=rate)})
        trial = serving.score_trial(at_rate, serving.GOAL_MODEL)
        assert (trial.first_audio_p95_s, trial.meets_goal) == (None, False)
        assert trial.smooth_share < 0.5 < trial.unserved / trial.requests
    assert listening.listen(run, "", "", ProgressTracker()).status == "skipped"


@pytest.mark.parametrize(("times", "status"), [(1.1, "passed"), (1.5, "failed")])
def test_a_peak_well_above_the_plan_fails(piper, monkeypatch, times, status):
    plan = SETUP.plan("piper", 4)
    monkeypatch.setattr(memory, "peak_ram_bytes", lambda: round(times * plan.peak_bytes))
    found = memory.compare_memory(piper, plan, 1)
    assert (found.status, found.streams) == (status, 4)
    assert found.parts[0].measured_bytes == pytest.approx(found.parts[0].planned_bytes, rel=0.4)


@pytest.mark.parametrize(("gib", "model"), [(24, "qwen3-tts-1.7b"), (4.5, "qwen3-tts"), (2, None)])
def test_a_small_card_gets_the_smaller_model(fake_gpu, monkeypatch, gib, model):
    card = runtime.DeviceMemory(True, int(gib * GIB), 0, int(gib * GIB))
    monkeypatch.setattr(runtime.DeviceMemory, "read", lambda _: card)
    setup, notes = replace(SETUP, device="cuda:0", dtype="bfloat16"), []
    if model is None:
        found = list(serving.measure_model(setup, 60))
        assert {(each.status, "does not fit" in each.reason) for each in found} == {
            ("skipped", True)
        }
    else:
        assert serving._choose_model(setup, notes) == model
        assert ("does not fit" in "".join(notes)) == (model == "qwen3-tts")
