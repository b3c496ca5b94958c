import base64
import errno
import io
import json
import tempfile
import time
import wave
from contextlib import contextmanager

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK
from websockets.sync.client import connect

from tests.helpers import TEXT, snr_db, wait_until
from tests.server.clients import endings, post, read_until, send
from workbench.server import omni, socket_text

PCM = {"response_format": "pcm", "stream_audio": True}


@contextmanager
def session(address, **config):
    with connect(f"ws://{address}/v1/audio/speech/stream", max_queue=None) as socket:
        if config:
            send(socket, type="session.config", **config)
        yield socket


def say(socket, *pieces):
    for piece in pieces:
        send(socket, type="input.text", text=piece)
    send(socket, type="input.done")


def kinds(seen):
    return [*dict.fromkeys(message["type"] for message in seen)]


def audio_of(seen):
    return b"".join(message["data"] for message in seen if message["type"] == "audio")


def test_audio_starts_before_the_text_ends_and_equals_the_routes(address):
    with session(address, model="tts-1", voice="alloy", seed=4, language="Auto", **PCM) as socket:
        for start in range(0, 78, 3):
            send(socket, type="input.text", text=TEXT[start : start + 3])
        seen = read_until(socket, "audio")
        say(socket, TEXT[78:])
        seen += read_until(socket, "session.done")
    assert kinds(seen) == ["audio.start", "audio", "audio.done", "session.done"]
    assert seen[0].items() >= {"format": "pcm", "sample_rate": 24_000, "sentence_index": 0}.items()
    assert (seen[-2]["total_bytes"], seen[-2]["error"]) == (len(audio_of(seen)), False)
    assert seen[-1] == {"type": "session.done", "utterance_index": 0, "total_sentences": 1}
    whole = post(address, input=TEXT, seed=4).content
    assert snr_db(np.frombuffer(whole, "<i2"), np.frombuffer(audio_of(seen), "<i2")) > 60


def test_utterances_are_answered_in_turn_each_with_its_config_and_then_it_closes(address):
    with session(address, speaker="alloy", split_granularity="none") as socket:
        say(socket, "One ", "here.")
        say(socket, "  ")
        send(socket, type="session.config", response_format="mp3", speed=2, ref_audio=None)
        say(socket, "Two.")
        send(socket, type="session.close")
        first, blank, second = (read_until(socket, "session.done") for _ in range(3))
        with pytest.raises(ConnectionClosedOK):
            socket.recv(30)
    assert first[0]["sentence_text"] == "One here."
    with wave.open(io.BytesIO(first[1]["data"])) as file:
        assert 2 * file.getnframes() == len(first[1]["data"]) - 44
    assert blank == [{"type": "session.done", "utterance_index": 1, "total_sentences": 0}]
    assert (second[0]["format"], second[0]["utterance_index"]) == ("mp3", 2)


def test_word_times_come_with_the_audio_and_again_at_the_end(address):
    with session(address, word_timestamps=True, **PCM) as socket:
        say(socket, "It costs $5. Pay now.")
        _, *chunks, last, _, _ = read_until(socket, "session.done")
    times = last["timestamps"]
    assert [each["word"] for each in times] == ["It", "costs", "$5.", "Pay", "now."]
    assert [word for chunk in chunks for word in chunk["words"]] == times
    length_ms = sum(len(base64.b64decode(chunk["audio_b64"])) for chunk in chunks) / 48
    assert times[-1]["start_ms"] < times[-1]["end_ms"] <= last["chunk_end_ms"] == round(length_ms)


