"""`from_function`."""

import asyncio
import gc
import itertools
import sys
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from tests.helpers import TEXT, assert_empty, wait_until
from workbench import AudioChunk, WorkbenchError, from_function
from workbench.plugins import check_model
from workbench.scheduler.work import MAX_UNREAD_S

RATE = 16_000


def tone(text):
    return 0.5 * np.sin(np.arange(997 * len(text)) * (0.05 + len(text) / 1000))


def tone_in_pieces(text):
    yield from np.array_split(tone(text), 7)


def start(function, *, threaded=True, **options):
    model = from_function(function, sample_rate=RATE, **options)
    return workbench.Engine(model, device="cpu", threaded=threaded)


@pytest.mark.parametrize("function", [tone, tone_in_pieces, lambda text: tone_in_pieces(text)])
def test_it_keeps_the_six_rules(function):
    assert len(check_model(from_function(function, sample_rate=RATE), device="cpu")) == 8


@pytest.mark.parametrize(("function", "error_s"), [(tone, 0.02), (tone_in_pieces, 0.2)])
def test_it_speaks_normalised_sentences_with_word_times(function, error_s):
    """A generator's length is not known when its words are timed."""
    texts = []
    with start(lambda text: texts.append(text) or function(text)) as engine:
        texts.clear()
        audio = engine.speak(iter(["It costs $", "5. **Really**", "?"])).result()
    assert texts == ["It costs five dollars.", "Really?"]
    assert np.array_equal(audio.samples, np.float32(np.concatenate([*map(tone, texts)])))
    assert [word.text for word in audio.words] == ["It", "costs", "$5.", "Really?"]
    assert all(a.start_s < a.end_s <= b.start_s + 1e-9 for a, b in itertools.pairwise(audio.words))
    assert audio.words[-1].start_s == pytest.approx(len(tone(texts[0])) / RATE, abs=error_s)
    assert audio.words[-1].end_s == pytest.approx(audio.duration_s, abs=0.05)


@pytest.fixture(scope="module")
def echo():
    """An engine whose function gives whatever `echo.reply()` does."""
    box = SimpleNamespace(reply=lambda: tone("For the warm-up."))
    with start(lambda text: box.reply()) as engine:
        box.speak, box.snapshot = engine.speak, engine.snapshot
        yield box


@settings(max_examples=40)
@given(st.lists(st.integers(0, 20_000), min_size=1, max_size=8).filter(sum))
def test_pieces_of_any_size_come_out_whole_with_every_word(echo, sizes):
    pieces = [np.full(size, (n + 1) / 16, np.float32) for n, size in enumerate(sizes)]
    echo.reply = lambda: iter(pieces)
    audio = echo.speak("One two three four.").result()
    assert np.array_equal(audio.samples, np.concatenate(pieces))
    assert len(audio.words) == 4


@pytest.mark.parametrize(
    "audio",
    [
        [0.5, -0.25],
        np.array([16384, -8192], np.int16),
        np.array([[0.5, -0.25]]),
        torch.tensor([[0.5], [-0.25]], dtype=torch.bfloat16, requires_grad=True),
        AudioChunk(np.float32([0.5, -0.25]), RATE),
    ],
)
def test_the_usual_forms_of_audio_are_taken(echo, audio):
    echo.reply = lambda: audio
    assert echo.speak("Hi.").result().samples.tolist() == [0.5, -0.25]


def cancelled():
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        (lambda: None, "gave a NoneType. Give only the samples"),
        (lambda: b"RIFF", "gave a bytes"),
        (lambda: {"audio": [0.0], "sampling_rate": RATE}, "gave a dict"),
        (lambda: (RATE, np.zeros(9)), "a tuple that is not samples"),
        (lambda: np.zeros((2, 90)), r"shape \(2, 90\). Give one channel"),
        (lambda: np.zeros(9, np.int64), "int64 samples"),
        (lambda: np.array([0, np.nan]), "a sample of nan"),
        (lambda: np.array([0, 20_000.0]), "between -1 and 1"),
        (lambda: AudioChunk(np.zeros(9, np.float32), 8000), "8000 Hz"),
        (lambda: 1 / 0, "failed in generation: division by zero"),
        (lambda: sys.exit(1), "raised SystemExit"),
        (cancelled, "raised CancelledError"),
    ],
)
def test_a_bad_result_fails_that_request_alone(echo, reply, says):
    echo.reply = reply
    with pytest.raises(WorkbenchError, match=says):
        echo.speak("Hi.").result()
    echo.reply = lambda: [0.5]
    assert echo.speak("Hi.").result().samples.tolist() == [0.5]
    assert_empty(echo)


def test_a_generator_that_runs_out_of_memory_is_not_taken_for_finished(echo):
    def reply():
        yield np.zeros(RATE)
        raise MemoryError

    echo.reply = reply
    with pytest.raises(WorkbenchError, match="Memory ran out"):
        echo.speak("Hi.").result()


