"""Telephone formats, words over SSE, and the server's dictionary."""

import base64
import io
import json
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import av
import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.sync.client import connect

import workbench
from tests import toy
from tests.helpers import cut_snr_db, expand_g711, snr_db, wait_until
from tests.server.clients import ASK, post, read_until, send, streaming, visit
from workbench.server import limits, service
from workbench.text import dictionary
from workbench.text.dictionary import LayeredEntries, SharedDictionary
from workbench.text.preview import preview

ROUTE = "/v1/audio/speech"


@pytest.fixture
def web(piper):
    with TestClient(workbench.create_app(piper, history=False)) as client:
        yield client


@pytest.fixture
def said(monkeypatch):
    """The texts that the toy model is given."""
    texts, condition = [], toy.ToyRunner.condition

    def noting(runner, batch):
        texts.extend(segment.text for _, segment in batch)
        condition(runner, batch)

    monkeypatch.setattr(toy.ToyRunner, "condition", noting)
    return texts


@pytest.mark.parametrize(
    ("name", "asked", "rate"),
    [("ulaw", None, 8000), ("alaw", None, 8000), ("ulaw", 16_000, 16_000), ("pcm", 44_101, 44_101)],
)
def test_raw_audio_has_the_rate_that_was_asked_for_or_its_usual_one(web, piper, name, asked, rate):
    fields = {"response_format": name, "sample_rate": asked, "seed": 1}
    data = web.post(ROUTE, json=ASK | fields).raise_for_status().content
    heard = np.frombuffer(data, "<i2") / 32767 if name == "pcm" else expand_g711(data, name)
    wanted = piper.speak(ASK["input"], seed=1, sample_rate=rate).result().samples
    assert abs(len(heard) - len(wanted)) <= 1
    assert cut_snr_db(wanted, heard) > (60 if name == "pcm" else 30)
    assert cut_snr_db(wanted, heard[5:]) < 10


@pytest.mark.parametrize("name", ["wav", "flac", "mp3", "aac", "opus"])
def test_a_container_has_the_rate_or_refuses_it(make_toy, name):
    web = TestClient(workbench.create_app(make_toy(), history=False))
    for rate in (8000, 20_000, 48_000):
        reply = web.post(ROUTE, json=ASK | {"response_format": name, "sample_rate": rate})
        if rate == 20_000 and name not in ("wav", "flac"):
            assert (reply.status_code, reply.json()["error"]["param"]) == (400, "sample_rate")
            continue
        with av.open(io.BytesIO(reply.content)) as file:
            frames = list(file.decode(audio=0))
        assert frames[0].rate == (48_000 if name == "opus" else rate)  # Opus decodes to 48 kHz
        assert 0.96 <= round(sum(f.samples / f.rate for f in frames), 3) < 1.25


@pytest.mark.parametrize("name", ["pcm", "flac"])
def test_events_give_each_word_once_with_its_times_and_offsets(web, piper, name):
    text = "😀 Pay **$5** to Zoë."
    fields = {"input": text, "response_format": name, "stream_format": "sse", "seed": 1}
    plain, timed = (
        [json.loads(event[6:]) for event in reply.text.split("\n\n")[:-2]]
        for reply in (
            web.post(ROUTE, json=ASK | fields | {"word_timestamps": w}) for w in (False, True)
        )
    )
    assert {(event["type"], len(event)) for event in plain} == {("speech.audio.delta", 2)}
    words = [word for event in timed for word in event["words"]]
    wanted = piper.speak(text, seed=1).result().words
    assert [text[w["start_char"] : w["end_char"]].strip("*.") for w in words][-3:] == [
        "$5",
        "to",
        "Zoë",
    ]
    assert [w["word"] for w in words] == [w.text for w in wanted]
    assert [(w["start_ms"], w["end_ms"]) for w in words] == [
        (round(1000 * w.start_s), round(1000 * w.end_s)) for w in wanted
    ]
    if name == "pcm":
        audio = (
            b"".join(base64.b64decode(e["audio"]) for e in events) for events in (plain, timed)
        )
        assert snr_db(*(np.frombuffer(data, "<i2") / 32768 for data in audio)) > 60


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"word_timestamps": True}, "needs the stream_format sse"),
        ({"sample_rate": 7999}, "8000"),
        ({"volume_multiplier": 5}, "4"),
        ({"pronunciations": {f"w{n}": "a" for n in range(1001)}}, "at most 1000"),
        ({"pronunciations": {"a": "b" * 400}}, "at most 400 characters"),
        ({"pronunciations": {"a": 1}}, "string"),
    ],
)
def test_a_bad_option_is_a_400(web, fields, words):
    reply = web.post(ROUTE, json=ASK | fields)
    assert (reply.status_code, words in reply.json()["error"]["message"]) == (400, True)