def test_cancel_ends_all_that_was_asked_and_the_session_goes_on(address, piper):
    _, cursor = piper.records()
    with session(address, **PCM) as socket:
        say(socket, f"{TEXT} " * 500)
        send(socket, type="input.text", text="Never spoken. ")
        read_until(socket, "audio")
        send(socket, type="input.cancel")
        seen = read_until(socket, "input.cancelled")
        assert [m["cancelled"] for m in seen if m["type"] == "session.done"] == [True, True]
        say(socket, "Hello.")
        after = read_until(socket, "session.done")
    assert (after[0]["type"], after[0]["sentence_text"]) == ("audio.start", "Hello.")
    assert endings(piper, cursor) == ["aborted", "finished"]


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_disconnect_aborts(address, piper, is_whole):
    _, cursor = piper.records()
    with session(address, **PCM) as socket:
        send(socket, type="input.text", text=f"{TEXT} " * (500 if is_whole else 1))
        if is_whole:
            send(socket, type="input.done")
        read_until(socket, "audio")
    assert wait_until(lambda: endings(piper, cursor)) == ["aborted"]


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ({"type": "input.text", "text": "Hi"}, "Expected session.config"),
        ({"type": "session.config", "model": "./tests"}, "Unknown model"),
        ({"type": "session.config", "ref_audio": "clip.wav"}, "Bad ref_audio"),
        ({"type": "session.config", "word_timestamps": True}, "response_format pcm"),
        ({"type": "session.config", "model": "fishaudio/s2-pro"}, "Unknown model"),
        ({"type": "session.config", "session": {"model": "pipre"}}, "Unknown model"),
        ({"type": "session.config", "session": {"speed": 9}}, "Bad speed"),
        ({"type": "session.config", "session": {"session": {}, "type": "x"}}, "Bad type"),
        ({"type": "session.config", "session": "pcm"}, "must be an object"),
        ({"type": "session.config", "response_format": "mp3", "sample_rate": 9000}, "Give one of"),
        (None, "No message came"),
    ],
)
def test_a_bad_start_gets_an_error_and_is_closed(address, monkeypatch, first, words):
    monkeypatch.setattr(omni, "CONFIG_S", 10 if first else 0.1)
    with session(address) as socket:
        if first:
            send(socket, **first)
        assert words in read_until(socket, "error")[-1]["message"]
        with pytest.raises(ConnectionClosedError):
            socket.recv(30)


def test_later_mistakes_get_an_error_and_the_session_goes_on(address):
    with session(address, voice="nobody", **PCM) as socket:
        for raw, words in [
            ("{", "Bad message"),
            (b"\xff", "Bad message"),
            ("[]", "Bad message"),
            ('{"type": "input.stop"}', "input.cancel"),
            ('{"type": "input.text", "text": 1}', "Bad text"),
            (" " * 3_000_000, "at most 2,097,152"),
        ]:
            socket.send(raw)
            assert words in json.loads(socket.recv(30))["message"]
        for text, words in [("Hello.", "Unknown voice"), ("a " * 50_001, "at most 100,000")]:
            say(socket, text, "more")
            error, _ = read_until(socket, "session.done")
            assert words in error["message"]
            send(socket, type="session.config", **PCM)
        say(socket, "Hello.")
        assert audio_of(read_until(socket, "session.done"))


@pytest.mark.parametrize(("module", "limit"), [(omni, "IDLE_S"), (socket_text, "TEXT_IDLE_S")])
def test_text_that_never_ends_is_given_up(address, piper, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 0.3)
    with session(address, **PCM) as socket:
        send(socket, type="input.text", text="And then")
        assert " came for 0 s" in read_until(socket, "error")[-1]["message"]
        wait_until(lambda: piper.snapshot().active == 0)


def test_a_long_answer_is_not_idleness(address, monkeypatch):
    monkeypatch.setattr(omni, "IDLE_S", 1)
    with session(address, **PCM) as socket:
        send(socket, type="input.text", text=f"{TEXT} " * 200)
        until_s = time.monotonic() + 1.5
        assert "error" not in kinds(
            read_until(socket, "audio", lambda _: time.monotonic() > until_s)
        )
        send(socket, type="input.done")
        send(socket, type="session.close")
        send(socket, type="input.cancel")
        assert "error" not in kinds(read_until(socket, "input.cancelled"))
        with pytest.raises(ConnectionClosedOK):
            socket.recv(30)


