"""Replicas that die."""

import signal
import threading

import pytest

from tests.helpers import TEXT, snr_db, wait_until
from tests.replicas.helpers import Typist, kill, loads, replicas_of, story_of, wait_until_settled
from workbench.errors import FaultError


def test_silent_requests_move_heard_ones_fail_and_it_restarts(pair, piper):
    heard = [pair.speak(Typist("Good morning. And ")) for _ in range(2)]
    typists = [Typist("The harbour "), Typist("The harbour ")]
    silent = [pair.speak(typist, seed=1) for typist in typists]
    for speech in heard:
        next(speech)
    lost, spared = sorted(heard, key=lambda speech: replicas_of(pair, speech).pop())
    wait_until(lambda: loads(pair) == [2, 2])
    pair.policy, pair.memory = "round-robin", "2GiB"
    before = pair.snapshot().replicas[0]

    kill(pair, 0)
    with pytest.raises(
        FaultError, match=r"Replica 1 was lost \(its process ended\).*Send it again"
    ):
        lost.result()
    assert story_of(pair, lost) == ["arrived", "failed"]
    expected = piper.speak(iter([TEXT]), seed=1).result().samples
    for typist, speech in zip(typists, silent, strict=True):
        typist.type(TEXT.removeprefix("The harbour "), None)
        assert snr_db(expected, speech.result().samples) > 80
        assert (replicas_of(pair, speech), story_of(pair, speech)) == ({1}, ["arrived", "finished"])
    assert spared.finish_reason is None

    wait_until(lambda: loads(pair) == [0, 1], timeout_s=180)
    after = pair.snapshot().replicas[0]
    assert (after.restarts, after.pid != before.pid) == (before.restarts + 1, True)
    (again := pair.speak(TEXT)).result()
    assert replicas_of(pair, again) == {0}
    state = pair.snapshot().replicas[0].state
    assert (state.policy, state.budget.total_bytes) == ("round-robin", 2 << 30)
    spared.abort()


def test_with_all_down_new_requests_are_refused_and_silent_ones_wait(pair):
    typist = Typist("Good ")
    waiting, given_up = pair.speak(typist), pair.speak(Typist("Never "))
    kill(pair, 0)
    kill(pair, 1)
    wait_until(lambda: loads(pair) == [None, None])
    assert pair.snapshot().memory.allocated_bytes == 0
    with pytest.raises(FaultError, match="No replica is up"):
        pair.speak(TEXT)
    given_up.abort()
    typist.type("morning.", None)
    assert [word.text for word in waiting.result().words] == ["Good", "morning."]
    assert story_of(pair, given_up) == ["arrived", "aborted"]


def test_a_replica_that_hangs_is_replaced_even_while_a_request_opens(pair, monkeypatch):
    monkeypatch.setattr("workbench.engine.replicas.client.SILENCE_S", 8)
    for _ in range(2):  # so that each has begun to wait with that limit
        pair.speak("Hello.").result()
    kill(pair, 1, signal.SIGSTOP)
    held = pair.speak(Typist())
    (speech := pair.speak(TEXT)).result()
    assert replicas_of(pair, speech) == {0}
    wait_until(lambda: loads(pair) == [1, 0], timeout_s=180)
    held.abort()


def test_every_request_of_a_burst_ends_once_though_a_replica_dies(pair):
    speeches = []
    burst = threading.Thread(target=lambda: speeches.extend(pair.speak(TEXT) for _ in range(24)))
    burst.start()
    wait_until(lambda: len(speeches) >= 8)
    kill(pair, 1)
    burst.join()
    for speech in speeches:
        try:
            assert speech.result().words[-1].text == "turned."
        except FaultError:
            assert speech.metrics.audio_s > 0
        assert story_of(pair, speech) == ["arrived", speech.finish_reason]
    assert len(speeches) == 24
    assert sum(speech.finish_reason == "finished" for speech in speeches) > 16
    wait_until_settled(pair)
