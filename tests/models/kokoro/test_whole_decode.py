"""Work with no listener is decoded whole, in bounded steps and within the memory plan."""

import gc
from dataclasses import replace

import pytest

import workbench
from tests.helpers import assert_empty, core_of, loaded_runner, request_of, snr_db, stream_of
from workbench.check.small_models import WRITERS
from workbench.engine.model_checks import CHECKS, RuleChecks
from workbench.models.families.kokoro import runner as runner_module
from workbench.models.families.kokoro.vocoder import Vocoder
from workbench.models.runtime.tensors import PeakMeter
from workbench.scheduler.work import Phase

TEXT = "Nobody in the village could remember when the old clock had last been right."


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """A small Kokoro, with random weights."""
    WRITERS["kokoro"](folder := tmp_path_factory.mktemp("small"))
    with workbench.Engine(folder, device="cpu", dtype="float32", threaded=False) as engine:
        yield engine


def steps(engine):
    return iter(engine.step, None)


def test_it_equals_one_window_over_the_whole_sentence(engine, monkeypatch):
    exact, streamed = (engine.speak(TEXT, seed=1, realtime=on).result() for on in (False, True))
    monkeypatch.setattr(runner_module, "_WHOLE_FRAMES", 10**6)
    whole = engine.speak(TEXT, seed=1).result()
    assert whole.duration_s > 2
    assert snr_db(whole.samples, exact.samples) > 70 > 50 > snr_db(whole.samples, streamed.samples)
    assert exact.words == streamed.words


def test_a_step_does_no_more_than_a_streams_step(engine, monkeypatch):
    frames, convolve = [0], Vocoder.convolved_rows

    def counting(self, window, *rest):
        frames[-1] += (window.stop - window.start) / 48  # it has so many layers
        return convolve(self, window, *rest)

    monkeypatch.setattr(Vocoder, "convolved_rows", counting)
    speech = engine.speak(f"{TEXT[:-1]} and {TEXT}", speed=0.5, realtime=False)
    frames += (0 for _ in steps(engine))
    assert sum(frames) == pytest.approx(speech.result().duration_s / 0.025)
    assert sum(frames) > 3.5 * 80
    assert max(frames) < 2 * 80  # the first stage's layers are the cheaper ones


def test_steps_that_only_hand_audio_over_teach_no_costs(engine, monkeypatch):
    seen = []
    monkeypatch.setattr(
        loaded_runner(engine).costs, "observe", lambda phase, *_: seen.append(phase)
    )
    engine.speak(TEXT, realtime=False)
    audio = [step.rows[0].audio_s for step in steps(engine) if step.phase is Phase.VOCODER]
    assert 0 < seen.count(Phase.VOCODER) == audio.count(0) < len(audio)


def test_its_memory_is_set_aside_and_freed_without_the_collector(engine):
    speech = engine.speak(TEXT, realtime=False)
    request, claims, kept = request_of(speech), [], []
    gc.disable()
    try:
        with PeakMeter() as meter:
            for _ in steps(engine):
                claims.append(request.claimed_bytes)
                kept.append(sum(meter._live.values()))
    finally:
        gc.enable()
    assert all(a <= b <= request.worst_bytes for a, b in zip(kept, claims, strict=True))
    assert max(kept) > 0.4 * max(claims)
    speech.result()
    assert_empty(engine)


def test_one_sentence_at_a_time_leaves_the_memory_to_listeners(engine):
    memory = core_of(engine).scheduler.memory
    files = [engine.speak("The tide is in. " * 2, realtime=False) for _ in range(4)]
    usual, memory.capacity_bytes = memory.capacity_bytes, 2.5 * request_of(files[0]).worst_bytes
    try:
        for _ in range(3):
            engine.step()
        listener = engine.speak("The tide is in.")
        for _ in steps(engine):
            assert sum(request_of(file).claimed_bytes > 0 for file in files) <= 1
            assert request_of(listener) not in core_of(engine).scheduler.waiting
    finally:
        memory.capacity_bytes = usual
    assert {speech.finish_reason for speech in (*files, listener)} == {"finished"}


@pytest.mark.slow
def test_a_budget_that_is_too_small_for_it_streams_and_says_so(engine, monkeypatch):
    roomy = engine.speak(TEXT, seed=1, realtime=False)
    assert not roomy.warnings
    roomy.abort()
    models = core_of(engine).loaded_models
    small = replace(models.split, request_bytes=request_of(roomy).worst_bytes)
    monkeypatch.setattr(models, "split", small)
    speech = engine.speak(TEXT, seed=1, realtime=False)
    assert "Raise the budget" in speech.warnings[0]
    assert snr_db(engine.speak(TEXT, seed=1).result().samples, speech.result().samples) > 70


class ChecksWithNoListener(RuleChecks):
    def _speak(self, text=None, seed=1, realtime=True):
        speech = super()._speak(text, seed, realtime=seed != 1 and realtime)
        assert seed != 1 or stream_of(speech).whole_decode_bytes
        return speech


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_the_six_rules_hold_beside_listeners(engine, check):
    ChecksWithNoListener(engine).run(check)


@pytest.mark.slow
def test_a_calibration_from_history_counts_its_frames_once(voices_dir):
    with workbench.Engine("kokoro", voices_dir=voices_dir, device="cpu") as engine:
        for _ in range(3):
            engine.speak(TEXT, realtime=False).result()
        [model] = workbench.calibrate(engine.history()).models.values()
    assert 0.9 < model.description.generated_share < 1.2
