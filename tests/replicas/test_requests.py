"""Replicas behave as one engine in this process does."""

import asyncio
import gc
import itertools
import threading
import time
from ipaddress import ip_address

import numpy as np
import psutil
import pytest

import workbench
from tests.helpers import TEXT, cut_snr_db, snr_db, wait_until
from tests.replicas.helpers import Typist, loads, replicas_of, story_of, wait_until_settled
from workbench import AbortResult, WorkbenchError
from workbench.clock import clock
from workbench.engine.request import MAX_WAITING_CHARS
from workbench.scheduler.records import StepRecord


def on_each(engine, text="Good morning.", **options):
    """Two requests at once, which go to different replicas."""
    typists = [Typist(), Typist()]
    speeches = [engine.speak(typist, seed=1, **options) for typist in typists]
    for typist in typists:
        typist.type(text, None)
    results = [speech.result() for speech in speeches]
    assert set.union(*(replicas_of(engine, speech) for speech in speeches)) == {0, 1}
    return results


def test_each_replica_gives_the_audio_and_words_of_one_engine(pair, piper):
    expected = piper.speak(iter([TEXT]), seed=1).result()
    for audio in on_each(pair, TEXT):
        assert snr_db(expected.samples, audio.samples) > 80
        assert [word.text for word in audio.words] == [word.text for word in expected.words]
    assert cut_snr_db(expected.samples, pair.speak(TEXT, seed=2).result().samples) < 10


def test_text_streams_in_while_audio_streams_out(pair):
    typist = Typist("Good morning ", "to you all. ", "And ")
    speech = pair.speak(typist)
    first = next(speech)
    first.samples[:] = 0  # it is the caller's own
    assert speech.finish_reason is None
    assert speech.committed_chars == len("Good morning to you all.")
    typist.type("goodbye 🙂.", None)
    audio = speech.result()
    assert audio.words[-1].text.startswith("goodbye")
    assert speech.metrics.audio_s == pytest.approx(audio.duration_s)
    assert 0 < speech.metrics.first_audio_s < speech.metrics.total_s
    assert story_of(pair, speech) == ["arrived", "finished"]


def test_async_text_and_async_readers(pair):
    async def words():
        for word in TEXT.split():
            yield f"{word} "

    async def listen():
        return await asyncio.gather(*(pair.speak(words(), seed=3) for _ in range(6)))

    first, *others = asyncio.run(listen())
    assert all(snr_db(first.samples, other.samples) > 80 for other in others)


def test_a_request_goes_to_the_least_loaded_and_abort_finds_it(pair):
    held = [pair.speak(Typist("One. Two ")) for _ in range(4)]
    homes = [wait_until(lambda s=s: replicas_of(pair, s)).pop() for s in held]
    assert sorted(homes) == [0, 0, 1, 1]
    for speech, home in zip(held, homes, strict=True):
        if home == 1:
            assert pair.abort(speech.id) is AbortResult.DONE
            assert pair.abort(speech.id) is AbortResult.NO_OP
            assert (list(speech), story_of(pair, speech)) == ([], ["arrived", "aborted"])
    wait_until(lambda: loads(pair) == [2, 0])
    held += [pair.speak(Typist("Three. Four ")) for _ in range(2)]
    assert [wait_until(lambda s=s: replicas_of(pair, s)) for s in held[-2:]] == [{1}, {1}]
    assert pair.snapshot().active == 4
    assert pair.abort("unknown") is AbortResult.NOT_FOUND
    for speech in held:
        speech.abort()


def test_records_are_on_this_machines_clock_and_in_order(pair):
    _, cursor = pair.records()
    before_s = clock()
    pair.speak(TEXT).result()
    arrival, *steps, departure = pair.records(cursor)[0]
    assert all(isinstance(step, StepRecord) for step in steps)
    assert before_s <= arrival.at_s < steps[0].start_s < steps[-1].end_s <= departure.at_s


def test_a_stalled_reader_and_endless_text_hold_bounded_memory(pair):
    asked = itertools.count()
    speech = pair.speak(f"Sentence {next(asked) % 9}. " for _ in itertools.count())

    def has_stopped():
        made_s = speech.metrics.audio_s
        time.sleep(3)
        return made_s == speech.metrics.audio_s and made_s

    made_s = wait_until(has_stopped, timeout_s=120)
    assert next(asked) * len("Sentence 1. ") < 2 * MAX_WAITING_CHARS
    assert pair.snapshot().reserved_bytes >= round(made_s * speech.sample_rate) * 4
    while speech.metrics.audio_s == made_s:  # reading lets it go on
        next(speech)
    speech = None  # and with no reader it ends
    gc.collect()


@pytest.mark.parametrize(
    "options",
    [
        {"voice": "en_US-ljspeach-medium"},
        {"language": "fr"},
        {"temperature": 1.0},
        {"text": " "},
        {"pronunciations": 5},
        {"text": iter(["Hello ", 5])},
        {"text": iter([" "])},
    ],
)
def test_errors_are_those_of_one_engine(pair, piper, options):
    messages, texts = [], [options.get("text", TEXT)] * 2
    if not isinstance(texts[0], str):
        texts = itertools.tee(texts[0])
    for engine, text in zip((piper, pair), texts, strict=True):
        with pytest.raises(WorkbenchError) as caught:
            engine.speak(**options | {"text": text}).result()
        messages.append((type(caught.value), caught.value.subject, str(caught.value)[:40]))
    assert messages[0] == messages[1]