def test_a_visitor_cannot_multiply_a_text_with_a_respelling(make_toy):
    engine = make_toy()
    for public, size, status in [(True, 30, 200), (True, 31, 400), (False, 31, 200)]:
        web = TestClient(workbench.create_app(engine, public=public, history=False))
        fields = {"pronunciations": {"a": "b" * size}}
        assert web.post(ROUTE, json=ASK | fields).status_code == status


def test_the_servers_dictionary_lies_under_each_requests_own(
    serve, make_toy, said, tmp_path, monkeypatch
):
    (path := tmp_path / "words.txt").write_text("Foo = one\nbar = two\n")
    address, text = serve(make_toy(), dictionary=path), "Foo bar"
    said.clear()  # of the engine's warm-up
    parsed, check = [], dictionary._checked
    monkeypatch.setattr(dictionary, "_checked", lambda k, v: parsed.append(k) or check(k, v))
    post(address, input=text).raise_for_status()
    post(address, input=text, pronunciations={"foo": "mine"}).raise_for_status()
    with connect(f"ws://{address}{ROUTE}/stream") as socket:
        send(socket, type="session.config", response_format="pcm", pronunciations={"bar": "ours"})
        send(socket, type="input.text", text=text)
        send(socket, type="input.done")
        read_until(socket, "session.done")
    with visit(address) as page:
        fields = {"model": "toy", "voice": "plain", "pronunciations": "foo = typed"}
        send(page, type="speak", utterance=1, text=text, **fields)
        read_until(page, "audio")
    assert said == ["one two", "mine two", "one ours", "typed two"]
    assert parsed == ["foo", "bar", "foo"]


@pytest.mark.parametrize(
    ("source", "words"),
    [("no-such.txt", "no-such.txt"), ({"a": 1}, "Bad pronunciation"), (5, "dictionary")],
)
def test_a_bad_dictionary_is_refused_at_the_start(piper, source, words):
    with pytest.raises(workbench.WorkbenchError, match=words):
        workbench.create_app(piper, dictionary=source)


KEYS = ["foo", "bar", "foo bar", "baz", "東京"]
ENTRIES = st.dictionaries(st.sampled_from(KEYS), st.sampled_from(["one", "two", "three"]))


@settings(max_examples=40)
@given(ENTRIES, ENTRIES)
def test_layers_read_as_one_merged_dictionary_would(own, shared):
    text = "Foo bar, foo-baz and bar's 在東京."
    layered = LayeredEntries(own, SharedDictionary(shared))
    for language in ("en", "zh"):
        assert list(preview(text, language, True, layered)) == list(
            preview(text, language, True, shared | own)
        )


def test_a_replica_parses_the_servers_dictionary_once():
    sent = pickle.dumps(LayeredEntries({}, SharedDictionary({"foo": "one", "bar": None})))
    first, second = pickle.loads(sent), pickle.loads(sent)
    assert first.shared is second.shared
    assert [segment.text for segment in preview("foo bar", "en", True, first)] == ["one bar"]


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{"stream": False}, {"realtime": False}])
def test_a_reply_that_is_not_waiting_for_the_engine_is_no_overload(
    serve, make_toy, monkeypatch, fields
):
    monkeypatch.setattr("workbench.server.speech_response.OVERLOADED_S", 0.05)
    address, gate, held = serve(engine := make_toy()), threading.Event(), threading.Event()
    condition = toy.ToyRunner.condition

    def holding(runner, batch):
        if any("Wait" in segment.text for _, segment in batch):
            held.set()
            gate.wait(30)
        condition(runner, batch)

    monkeypatch.setattr(toy.ToyRunner, "condition", holding)
    text = "Go on.\n\nWait." if "stream" in fields else "Wait."
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, address, input=text, **fields)
        assert held.wait(30)
        time.sleep(0.3)
        second = pool.submit(post, address)
        wait_until(lambda: second.done() or engine.snapshot().active == 2)
        gate.set()
        assert first.result().is_success
        assert second.result().is_success


@pytest.mark.slow
def test_a_whole_file_that_is_too_long_or_aborted_is_never_sent_as_whole(
    serve, make_toy, monkeypatch
):
    engine, long = make_toy(), "It goes on. " * 400
    address = serve(engine)
    with streaming(address, input=long, stream=False, request_id="r") as reply:
        httpx.delete(f"http://{address}{ROUTE}/r").raise_for_status()
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()
    monkeypatch.setattr(service, "ServerLimits", lambda: limits.ServerLimits(spooled_s=60))
    assert "Set stream, or send" in post(serve(engine), input=long, stream=False).text
