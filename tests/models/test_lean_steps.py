"""What a step of Piper or Kokoro asks of a GPU, as the stand-in counts it."""

from contextlib import contextmanager
from itertools import cycle, islice, pairwise

import pytest

import workbench
from tests.helpers import request_of, runner_of
from tests.standin import cuda
from tests.standin.counts import assert_no_loop_over_the_batch, blocking_copies, count_calls
from workbench.models.non_autoregressive.warm_up import LIMIT_S

pytestmark = pytest.mark.standin

# Each is a text and a speed. Kokoro decodes the first two whole, and the last in windows.
MEMBERS = ("No.", 4), ("Sign for it, please.", 2), ("The harbour was quiet that morning.", 0.9)
VOICES = {"piper": [None], "kokoro": ["af_heart", "am_adam"]}
# Piper's durations must come down before the rows of its frames can go up.
UPLOADS = {("piper", "condition"): 2}


@pytest.fixture(scope="module", params=VOICES)
def engine(request):
    folder = request.getfixturevalue("voices_dir") if request.param == "kokoro" else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("workbench.engine.core._WARM_UP_TEXT", "1")
        with workbench.Engine(
            request.param, dtype="float32", threaded=False, voices_dir=folder
        ) as engine:
            yield engine


@contextmanager
def skipping_arithmetic(runner):
    with pytest.MonkeyPatch.context() as patch:
        for method in ("generate", "vocode"):
            patch.setitem(vars(runner), method, cuda.dry()(getattr(runner, method)))
        yield


def count(engine, size, members=MEMBERS):
    """Durations are real. The later phases skip their arithmetic."""
    members = islice(zip(cycle(members), cycle(VOICES[engine.model])), size)
    speeches = [
        engine.speak(text, voice=voice, speed=speed, seed=seed)
        for seed, ((text, speed), voice) in enumerate(members)
    ]
    with skipping_arithmetic(runner_of(speeches[0])):
        return count_calls([*map(request_of, speeches)])


def count_with_no_listener(engine):
    """Each step of one request."""
    speech, counts = engine.speak(MEMBERS[-1][0], speed=0.9, realtime=False), [cuda.counts.copy()]
    with skipping_arithmetic(runner_of(speech)):
        counts += (cuda.counts.copy() for _ in iter(engine.step, None))
    assert speech.finish_reason == "finished"
    return [after - before for before, after in pairwise(counts)]


@pytest.fixture(scope="module")
def found(engine):
    return {size: count(engine, size) for size in (1, 32)}


def test_no_phase_loops_over_a_mixed_batch(found):
    assert set(found[32]) == {"condition", "generate", "vocode"}
    assert_no_loop_over_the_batch(found)


@pytest.mark.slow
def test_nor_over_a_batch_of_windows_alone(engine, found):
    windows = {size: count(engine, size, MEMBERS[-1:]) for size in (1, 32)}
    assert_no_loop_over_the_batch(windows)
    if engine.model == "kokoro":  # their moments are given, so none is measured
        assert windows[32]["vocode"]["launches"] < found[1]["vocode"]["launches"]


@pytest.mark.parametrize("size", [1, 32])
def test_a_step_has_few_copies_and_no_float64_or_tf32(engine, found, size):
    for method, counted in found[size].items():
        assert counted["async_uploads"] == UPLOADS.get((engine.model, method), 1), method
        assert blocking_copies(counted) <= 2, method
        assert (counted["float64"], counted["tf32"]) == (0, 0), method


def test_work_with_no_listener_waits_for_the_device_no_more_often(engine):
    for counted in count_with_no_listener(engine):
        assert blocking_copies(counted) <= 2
        assert (counted["float64"], counted["tf32"]) == (0, 0)


def test_a_step_waits_for_its_last_launch(engine, monkeypatch):
    speech, launch, syncs, phases = engine.speak("No.", speed=4), cuda._launch, [], set()
    monkeypatch.setattr(
        cuda, "_launch", lambda *a, **k: (syncs.append(cuda.counts["syncs"]), launch(*a, **k))
    )
    for step in iter(engine.step, None):
        assert cuda.counts["syncs"] > syncs[-1], step.phase
        phases.add(step.phase)
    assert (len(phases), speech.finish_reason) == (3, "finished")


@pytest.mark.slow
def test_listeners_meet_only_the_convolutions_that_were_warmed(engine, monkeypatch):
    runner, shapes = runner_of(speech := engine.speak("No.")), cuda.shapes["conv"]
    speech.result()
    monkeypatch.setitem(LIMIT_S, "cuda", 1e9)
    shapes.clear()
    with cuda.dry():
        runner.prepare_thread()
    warmed = shapes.copy()
    shapes.clear()
    for size in (1, 2, 5, 13):
        count(engine, size)
    count_with_no_listener(engine)
    assert shapes
    assert shapes <= warmed
    assert len(warmed) < 700