def test_audio_that_is_spooled_has_a_limit_and_the_socket_goes_on(serve):
    with session(serve(public=True), response_format="wav") as socket:
        say(socket, "Hi. " + "[pause 30s] " * 150)
        seen = read_until(socket, "session.done")
        assert kinds(seen) == ["error", "session.done"]
        assert "at most 10 minutes of audio" in seen[0]["message"]
        say(socket, "Hi. [pause 30s] There.")
        assert len(audio_of(read_until(socket, "session.done"))) > 30 * 48_000


def test_a_full_disk_under_the_spool_is_an_error_and_not_a_silence(address, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", full)
    with session(address, response_format="wav") as socket:
        say(socket, "Hi. [pause 30s] There.")
        assert "No space left" in read_until(socket, "error")[-1]["message"]
        read_until(socket, "session.done")


SGLANG_EXAMPLE = {
    "model": "fishaudio/s2-pro",
    "voice": "default",
    "response_format": "pcm",
    "stream_audio": True,
    "split_granularity": "sentence",
}


def test_sglang_omnis_documented_exchange_is_answered_and_then_closed(address):
    with session(address, session=SGLANG_EXAMPLE) as socket:
        configured = json.loads(socket.recv(30))
        send(socket, type="input.text", text="Hello from the socket. And then")
        send(socket, type="input.commit")
        first = read_until(socket, "input.committed")
        send(socket, type="input.commit")
        (empty,) = read_until(socket, "input.committed")
        say(socket, "More.")
        second = read_until(socket, "session.done")
        with pytest.raises(ConnectionClosedOK):
            socket.recv(30)
    echoed = {"response_format": "pcm", "stream_audio": True, "split_granularity": "sentence"}
    assert configured.items() >= {"type": "session.configured", **echoed}.items()
    assert kinds(first) == ["audio.start", "audio", "audio.done", "input.committed"]
    assert kinds(second) == ["audio.start", "audio", "audio.done", "session.done"]
    assert first[0]["id"] == first[-2]["id"] != second[0]["id"]
    assert [each[0]["sentence_index"] for each in (first, second)] == [0, 1]
    counts = ("segment_index", "segment_sentences", "total_sentences")
    assert [[end[name] for name in counts] for end in (first[-1], empty)] == [[0, 1, 1], [1, 0, 1]]
    assert (second[-1]["total_sentences"], second[-1]["utterance_index"]) == (2, 0)
    assert first[-1]["session_id"] == second[-1]["session_id"] == configured["session_id"]


def test_sglang_omnis_defaults_stream_pcm_before_the_text_ends(address):
    with session(address, session={"response_format": None, "token_count": 9}) as socket:
        send(socket, type="input.text", text="Hello there. And")
        configured, start, _ = read_until(socket, "audio")
    assert (start["format"], configured["ignored"]) == ("pcm", ["token_count"])


def test_sglang_omnis_clients_get_a_whole_file_for_each_commit(address):
    config = {"response_format": "wav", "split_granularity": "clause"}
    with session(address, session=config) as socket:
        send(socket, type="input.text", text="One, two")
        send(socket, type="input.flush")
        assert "input.commit" in read_until(socket, "error")[-1]["message"]
        send(socket, type="input.commit")
        _, audio, _, _ = read_until(socket, "input.committed")
    with wave.open(io.BytesIO(audio["data"])) as file:
        assert 2 * file.getnframes() == len(audio["data"]) - 44


def test_vllm_omnis_example_config_is_answered_with_nothing_that_it_does_not_know(address):
    config = {"speaker": "default", "task_type": "CustomVoice", "language": "Auto", "speed": 1.0}
    with session(address, response_format="pcm", text_input_mode="commitment", **config) as socket:
        say(socket, "Hello ", "world.")
        seen = read_until(socket, "session.done")
    assert kinds(seen) == ["audio.start", "audio", "audio.done", "session.done"]
    assert (seen[0]["channels"], seen[0]["sample_rate"]) == (1, 24_000)
    assert sorted(seen[0]["ignored"]) == ["task_type", "text_input_mode"]