def test_what_cannot_be_sent_is_refused(pair):
    with pytest.raises(WorkbenchError, match="cannot be sent to a replica"):
        pair.speak(TEXT, pronunciations=threading.Lock())
    with pytest.raises(WorkbenchError, match="step by themselves"):
        pair.step()


def test_a_voice_baked_at_the_front_reaches_every_replica(pair, kokoro, home):
    """The replicas were started with another home, as if on other machines."""
    heard = []
    for recipe in ("af_heart+am_puck", "bm_george"):
        pair.bank.bake("mine", recipe, model="kokoro", overwrite=True)
        heard.append(kokoro.speak(iter(["Good morning."]), voice="mine", seed=1).result().samples)
        for audio in on_each(pair, model="kokoro", voice="mine"):
            assert snr_db(heard[-1], audio.samples) > 60
    assert cut_snr_db(*heard) < 10
    assert not pair.bank.models.runners._runners  # the front has no weights
    for each in pair.snapshot().replicas:
        assert psutil.Process(each.pid).environ().get("WORKBENCH_HOME") != str(home)
    pair.bank.remove("mine")
    with pytest.raises(WorkbenchError, match="Unknown voice 'mine'"):
        pair.speak(TEXT, model="kokoro", voice="mine")


def test_an_answer_is_written_and_spoken(pair, piper):
    options = {"temperature": 0, "max_tokens": 12}
    answer = pair.ask("Name a colour.", **options)
    assert np.abs(pair.speak(answer).result().samples).max() > 0.1
    expected = piper.ask("Name a colour.", **options)
    assert (answer.result(), answer.tokens) == (expected.result(), expected.tokens)
    assert answer.usage == expected.usage
    endless = pair.ask("Count to a thousand.", max_tokens=2000)
    pair.speak(endless).abort()
    assert endless.finish_reason == "aborted"


def test_settings_reach_every_replica(pair):
    whole = pair.memory
    assert whole == pytest.approx(psutil.virtual_memory().total / 2, rel=0.01)
    pair.policy, pair.memory = "fcfs", "3GiB"
    assert pair.memory == 3 << 30
    wait_until(
        lambda: (
            [(each.policy, each.budget.total_bytes) for each in pair.snapshot().engines]
            == [("fcfs", 3 << 30)] * 2
        )
    )
    assert pair.snapshot().budget.total_bytes == 6 << 30
    with pytest.raises(WorkbenchError, match="What is loaded needs"):
        pair.memory = "100MiB"
    with pytest.raises(WorkbenchError, match="Unknown policy"):
        pair.policy = "fastest"
    assert (pair.policy, pair.memory) == ("fcfs", 3 << 30)


def test_the_lab_measures_replicas_and_its_run_reopens(pair, tmp_path):
    result = workbench.bench(pair, workbench.Load(concurrency=2, requests=4))
    wait_until_settled(pair)
    frames = workbench.Result.open(result.save(tmp_path / "pair.wbrun")[0]).runs[0].frames
    assert {len(frame["replicas"]) for frame in frames} == {2}
    assert {event.get("replica") for frame in frames for event in frame["events"]} == {None, 0, 1}


def test_ray_listens_on_loopback_and_reports_no_usage(pair):
    listening = [each.laddr.ip for each in psutil.net_connections() if each.status == "LISTEN"]
    assert listening
    assert all(ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    for each in pair.snapshot().replicas:
        assert psutil.Process(each.pid).parent().environ()["RAY_USAGE_STATS_ENABLED"] == "0"


def test_a_dialogue_takes_a_saved_voice_from_the_front(pair, piper):
    pair.bank.bake("captain", "en_US-john-medium")
    text, options = "Good morning. [voice:captain] All aboard.", {"speed": 2, "sample_rate": 8000}
    expected = piper.speak(iter([text]), seed=1, **options).result()
    for audio in on_each(pair, text, **options):
        assert audio.samples == pytest.approx(expected.samples, abs=0.01)
    with pytest.raises(WorkbenchError, match="Unknown voice 'nobody'"):
        pair.speak("[voice:nobody] Hello.").result()


def test_a_flush_and_a_reported_position_reach_the_replica(pair):
    typist = Typist("It is far too early", workbench.FLUSH)
    speech = pair.speak(typist)
    words = []
    while "early" not in words:
        words += [word.text for word in next(speech).words]
    time.sleep(speech.metrics.audio_s + 0.5)
    speech.report_played(0)  # it has not started, so it has all of its audio still to play
    _, cursor = pair.records()
    typist.type(" to say.", None)
    assert speech.heard(speech.result().duration_s) == "It is far too early to say."
    steps = [r for r in pair.records(cursor)[0] if isinstance(r, StepRecord) and r.rows[0].audio_s]
    assert steps[0].rows[0].dry_at_s - steps[0].rows[0].audio_s - steps[0].end_s > 0.4
