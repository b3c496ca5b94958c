"""What a voice agent needs of the socket: telephone audio, a flush, barge-in and positions."""

import base64
import gc
import random
import re
import weakref
from pathlib import Path

import av
import numpy as np
import pytest

import workbench
from tests.helpers import TEXT, snr_db, wait_until
from tests.server.clients import endings, post, read_until, send, under_uvicorn
from tests.server.test_omni import PCM, audio_of, kinds, say, session
from workbench.engine.speech import Speech
from workbench.server import omni, omni_playback

TIMED = {"response_format": "pcm", "word_timestamps": True}
PRICE = "  It costs **$5** 🙂 at the café. Pay now, please."


def speak(socket, text):
    """The request's id and its words, once all of its audio has come."""
    say(socket, text)
    seen = read_until(socket, "session.done")
    return seen[0]["request_id"], seen[-3]["timestamps"]


def cancel(socket, **fields):
    send(socket, type="input.cancel", **fields)
    return read_until(socket, "input.cancelled")


def from_g711(data, codec):
    decoder = av.CodecContext.create(codec, "r")
    decoder.sample_rate, decoder.layout = 8000, "mono"
    return decoder.decode(av.Packet(data))[0].to_ndarray()[0]


@pytest.mark.parametrize(
    ("name", "codec", "other"),
    [("ulaw", "pcm_mulaw", "pcm_alaw"), ("alaw", "pcm_alaw", "pcm_mulaw")],
)
def test_g711_streams_at_8_khz_before_the_text_ends(address, name, codec, other):
    with session(address, response_format=name, seed=1) as socket:
        send(socket, type="input.text", text="Hello there. And")
        seen = read_until(socket, "audio")
        say(socket, " so on.")
        seen += read_until(socket, "session.done")
    assert (seen[0]["format"], seen[0]["sample_rate"]) == (name, 8000)
    reply = post(address, input="Hello there. And so on.", seed=1, sample_rate=8000)
    linear = np.frombuffer(reply.content, "<i2")
    assert snr_db(linear, from_g711(audio_of(seen), codec)) > 30
    assert snr_db(linear, from_g711(audio_of(seen), other)) < 10


@pytest.mark.parametrize(("name", "rate", "width"), [("pcm", 44_100, 2), ("ulaw", 16_000, 1)])
def test_times_and_offsets_hold_at_any_rate(address, name, rate, width):
    with session(address, response_format=name, sample_rate=rate, word_timestamps=True) as socket:
        say(socket, *PRICE)
        start, *chunks, last, _, _ = read_until(socket, "session.done")
    assert start["sample_rate"] == last["sample_rate"] == rate
    num_bytes = sum(len(base64.b64decode(chunk["audio_b64"])) for chunk in chunks)
    assert last["chunk_end_ms"] == round(1000 * num_bytes / width / rate)
    words = last["timestamps"]
    assert 0 <= last["chunk_end_ms"] - words[-1]["end_ms"] < 700
    assert [PRICE[w["start_char"] : w["end_char"]] for w in words] == [w["word"] for w in words]
    assert words[-1]["end_char"] == len(PRICE)


@pytest.mark.parametrize("split", [None, "none"])
def test_a_flush_speaks_the_text_so_far_and_the_request_goes_on(address, piper, split):
    _, cursor = piper.records()
    with session(address, split_granularity=split, **TIMED) as socket:
        send(socket, type="input.flush")
        send(socket, type="input.text", text="Let me see")
        with pytest.raises(TimeoutError):
            socket.recv(0.3)
        send(socket, type="input.flush")
        seen = read_until(socket, "audio.chunk", lambda m: "see" in [w["word"] for w in m["words"]])
        say(socket, " about that.")
        seen += read_until(socket, "session.done")
    assert [m["type"] for m in seen].count("audio.start") == 1
    assert [word["start_char"] for word in seen[-3]["timestamps"]] == [0, 4, 7, 11, 17]
    assert endings(piper, cursor) == ["finished"]


def test_a_cancel_after_the_synthesis_gives_the_words_that_were_played(address):
    with session(address, **TIMED) as socket:
        assert cancel(socket, played_ms=50)[-1]["heard"] == ""
        request_id, words = speak(socket, PRICE)
        assert cancel(socket) == [{"type": "input.cancelled"}]
        assert cancel(socket, played_ms=0)[-1]["heard"] == ""
        assert cancel(socket, played_ms=1e12)[-1]["heard"] == PRICE
        for played_ms in random.Random(0).sample(range(words[-1]["end_ms"]), 30):
            (answer,) = cancel(socket, played_ms=played_ms)
            over = [0, *(w["end_char"] for w in words if w["end_ms"] <= played_ms)]
            begun = [0, *(w["end_char"] for w in words if w["start_ms"] <= played_ms)]
            assert answer["heard"] in (PRICE[: over[-1]], PRICE[: begun[-1]])
            assert answer["request_id"] == request_id


def test_a_cancel_during_the_synthesis_aborts_and_gives_what_was_heard(address, piper):
    _, cursor = piper.records()
    with session(address, **TIMED) as socket:
        send(socket, type="input.text", text=f"{TEXT} " * 200)
        seen = read_until(socket, "audio.chunk", lambda chunk: chunk["chunk_end_ms"] > 2000)
        third = [word for chunk in seen[1:] for word in chunk["words"]][2]
        answer = cancel(socket, played_ms=third["end_ms"])[-1]
    assert answer["heard"] == " ".join(TEXT.split()[:3])
    assert wait_until(lambda: endings(piper, cursor)) == ["aborted"]


