"""Several models under one budget, and the two ways to run one."""

import itertools
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import workbench
from tests.helpers import TEXT, assert_empty, run_dry, runner_of, snr_db
from tests.models.qwen3_tts import tiny
from workbench.models.own_thread import in_own_thread
from workbench.scheduler.records import StepRecord

OPTIONS = {"device": "cpu", "dtype": "float32"}
JOHN, BRYCE = "en_US-john-medium", "en_US-bryce-medium"


def loaded(engine):
    return {name for name, state in engine.snapshot().models.items() if state.mode}


def workers():
    return sum(thread.name == "workbench-worker" for thread in threading.enumerate())


@pytest.fixture
def profile(tmp_path):
    def write(text):
        (tmp_path / "p.yaml").write_text(text)
        return tmp_path / "p.yaml"

    return write


@pytest.mark.slow
def test_the_stalest_idle_model_goes_and_never_one_with_a_request():
    with workbench.Engine("piper", threaded=False, **OPTIONS) as engine:
        first = engine.speak(TEXT, seed=1)
        expected, weights = first.result().samples, weakref.ref(runner_of(first).vocoder)
        parts = engine.snapshot().budget.parts
        one = sum(parts[name] for name in ("conditioning", "generation", "vocoder"))
        engine.memory = engine.snapshot().budget.least_bytes + round(1.6 * one)  # room for two
        engine.speak("Hi.", model=JOHN).result()
        assert loaded(engine) == {"piper", JOHN}
        bryce = engine.speak(TEXT, model=BRYCE)
        assert (loaded(engine), weights()) == ({JOHN, BRYCE}, None)

        john, engine.policy = engine.speak(TEXT, model=JOHN), "round-robin"
        assert {engine.step().model for _ in range(2)} == {JOHN, BRYCE}
        with pytest.raises(workbench.QueueFullError, match=f"does not fit beside .*{JOHN}"):
            engine.speak(TEXT)
        assert john.result().duration_s * bryce.result().duration_s > 0
        stale = engine.speak(TEXT, model=JOHN)
        engine.speak("Hi.", model=BRYCE).result()
        assert snr_db(expected, engine.speak(TEXT, seed=1).result().samples) > 70
        assert loaded(engine) == {JOHN, "piper"}
        assert stale.result().duration_s > 3
        engine.memory = engine.snapshot().budget.least_bytes
        assert loaded(engine) == {"piper"}


def test_a_stages_own_share_unloads_nobody_and_bounds_the_least_budget(profile):
    path = profile(
        "stages: {vocoder: {total_reserve_bytes: 28MiB}, generation: {gpu_memory_fraction: 0.015}}"
    )
    with workbench.Engine(path, **OPTIONS) as engine:
        assert engine.snapshot().models["piper"].max_batch["vocoder"] < 8
        engine.speak("Hi.", model=JOHN).result()
        engine.speak("Hi.").result()
        assert loaded(engine) == {"piper", JOHN}
        engine.memory = least = engine.snapshot().budget.least_bytes
        with pytest.raises(workbench.WorkbenchError, match="generation stage"):
            engine.memory = least - 1000


@pytest.mark.slow
def test_threads_that_keep_switching_model_lose_no_request(make_toy, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.engine.loaded_models._MOST_IDLE", 1)
    monkeypatch.setattr("workbench.engine.loaded_models.give_back_memory", lambda: None)
    engine = make_toy()
    models = [tiny.build(tmp_path / name, "0.6B-CustomVoice") for name in "abc"]

    def speak(number):
        return engine.speak("Hi.", model=models[number % 3], max_frames=2, seed=1).result()

    with ThreadPoolExecutor(2) as pool:
        assert {clip.duration_s for clip in pool.map(speak, range(12))} == {0.16}
    assert len(loaded(engine)) < 3
    assert_empty(engine)


def test_elastic_models_run_side_by_side_on_one_pool(piper, profile):
    text = f"elastic: true\nelastic_workers: 2\nmodels: {{{JOHN}: {{elastic: true}}}}"
    expected, threads = (
        piper.speak(TEXT, seed=1).result().samples,
        in_own_thread(torch.get_num_threads),
    )
    assert workers() == 0
    with workbench.Engine(profile(text), **OPTIONS) as engine:
        others = [engine.speak(TEXT, model=model) for model in (JOHN, BRYCE)]
        assert all(speech.result().duration_s for speech in others)
        _, cursor = engine.records()
        speeches = [engine.speak(TEXT, seed=1) for _ in range(6)]
        assert all(snr_db(expected, speech.result().samples) > 70 for speech in speeches)
        modes = [state.mode for state in engine.snapshot().models.values()]
        assert (modes, workers()) == (["elastic", "elastic", "continuous"], 2)
        steps = [r for r in engine.records(cursor)[0] if isinstance(r, StepRecord)]
        assert_empty(engine)
    assert {len(step.rows) for step in steps} == {1}
    assert any(b.start_s < a.end_s for a, b in itertools.pairwise(steps))
    assert workers() == 0
    assert in_own_thread(torch.get_num_threads) >= threads


def test_continuous_batching_wins_and_keeps_to_its_buckets(make_toy, profile, caplog):
    path = profile("elastic: true\ncontinuous_batch_sizes: [1, 2, 8]\npolicy: round-robin")
    engine = make_toy(profile=path)
    assert "continuous batching wins" in caplog.text
    assert (engine.snapshot().models["toy"].mode, workers()) == ("continuous", 0)
    engine = make_toy(profile=path, threaded=False)
    speeches = [engine.speak("Hi " * n) for n in range(1, 14)]
    assert {len(step.rows) for step in run_dry(engine)} == {1, 2, 8}
    assert all(speech.finish_reason == "finished" for speech in speeches)


def test_a_profile_sets_the_ramp_of_chunks(make_toy, profile):
    engine = make_toy(profile=profile("chunks: {first_s: 0.24, growth: 3, max_s: 0.8}"))
    assert [len(chunk.samples) // 640 for chunk in engine.speak("a" * 50)][:4] == [3, 9, 10, 10]


def test_the_least_budget_unloads_the_last_voice_that_spoke_and_keeps_the_default():
    with workbench.Engine("piper", device="sim:H100", threaded=False) as engine:
        alone = engine.snapshot().budget.least_bytes
        engine.speak("Hi.", model="kokoro").result()
        engine.memory = engine.snapshot().budget.least_bytes
        assert (engine.memory, loaded(engine)) == (alone, {"piper"})


@pytest.mark.parametrize("is_default_unloaded", [False, True])
def test_a_smaller_model_never_leaves_the_default_voice_refused(is_default_unloaded, monkeypatch):
    small = workbench.from_function(lambda text: np.zeros(2400), sample_rate=24_000, name="small")
    with workbench.Engine("piper", threaded=False, **OPTIONS) as engine:
        if is_default_unloaded:
            monkeypatch.setattr("workbench.engine.loaded_models._MOST_IDLE", 1)
        engine.speak("Hi.", model=small).result()
        assert ("piper" in loaded(engine)) != is_default_unloaded
        engine.memory = least = engine.snapshot().budget.least_bytes
        with pytest.raises(workbench.WorkbenchError, match="counting the default voice"):
            engine.memory = least - 1000
        if not is_default_unloaded:
            with pytest.raises(workbench.WorkbenchError, match="beside the default voice"):
                engine.speak("Hi.", model=small)
        assert engine.speak("Hi.").result().duration_s > 0
