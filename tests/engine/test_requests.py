import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from tests import toy
from tests.helpers import TEXT, assert_empty, run_dry, wait_until
from workbench import QueueFullError, WorkbenchError
from workbench.scheduler.records import StepRecord
from workbench.scheduler.work import MAX_UNREAD_S


def test_abort_tells_live_from_ended_from_unknown(make_toy):
    engine = make_toy(threaded=False)
    live, done = engine.speak(TEXT), engine.speak("Hello.")
    assert engine.abort(live.id).name == "DONE"
    done.result()
    answers = [engine.abort(name).name for name in (live.id, done.id, "other")]
    assert answers == ["NO_OP", "NO_OP", "NOT_FOUND"]
    with pytest.raises(WorkbenchError, match="aborted"):
        live.result()


@pytest.fixture
def open_streams(monkeypatch):
    """The toy's streams that have been opened and not closed. A second close raises."""
    streams, init = set(), toy.ToyStream.__init__
    close = toy.ToyStream.close
    monkeypatch.setattr(toy.ToyStream, "__init__", lambda s, *a: streams.add(s) or init(s, *a))
    monkeypatch.setattr(toy.ToyStream, "close", lambda s: streams.remove(s) or close(s))
    return streams


def test_a_request_that_ends_during_a_step_keeps_its_memory_until_the_step_is_over(
    make_toy, open_streams, monkeypatch
):
    engine, has_begun, go_on = make_toy(), threading.Event(), threading.Event()
    monkeypatch.setattr(toy.ToyRunner, "generate", lambda *_: has_begun.set() or go_on.wait(30))
    speech = engine.speak(TEXT)
    assert has_begun.wait(30)
    engine.abort(speech.id)
    state, still_open = engine.snapshot(), len(open_streams)
    go_on.set()
    assert (state.active, still_open) == (0, 1)
    assert state.budget.parts["requests"] > 0
    assert_empty(engine)
    assert not open_streams


def test_an_id_is_refused_while_it_is_live(make_toy, open_streams):
    engine = make_toy(threaded=False)
    first = engine.speak(TEXT, request_id="a")
    with pytest.raises(WorkbenchError, match="'a' is in use"):
        engine.speak(TEXT, request_id="a")
    first.result()
    second = engine.speak(TEXT, request_id="a")
    del first
    gc.collect()
    assert second.result().duration_s > 0
    assert not open_streams


def test_a_full_queue_refuses_until_there_is_room(make_toy):
    engine = make_toy(threaded=False, max_requests=2)
    held = [engine.speak(TEXT) for _ in range(2)]
    with pytest.raises(QueueFullError):
        engine.speak(TEXT)
    engine.abort(held[0].id)
    assert engine.speak(TEXT).result().duration_s > 0


def test_a_stalled_reader_delays_nobody_and_loses_nothing(make_toy):
    engine = make_toy(policy="fcfs")
    text = f"{TEXT} " * 8
    stalled = engine.speak(text, seed=1)
    wait_until(lambda: stalled.metrics.audio_s >= MAX_UNREAD_S)
    whole = engine.speak(text, seed=1).result()
    assert stalled.metrics.audio_s < MAX_UNREAD_S + 1 < whole.duration_s
    assert np.array_equal(stalled.result().samples, whole.samples)


def test_many_threads_each_get_their_own_audio(make_toy, open_streams, caplog):
    engine = make_toy()
    expected = [engine.speak(TEXT, seed=seed).result().samples for seed in range(24)]

    def use(seed):
        engine.policy = ["deadline", "fcfs", "round-robin"][seed % 3]
        engine.abort(engine.speak(TEXT).id)
        return engine.speak(iter(TEXT) if seed % 2 else TEXT, seed=seed).result().samples

    with ThreadPoolExecutor(12) as pool:
        assert all(map(np.array_equal, pool.map(use, range(24)), expected))
    assert_empty(engine)
    wait_until(lambda: not open_streams)
    assert not caplog.records


