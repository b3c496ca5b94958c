"""Speed, volume, sample rate, changes of voice, flushing and barge-in."""

import queue
import threading
from itertools import groupby, pairwise

import numpy as np
import pytest

import workbench
from tests.helpers import assert_empty, request_of, run_dry, wait_until
from tests.toy import Toy
from workbench import FLUSH, WorkbenchError
from workbench.engine.replicas.messages import Call, Update
from workbench.engine.replicas.remote_request import RemoteRequest
from workbench.engine.request import TextStatus
from workbench.errors import QueueFullError
from workbench.lab.frames import FrameMaker
from workbench.models.options import SpeechOptions

RATE, SIZES = 16_000, {"ann": 0.1, "bo": 0.2, "cy": 0.3}
TEXT = "One two three. Four five six seven."


def hum(text, voice):
    """A tenth of a second for each character, at a level that tells the voice."""
    return np.full(len(text) * RATE // 10, SIZES[voice], np.float32)


def hummer(**options):
    model = workbench.from_function(hum, sample_rate=RATE, voices=list(SIZES))
    return workbench.Engine(model, **options)


@pytest.fixture(scope="module", params=[True, False], ids=["threaded", "stepped"])
def engine(request):
    with hummer(threaded=request.param) as made:
        yield made
        assert_empty(made)


def turns(audio):
    """Each voice in turn, with its seconds."""
    names = {round(size, 2): name for name, size in SIZES.items()}
    runs = groupby(round(float(sample), 2) for sample in audio.samples[:: audio.sample_rate // 10])
    return [(names.get(size), len(list(run)) / 10) for size, run in runs]


@pytest.mark.parametrize("speed", [0.25, 0.8, 2, 4])
@pytest.mark.parametrize("rate", [None, 8000])
def test_a_model_with_no_speed_gets_one_and_its_words_follow(engine, speed, rate):
    plain = engine.speak(TEXT).result()
    speech = engine.speak(TEXT, speed=speed, sample_rate=rate)
    audio = speech.result()
    assert audio.sample_rate == speech.sample_rate == (rate or RATE)
    assert audio.duration_s == pytest.approx(plain.duration_s / speed, abs=0.001)
    assert speech.metrics.audio_s == pytest.approx(audio.duration_s)
    assert [w.end_s for w in audio.words] == pytest.approx([w.end_s / speed for w in plain.words])


def test_a_pause_keeps_its_length_at_any_speed_and_a_paragraph_does_not(engine):
    def gap_s(between, speed):
        first, second = engine.speak(f"One.{between}Two.", speed=speed).result().words
        return second.start_s - first.end_s

    assert [gap_s(" [pause 1] ", speed) for speed in (0.5, 2)] == pytest.approx([1, 1], abs=0.001)
    assert gap_s("\n\n", 0.5) == pytest.approx(4 * gap_s("\n\n", 2), abs=0.001)
    assert gap_s("\n\n", 2) > 0.05


def test_volume_multiplies_and_never_clips(engine):
    assert engine.speak("Hi.", volume=0.5).result().samples == pytest.approx(0.05)
    assert not engine.speak("Hi.", volume=0).result().samples.any()
    assert 0.8 < engine.speak("Hi.", voice="cy", volume=4).result().samples.max() < 1


@pytest.mark.parametrize(
    "options", [{"volume": 5}, {"volume": float("nan")}, {"sample_rate": 7999}, {"level": "?"}]
)
def test_bad_audio_options_are_refused(engine, options):
    with pytest.raises(WorkbenchError, match=f"Bad {next(iter(options))}"):
        engine.speak("Hi.", **options)


@pytest.mark.parametrize("cut", [str, list], ids=["whole", "by letter"])
def test_a_dialogue_is_one_request(engine, cut):
    text = "Hello. [voice:bo] Hi there. [voice:cy] Yes. [voice] Bye now."
    speech = engine.speak(cut(text))
    audio = speech.result()
    assert turns(audio) == [("ann", 0.6), ("bo", 0.9), ("cy", 0.4), ("ann", 0.8)]
    assert [text[w.start_char : w.end_char] for w in audio.words][1:4] == ["Hi", "there.", "Yes."]
    assert [round(w.start_s, 3) for w in audio.words if w.text in ("Hi", "Yes.")] == [0.6, 1.5]
    assert (speech.finish_reason, speech.committed_chars) == ("finished", len(text))


@pytest.mark.parametrize(
    ("name", "complaint"), [("bob", "Unknown voice 'bob'"), ("ann+bo", "no blend or seed")]
)
def test_a_bad_voice_in_the_text_fails_after_the_audio_so_far(engine, name, complaint):
    chunks = []
    with pytest.raises(WorkbenchError, match=complaint):
        chunks.extend(engine.speak(f"Hello. [voice:{name}] Hi."))
    assert sum(chunk.duration_s for chunk in chunks) == pytest.approx(0.6)


def test_a_slow_voice_delays_nobody_else_and_an_abort_closes_its_stream(monkeypatch):
    with hummer() as engine:
        model, began, go, opened = engine.bank.baker().model, *[threading.Event() for _ in "ab"], []
        plain_open = model.open

        def slow_open(voice, *rest):
            stream = plain_open(voice, *rest)
            if voice.network == "bo":
                began.set()
                go.wait(30)
                stream.close = lambda: opened.append("closed")
            return stream

        monkeypatch.setattr(model, "open", slow_open)
        speech = engine.speak("Hello. [voice:bo] Hi.")
        assert began.wait(30)
        assert turns(engine.speak("Yes.", voice="cy").result()) == [("cy", 0.4)]
        speech.abort()
        go.set()
        wait_until(lambda: opened)
        assert_empty(engine)


def test_a_dialogue_of_two_piper_voices_has_the_weights_and_loudness_of_each(piper):
    first, other = "The tide is coming in.", "en_US-john-medium"
    audio = piper.speak(f"{first} [voice:{other}] Then we must go.", seed=1).result()
    parts = piper.speak(first, seed=1), piper.speak("Then we must go.", voice=other, seed=2)
    before, after = (speech.result().samples for speech in parts)
    assert audio.samples[: len(before)] == pytest.approx(before, abs=1e-3)
    assert audio.samples[-len(after) :] == pytest.approx(after, abs=1e-3)
    assert_empty(piper)


def test_a_simulation_changes_voice_too():
    with workbench.Engine("piper", device="sim:L4", threaded=False) as engine:
        speech = engine.speak("Hello there. [voice:en_US-john-medium] Hello again.")
        assert speech.result().duration_s > 1.5 * engine.speak("Hello there.").result().duration_s


@pytest.mark.parametrize("options", [{}, {"speed": 2, "sample_rate": 8000}])
def test_a_flush_speaks_all_the_text_so_far_and_the_request_goes_on(options):
    with hummer() as engine:
        pieces = queue.SimpleQueue()
        speech = engine.speak(iter(pieces.get, None), **options)
        pieces.put("It costs $5")
        wait_until(lambda: request_of(speech).status.segmented_chars)
        assert speech.metrics.audio_s == 0
        pieces.put(FLUSH)
        said_s = len("It costs five dollars") / 10 / options.get("speed", 1)
        wait_until(lambda: speech.metrics.audio_s == pytest.approx(said_s, abs=0.001))
        assert (speech.finish_reason, speech.committed_chars) == (None, 11)
        for piece in (" today.", None):
            pieces.put(piece)
        assert [word.text for word in speech.result().words] == ["It", "costs", "$5", "today."]


@pytest.mark.parametrize("seed", range(10))
def test_flushes_anywhere_between_words_lose_no_word_and_no_voice(engine, seed):
    rng, words = (
        np.random.default_rng(seed),
        "Go on, [voice:bo] and on. [voice:cy] Stop here".split(),
    )
    pieces = [part for word in words for part in (f"{word} ", *[FLUSH] * rng.integers(3))]
    audio = engine.speak([FLUSH, *pieces]).result()
    assert [word.text for word in audio.words] == [w for w in words if "[" not in w]
    assert [name for name, _ in turns(audio) if name] == ["ann", "bo", "cy"]


def test_an_abort_gives_the_text_that_was_heard(engine):
    text = "It is **$5**.  Pay [pause 2] now, please."
    speech = engine.speak(text)
    words = speech.result().words
    for before, word in pairwise(words):
        assert speech.heard(word.start_s + 0.01) == text[: before.end_char]
        assert speech.heard(word.end_s - 0.01) == text[: word.end_char]
    assert (speech.heard(0), speech.abort(played_s=99), speech.abort()) == ("", text, None)
    with pytest.raises(WorkbenchError, match="played_s is -1"):
        speech.heard(-1)


def test_what_was_heard_is_estimated_while_a_passage_has_no_word_times():
    text = "The quick brown fox jumps over the lazy dog again and again."
    with workbench.Engine(Toy, threaded=False) as engine:
        speech = engine.speak(text)
        assert speech.heard(1) == ""  # none of it has been read
        assert not speech.result().words
        assert [speech.heard(s) for s in (0.1, 1.1, 99)] == ["", "The quick brown", text]


def test_the_scheduler_and_the_live_view_use_the_reported_position():
    with hummer(threaded=False) as engine:
        now = [100.0]
        speech = engine.speak(iter(queue.SimpleQueue().get, None))
        request = request_of(speech)
        request.push(f"{TEXT} More ")
        run_dry(engine)
        made_s = speech.metrics.audio_s
        while request.chunks:
            next(speech)
        playback, request.table.clock = request.playback, lambda: now[0]
        now[0] = playback.started_s + 2
        for played_s in (0.5, 3):  # a player that started late, and one that runs fast
            speech.report_played(played_s)
            assert playback.buffered_s(now[0]) == pytest.approx(made_s - played_s)
        now[0] = playback.started_s + 0.1
        speech.report_played(made_s)  # which cannot be true yet
        assert playback.buffered_s(now[0]) == pytest.approx(made_s - 0.2)
        request.push("", last=True)
        speech.result()
        now[0] += 60  # it has finished, and its player was paused
        speech.report_played(1)
        [(serial, dry_at_s)] = FrameMaker(engine, now[0])()["reported"]
        assert (serial, dry_at_s) == (speech.serial, pytest.approx(speech.metrics.audio_s - 1))
        now[0] += 2
        assert FrameMaker(engine)()["reported"] == []


def test_a_change_of_voice_that_can_start_no_thread_fails_clearly_here_and_on_a_replica(
    monkeypatch,
):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    with hummer() as engine, monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(QueueFullError, match="no more threads"):
            engine.speak("Hello. [voice:bo] Hi there.").result()
        table, call = engine._table, Call("speak", engine.model, SpeechOptions(), {})
        remote = RemoteRequest(table, "remote", 99, 0.0, call, engine.bank.baker())
        with table.lock:
            table.add(remote)
            remote.apply(Update(99, [], [], [], TextStatus(), 0.0, None, None, wanted_voice="bo"))
        assert (remote.finish_reason, type(remote.error)) == ("failed", QueueFullError)