def test_a_generator_is_heard_before_it_ends_and_closed_by_an_abort(echo):
    heard, closed = threading.Event(), threading.Event()

    def reply():
        try:
            yield np.zeros(RATE // 10)
            assert heard.wait(30)
            yield from itertools.repeat(np.zeros(RATE // 10))
        finally:
            closed.thread = threading.current_thread().name
            closed.set()

    echo.reply = reply
    speech = echo.speak("Hi.")
    assert next(speech).duration_s > 0
    heard.set()
    wait_until(lambda: speech.metrics.audio_s >= MAX_UNREAD_S)
    assert speech.metrics.audio_s < MAX_UNREAD_S + 1
    assert not closed.is_set()
    speech.abort()
    assert closed.wait(30)
    assert closed.thread.startswith("workbench-function")


@pytest.mark.parametrize("profile", [{"policy": "round-robin"}, {"elastic": True}])
def test_a_generator_that_keeps_state_and_a_lock_serves_many_requests(profile):
    lock, shared = threading.Lock(), SimpleNamespace(level=0)

    def stateful(text):
        assert lock.acquire(blocking=False)
        shared.level = len(text) / 100
        for _ in range(8):
            time.sleep(0.001)
            yield np.full(RATE // 4, shared.level)
        lock.release()

    with workbench.Engine(from_function(stateful, sample_rate=RATE), profile=profile) as engine:
        texts = ["Go.", "Go on.", "Go on now."]
        speeches = [engine.speak(f"{text} {text}") for text in texts]
        for text, speech in zip(texts, speeches, strict=True):
            expected = np.full(4 * RATE, len(text) / 100, np.float32)
            assert np.array_equal(speech.result().samples, expected)


def test_an_endless_generator_fails_when_another_request_needs_the_function(echo):
    echo.reply = lambda: itertools.repeat(np.zeros(RATE))
    next(endless := echo.speak("Hi."))
    echo.reply = lambda: [0.5]
    assert echo.speak("Hi.").result().samples.tolist() == [0.5]
    with pytest.raises(WorkbenchError, match="over 120 s for one sentence"):
        list(endless)


def test_it_is_given_the_options_that_it_names_and_others_are_refused():
    calls = []

    def speak(text, voice, seed, speed=1.0):
        calls.append((voice, seed, speed))
        return tone(text)

    with start(speak, voices=["ann", "bo"], language="de") as engine:
        calls.clear()
        engine.speak("Eins. Zwei.", voice="bo", seed=5, speed=2, language="German").result()
        engine.speak("Drei.", seed=9).result()
        assert calls == [("bo", 5, 2.0), ("bo", 6, 2.0), ("ann", 9, 1.0)]
        assert [(v.name, v.language) for v in engine.voices()] == [("ann", "de"), ("bo", "de")]
        for wrong, says in (
            ({"temperature": 1}, "speak has no temperature"),
            ({"voice": "cy"}, "Unknown voice 'cy'"),
            ({"voice": "ann+bo"}, "cannot be blended"),
            ({"language": "fr"}, "speaks German, not French"),
        ):
            with pytest.raises(WorkbenchError, match=says):
                engine.speak("Vier.", **wrong)


async def asynchronous(text):
    return []


@pytest.mark.parametrize(
    ("function", "options", "says"),
    [
        ("piper", {}, "cannot be called"),
        (lambda: [0.0], {}, "takes a text"),
        (lambda text, speed: [], {}, "speed.* need defaults"),
        (asynchronous, {}, "async"),
        (tone, {"sample_rate": 16}, "sample_rate is 16"),
        (tone, {"sample_rate": "16000"}, "whole number"),
        (tone, {"voices": "ann"}, "list of names"),
        (tone, {"voices": ["ann", "bo"]}, "parameter named voice"),
    ],
)
def test_a_bad_argument_is_refused(function, options, says):
    with pytest.raises(WorkbenchError, match=says):
        from_function(function, **{"sample_rate": RATE, **options})


def test_a_bare_function_is_told_of_the_wrapper():
    with pytest.raises(WorkbenchError, match="from_function"):
        workbench.Engine(tone)


def test_it_runs_in_the_lab_beside_another_model(make_toy):
    engine, model = make_toy(), from_function(tone_in_pieces, sample_rate=RATE, name="tones")
    load = workbench.Load(requests=3, concurrency=3, warm_up=0)
    result = workbench.compare([model, "toy"], load, engine=engine)
    assert [run.name for run in result.runs] == ["tones", "toy"]
    assert all(request.outcome == "finished" for run in result.runs for request in run.requests)
    assert len(workbench.compare([{}, "fcfs"], load, engine=engine, model=model).runs) == 2
    assert engine.speak(TEXT, model=model).sample_rate == RATE


def test_a_closed_engine_lets_the_function_go():
    def speak(text):
        return tone(text)

    held, threads = weakref.ref(speak), threading.active_count()
    with start(speak) as engine:
        (speech := engine.speak("Hi.")).result()
    del speak, engine
    wait_until(lambda: gc.collect() >= 0 and held() is None)
    wait_until(lambda: threading.active_count() <= threads)
    assert speech.result().duration_s > 0


def test_the_docs_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "adding-a-model.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], {})
    spoken = len("It costs five dollars.") + len("That is all.")
    assert (tmp_path / "beep.wav").stat().st_size == pytest.approx(2 * 800 * spoken, abs=200)