def test_a_policy_holds_from_the_next_step_and_each_step_has_its_reason(make_toy):
    engine = make_toy(threaded=False)
    speeches = [engine.speak(TEXT) for _ in range(3)]
    assert engine.snapshot().phases["conditioning"].queue_depth == 3
    first = engine.step()
    state = engine.snapshot()
    assert state.phases["conditioning"].batch_size == len(first.rows)
    assert state.phases == state.models["toy"].phases
    engine.policy = "fcfs"
    rest = run_dry(engine)
    assert (first.policy, first.reason) == ("deadline", "no audio yet")
    assert {(step.policy, len(step.rows)) for step in rest} == {("fcfs", 1)}
    assert [r for r in engine.records()[0] if isinstance(r, StepRecord)] == [first, *rest]
    audio_s = sum(row.audio_s for step in rest for row in step.rows)
    assert audio_s == pytest.approx(sum(speech.result().duration_s for speech in speeches))


def test_an_idle_engine_never_wakes(make_toy, monkeypatch):
    engine = make_toy()
    time.sleep(0.1)
    plan, calls = engine._core.loop.scheduler.plan, []
    monkeypatch.setattr(
        engine._core.loop.scheduler, "plan", lambda *when: calls.append(when) or plan(*when)
    )
    time.sleep(0.5)
    assert not calls
    engine.speak("Hello.").result()
    assert calls


def test_closing_ends_readers_and_threads(make_toy):
    before = set(threading.enumerate())
    engine = make_toy()
    speech = engine.speak(iter(lambda: "More words. ", None))
    next(speech)
    engine.close()
    assert list(speech) == []
    wait_until(lambda: set(threading.enumerate()) <= before)
    with pytest.raises(WorkbenchError, match="closed"):
        engine.speak(TEXT)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        (" \n\t", {}, "empty"),
        (None, {}, "NoneType"),
        (b"Hello", {}, "bytes"),
        (TEXT, {"speed": 0}, "Bad speed"),
        (TEXT, {"speed": float("nan")}, "Bad speed"),
        (TEXT, {"seed": "one"}, "Bad seed"),
        (TEXT, {"request_id": ""}, "request id"),
        (TEXT, {"temperature": 0.5}, "piper has no temperature"),
        (TEXT, {"instructions": "Whisper it"}, "piper has no instructions"),
        (TEXT, {"model": "pipper"}, "Unknown model 'pipper'.*piper"),
        (TEXT, {"voice": "en_US-ljspeach-medium"}, "Nearest: en_US-ljspeech-medium"),
        (TEXT, {"voice": "en_US-ljspeech-medium:3"}, "one speaker"),
        (TEXT, {"language": "de"}, "medium speaks English, not German. Try one of: de_DE"),
    ],
)
def test_bad_requests_are_refused_by_name(piper, text, options, message):
    with pytest.raises(WorkbenchError, match=message):
        piper.speak(text, **options)
    assert_empty(piper)


@pytest.mark.parametrize("is_in_a_step", [False, True])
def test_a_model_that_fails_between_steps_ends_that_request_alone(make_toy, is_in_a_step):
    engine, go = make_toy(threaded=False), threading.Event()

    def text():
        go.wait()
        yield TEXT

    good, bad = engine.speak(TEXT), engine.speak(TEXT if is_in_a_step else text())
    bad._request.stream.flush = lambda: 1 / 0
    go.set()
    with pytest.raises(WorkbenchError, match="front end: division by zero"):
        bad.result()
    assert good.result().duration_s > 0
    assert_empty(engine)


def test_a_request_whose_failure_was_raised_is_collected(make_toy):
    def text():
        raise WorkbenchError("No text.")
        yield

    speech = make_toy().speak(text())
    with suppress(WorkbenchError):
        speech.result()
    handle, speech = weakref.ref(speech), None
    wait_until(lambda: gc.collect() >= 0 and handle() is None, timeout_s=10)