def test_a_cancel_names_the_request_that_is_playing(address, monkeypatch):
    monkeypatch.setattr(omni_playback, "REQUESTS_KEPT", 2)
    with session(address, **TIMED) as socket:
        (dropped, _), (earlier, _), _ = (speak(socket, text) for text in ("One.", "Two.", "Three."))
        assert cancel(socket, played_ms=9000, request_id=earlier)[-1]["heard"] == "Two."
        assert cancel(socket, played_ms=9000)[-1]["heard"] == "Three."
        send(socket, type="input.text", text="Never")
        error, done, answer = cancel(socket, played_ms=9000, request_id=dropped)
    assert (error["param"], done["cancelled"]) == ("request_id", True)
    assert answer == {"type": "input.cancelled"}


def test_a_cancel_ends_a_committed_utterance_and_a_whole_file_is_heard_too(address):
    with session(address, session={"response_format": "wav"}) as socket:
        send(socket, type="input.text", text="Hello there")
        send(socket, type="input.commit")
        read_until(socket, "input.committed")
        done, answer = cancel(socket, played_ms=9000)
        say(socket, "Next.")
        start = read_until(socket, "audio.start")[-1]
    assert (done["type"], done["cancelled"], done["total_sentences"]) == ("session.done", True, 1)
    assert answer["heard"] == "Hello there"
    assert (start["utterance_index"], start["sentence_index"]) == (1, 0)


def test_what_is_kept_for_a_cancel_holds_no_audio(address, monkeypatch):
    made, init = [], Speech.__init__
    monkeypatch.setattr(
        Speech, "__init__", lambda s, *a: (init(s, *a), made.append(weakref.ref(s)))[0]
    )
    with session(address, **TIMED) as socket:
        speak(socket, "Hello there.")
        wait_until(lambda: (gc.collect(), made[0]() is None)[1])
        assert cancel(socket, played_ms=9000)[-1]["heard"] == "Hello there."


def test_a_client_that_is_still_playing_is_not_idle(address, monkeypatch):
    monkeypatch.setattr(omni, "IDLE_S", 0.3)
    with session(address, **TIMED) as socket:
        speak(socket, "Wait. [pause 30s] Go.")
        with pytest.raises(TimeoutError):
            socket.recv(0.9)
        assert cancel(socket, played_ms=5000)[-1]["heard"] == "Wait."
        assert "No message came" in read_until(socket, "error")[-1]["message"]


def test_a_position_reaches_the_running_request_and_an_earlier_requests_is_0(address, monkeypatch):
    reports = []
    monkeypatch.setattr(Speech, "report_played", lambda _, played_s: reports.append(played_s))
    with session(address, **TIMED) as socket:
        send(socket, type="input.played", played_ms=1)
        earlier, _ = speak(socket, "One.")
        send(socket, type="input.played", played_ms=2)
        send(socket, type="input.text", text="Two. And")
        running = read_until(socket, "audio.start")[-1]["request_id"]
        send(socket, type="input.played", played_ms=300, request_id=earlier)
        send(socket, type="input.played", played_ms=40, request_id=running)
        send(socket, type="input.played", played_ms=50.5)
        assert "error" not in kinds(cancel(socket))
    assert reports == [0, 0.04, 0.0505]


@pytest.mark.parametrize("kind", ["input.played", "input.cancel"])
def test_a_bad_position_is_an_error(address, kind):
    with session(address, **PCM) as socket:
        for played_ms in (-1, "5", True, float("nan"), float("inf"), 10**400):
            send(socket, type=kind, played_ms=played_ms)
            (error,) = read_until(socket, "error")
            assert error["message"].startswith("Bad played_ms")


def test_the_docs_examples_stream_before_the_text_ends_and_barge_in(address):
    page = Path(__file__).parents[2].joinpath("docs", "socket.md").read_text(encoding="utf-8")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code.replace("127.0.0.1:7860", address), names)
    assert names["start"]["sentence_text"].startswith("Hello there.")
    assert len(names["audio"]) > 48_000
    assert names["heard"] in ("Your order", "Your order ships", "Your order ships today,")


def test_the_options_of_speak_reach_the_engine(address, piper, monkeypatch):
    calls, speak_ = [], piper.speak
    monkeypatch.setattr(piper, "speak", lambda text, **o: calls.append(o) or speak_(text, **o))
    options = {
        "pronunciations": {"SQL": "sequel"},
        "normalize": False,
        "realtime": False,
        "skip_code": True,
        "volume": 0.5,
        "level": False,
        "sample_rate": 16_000,
        "speed": 1.5,
        "seed": 3,
    }
    with session(address, session=options) as socket:
        say(socket, "SQL.")
        assert audio_of(read_until(socket, "session.done"))
    assert calls[0].items() >= options.items()


def test_an_autoregressive_model_takes_sampling_and_can_be_flushed_and_cut(monkeypatch):
    text, sampling = "Let me look that up for you", {"temperature": 0.5, "top_k": 9, "top_p": 0.9}
    with workbench.Engine("qwen3-tts", device="sim:H100") as engine:
        calls, speak_ = [], engine.speak
        monkeypatch.setattr(engine, "speak", lambda t, **o: calls.append(o) or speak_(t, **o))
        with (
            under_uvicorn(workbench.create_app(engine)) as address,
            session(address, **TIMED, **sampling) as socket,
        ):
            send(socket, type="input.text", text=text)
            send(socket, type="input.flush")
            read_until(socket, "audio.chunk", lambda chunk: chunk["chunk_end_ms"] > 1200)
            heard = cancel(socket, played_ms=1000)[-1]["heard"]
    assert calls[0].items() >= sampling.items()
    assert text.startswith(f"{heard} ")
    assert 2 <= len(heard.split()) <= 5
