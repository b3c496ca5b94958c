import base64
import io
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import av
import httpx
import numpy as np
import openai
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter

import workbench
from tests import toy
from tests.helpers import TEXT, cut_snr_db, snr_db, wait_until
from tests.models.chattts import tiny as chattts
from tests.server.clients import ASK, endings, post, read_until, streaming, visit
from workbench.server import connections, parsing
from workbench.server.aliases import VOICE_ALIASES
from workbench.server.schemas import SpeechRequest

BOOK = f"{TEXT} " * 1100


@pytest.fixture
def client(address):
    with openai.OpenAI(base_url=f"http://{address}/v1", api_key="any", max_retries=0) as made:
        yield made


@pytest.fixture(scope="module")
def reference(piper):
    whole = piper.speak(TEXT, seed=3).result()
    return soxr.resample(whole.samples, whole.sample_rate, 24_000)


def decode(data, name):
    if name == "pcm":
        return np.frombuffer(data, "<i2") / 32768
    resampler = av.AudioResampler("flt", "mono", 24_000)
    with av.open(io.BytesIO(data)) as file:
        frames = [*file.decode(audio=0), None]
    return np.concatenate([out.to_ndarray()[0] for f in frames for out in resampler.resample(f)])


@pytest.mark.parametrize(
    ("name", "kind", "least_db"),
    [
        ("pcm", "audio/pcm", 30),
        ("wav", "audio/wav", 30),
        ("flac", "audio/flac", 30),
        ("mp3", "audio/mpeg", 15),
        ("aac", "audio/aac", 15),
        ("opus", "audio/opus", 10),
    ],
)
def test_each_format_streams_the_whole_speech(client, piper, reference, name, kind, least_db):
    ask = ASK | {"input": TEXT, "response_format": name, "extra_body": {"seed": 3}}
    with client.audio.speech.with_streaming_response.create(**ask) as reply:
        assert reply.headers["content-type"] == kind
        parts = list(reply.iter_bytes())
    assert len(parts) > 2
    heard = decode(b"".join(parts), name)
    assert -2 <= len(heard) - len(reference) < 2600  # a codec's delay, and its last frame
    delay = np.correlate(heard[:26_000], reference[:24_000]).argmax()
    assert cut_snr_db(reference, heard[delay:]) > least_db
    assert cut_snr_db(reference, heard[delay + 20 :]) < 3


def test_mp3_is_the_default_and_a_streamed_wav_has_unknown_sizes(client, address):
    data = client.audio.speech.create(model="tts-1-hd", voice={"id": "nova"}, input="Hi.").read()
    assert av.open(io.BytesIO(data)).format.name == "mp3"
    head = post(address, response_format="wav").content[:44]
    assert head[:8] == b"RIFF\xff\xff\xff\xff"
    assert head[36:] == b"data\xff\xff\xff\xff"


def test_events_carry_the_same_audio_and_then_the_usage(address):
    reply = post(address, stream_format="sse", seed=1)
    assert reply.headers["content-type"] == "text/event-stream"
    *deltas, done = [json.loads(e.removeprefix("data: ")) for e in reply.text.split("\n\n")[:-1]]
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    audio = b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
    assert snr_db(decode(post(address, seed=1).content, "pcm"), decode(audio, "pcm")) > 60
    assert cut_snr_db(decode(post(address, seed=2).content, "pcm"), decode(audio, "pcm")) < 10
    frames = -(-len(audio) // 3840)
    assert done == {
        "type": "speech.audio.done",
        "usage": {"input_tokens": 12, "output_tokens": frames, "total_tokens": 12 + frames},
    }


def test_openais_names_are_aliases_and_a_saved_voice_of_that_name_goes_first(address, piper):
    for voice in VOICE_ALIASES:
        assert post(address, model="gpt-4o-mini-tts-2025-12-15", voice=voice, input="A").is_success
    plain = decode(post(address, seed=1).content, "pcm")
    piper.bank.bake("alloy", "en_US-john-medium")
    saved = decode(post(address, seed=1).raise_for_status().content, "pcm")
    assert cut_snr_db(plain, saved) < 3


@pytest.mark.slow
def test_kokoro_answers_an_alias_with_its_voice_of_that_name(serve, kokoro):
    address = serve(kokoro)
    onyx, own, default = (
        decode(post(address, voice=voice, seed=1).content, "pcm")
        for voice in ("onyx", "am_onyx", "marin")
    )
    assert snr_db(own, onyx) > 60
    assert cut_snr_db(own, default) < 3


def test_models_and_voices_are_listed(client, address):
    assert {"piper", "kokoro", "tts-1"} <= {model.id for model in client.models.list()}
    assert client.models.retrieve("tts-1").root == "piper"
    models = httpx.get(f"http://{address}/v1/audio/models").json()["models"]
    assert "random weights only" in next(m for m in models if m["id"] == "qwen3-tts")["verified"]
    voices = httpx.get(f"http://{address}/v1/audio/voices").json()["voices"]
    assert ("en_GB-cori-high",) * 2 in {(voice["id"], voice["name"]) for voice in voices}


@pytest.mark.parametrize(
    ("change", "status", "param", "words"),
    [
        ({"input": None}, 400, "input", "required"),
        ({"input": 5}, 400, "input", "string"),
        ({"input": " \n"}, 400, "input", "empty"),
        ({"input": "a" * 100_001}, 400, "input", "at most 100,000"),
        ({"input": "\U0001f600" * 100_001}, 400, "input", "at most 100,000"),
        ({"input": "a" * 3_000_000}, 413, None, "at most 2,097,152 bytes"),
        ({"model": "whisper-1"}, 404, "model", "Unknown model"),
        ({"model": "./tests"}, 404, "model", "Unknown model"),
        ({"model": "profiles/latency.yaml"}, 404, "model", "Unknown model"),
        ({"model": "someone/something"}, 404, "model", "Unknown model"),
        ({"voice": "en_US-lispeech-medium"}, 400, "voice", "en_US-ljspeech-medium"),
        ({"voice": "../voice.onnx"}, 400, "voice", "Unknown voice"),
        ({"voice": {"name": "x"}}, 400, "voice", "string"),
        ({"speed": 4.5}, 400, "speed", "4"),
        ({"speed": "fast"}, 400, "speed", "number"),
        ({"seed": True}, 400, "seed", "integer"),
        ({"response_format": "ogg"}, 400, "response_format", "'opus'"),
        ({"stream_format": "json"}, 400, "stream_format", "'sse'"),
        ({"instructions": "Whisper.", "model": "piper"}, 400, "instructions", "no instructions"),
        ({"refine": True}, 400, "refine", "no refine"),
        ({"language": "de"}, 400, None, "not German"),
        ({"ref_audio": "clip.wav"}, 400, "ref_audio", "no such option"),
        ({"spe\ned": 1}, 400, "spe\ned", "Bad spe ed: "),
        ({"request_id": "a\r\nX: y"}, 400, "request_id", "characters"),
        ({"request_id": "x" * 257}, 400, "request_id", "256"),
    ],
)
def test_bad_input_is_refused_in_openais_shape(address, change, status, param, words):
    reply = post(address, **change)
    error = reply.json()["error"]
    assert (reply.status_code, error["param"]) == (status, param)
    assert error.keys() == {"message", "type", "param", "code"}
    assert words in error["message"]


def test_refine_reaches_a_model_that_has_it(serve, tmp_path):
    with workbench.Engine(chattts.build(tmp_path), device="cpu", dtype="float32") as engine:
        address = serve(engine)
        plain, unasked, refined = (
            decode(
                post(address, input="Go on.", seed=1, refine=r).raise_for_status().content, "pcm"
            )
            for r in (None, False, True)
        )
    assert snr_db(plain, unasked) > 60
    assert cut_snr_db(plain, refined) < 3


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{", b"\xff\xfe", b'{"input": "\\ud800"}', b"[" * 100_000]
)
def test_so_is_a_body_that_is_no_request(address, body):
    reply = httpx.post(f"http://{address}/v1/audio/speech", content=body)
    assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")


def test_so_are_other_methods_and_paths(address, client):
    with pytest.raises(openai.NotFoundError, match="/v1/chat/completions"):
        client.chat.completions.create(model="tts-1", messages=[])
    assert httpx.put(f"http://{address}/v1/audio/speech").json()["error"]["message"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=3,
)


@settings(max_examples=100)
@given(st.dictionaries(st.sampled_from([*SpeechRequest.model_fields, "x"]), VALUES, max_size=2))
def test_any_body_is_a_request_or_a_refusal_that_names_its_field(change):
    try:
        ask = parsing.parse_json(TypeAdapter(SpeechRequest), json.dumps(ASK | change), "body")
    except workbench.WorkbenchError as error:
        assert error.subject in change  # noqa: PT017
    else:
        assert 0.25 <= ask.speed <= 4
        assert all(isinstance(name, str | None) for name in (ask.model, ask.voice))
        assert ask.input.strip()


def test_the_longest_input_starts_at_once_shows_in_the_live_view_and_a_disconnect_aborts(
    address, piper
):
    _, cursor = piper.records()
    with visit(address) as watcher:
        read_until(watcher, "frame")
        with streaming(address, input=BOOK.ljust(100_000)) as reply:
            assert next(reply.iter_bytes())
            read_until(watcher, "frame", lambda f: any(e["kind"] == "step" for e in f["events"]))
    assert wait_until(lambda: endings(piper, cursor)) == ["aborted"]


def test_a_caller_aborts_its_own_requests_only(address, piper):
    name, mine, theirs = (
        "a/b é: %41?",
        {"authorization": "Bearer 1"},
        {"authorization": "Bearer 2"},
    )
    url = f"http://{address}/v1/audio/speech/{quote(name, safe='')}"
    _, cursor = piper.records()
    with streaming(address, mine, input=BOOK, request_id=name) as reply:
        assert reply.headers["x-request-id"] == quote(name, safe="")
        assert "in use" in post(address, mine, request_id=name).text
        assert post(address, theirs, request_id=name).is_success
        assert httpx.delete(url, headers=theirs).status_code == 404
        with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.2")) as elsewhere:
            assert elsewhere.delete(url, headers=mine).status_code == 404
        assert piper.snapshot().active == 1
        assert httpx.delete(url, headers=mine).json() == {"id": name, "aborted": True}
        assert reply.read()
    assert endings(piper, cursor) == ["finished", "aborted"]
    assert httpx.delete(url, headers=mine).status_code == 404


@pytest.mark.parametrize("how", ["hang up", "abort"])
def test_a_request_ends_before_its_first_audio(serve, make_toy, monkeypatch, how):
    address, gate = serve(engine := make_toy()), threading.Event()
    monkeypatch.setattr(toy.ToyRunner, "condition", lambda *_: gate.wait(30))
    url = f"http://{address}/v1/audio/speech"
    with ThreadPoolExecutor() as pool:
        waits_s = 0.5 if how == "hang up" else 30
        asked = pool.submit(httpx.post, url, json=ASK | {"request_id": "r"}, timeout=waits_s)
        wait_until(lambda: engine.snapshot().active == 1)
        if how == "abort":
            httpx.delete(f"{url}/r")
            assert asked.result().json()["error"]["code"] == "request_aborted"
        wait_until(lambda: engine.snapshot().active == 0, timeout_s=10)
    gate.set()


def test_overload_is_a_429_that_says_when_to_come_back(serve, make_toy):
    address = serve(engine := make_toy(max_requests=1))
    speech = engine.speak(BOOK)
    reply = post(address)
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
    engine.abort(speech.id)
    assert post(address).is_success


def test_so_is_a_queue_that_has_stopped_moving(serve, make_toy, monkeypatch):
    monkeypatch.setattr("workbench.server.speech_response.OVERLOADED_S", 0.05)
    address, gate = serve(engine := make_toy()), threading.Event()
    condition = toy.ToyRunner.condition
    monkeypatch.setattr(toy.ToyRunner, "condition", lambda *a: gate.wait(30) and condition(*a))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, address)
        wait_until(lambda: engine.snapshot().active == 1)
        time.sleep(0.3)
        assert "waiting over" in post(address).text
        gate.set()
        assert first.result().is_success
    assert post(address).is_success


def test_a_long_text_that_waits_turns_away_only_other_long_ones(serve, make_toy, monkeypatch):
    monkeypatch.setattr("workbench.server.speech_response.OVERLOADED_S", 0.05)
    address, gate = serve(engine := make_toy()), threading.Event()
    condition, long = toy.ToyRunner.condition, "It goes on. " * 50
    monkeypatch.setattr(toy.ToyRunner, "condition", lambda *a: gate.wait(30) and condition(*a))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, address, input=long)
        wait_until(lambda: engine.snapshot().active == 1)
        time.sleep(0.3)
        assert post(address, input=long).status_code == 429
        short = pool.submit(post, address)
        wait_until(lambda: engine.snapshot().active == 2 or short.done())
        gate.set()
        assert first.result().is_success
        assert short.result().is_success


def test_a_failure_is_a_500_or_else_a_stream_that_is_plainly_not_whole(
    serve, make_toy, monkeypatch
):
    address, condition = serve(make_toy()), toy.ToyRunner.condition

    def failing(runner, batch):
        if any("Boom" in segment.text for _, segment in batch):
            raise ValueError("it broke")
        condition(runner, batch)

    monkeypatch.setattr(toy.ToyRunner, "condition", failing)
    reply = post(address, input="Boom.")
    assert (reply.status_code, reply.json()["error"]["type"]) == (500, "server_error")
    with pytest.raises(httpx.RemoteProtocolError):
        post(address, input=f"{TEXT} Boom.")
    last = post(address, input=f"{TEXT} Boom.", stream_format="sse").text.split("data: ")[-1]
    assert "it broke" in json.loads(last)["error"]["message"]


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"", b""),
        (b"GET /health HTTP/1.1\r\nHost: loc", b""),
        (
            b"POST /v1/audio/speech HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{",
            b"HTTP/1.1 408",
        ),
    ],
)
def test_an_idle_connection_is_closed(address, monkeypatch, sent, answer):
    monkeypatch.setattr(connections, "HEADERS_S", 0.2)
    monkeypatch.setattr(parsing, "BODY_TIMEOUT_S", 0.3)
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), timeout=4) as line:
        line.sendall(sent)
        assert line.makefile("rb").read()[:12] == answer


def test_a_reader_that_stalls_is_cut_off(serve, make_toy, monkeypatch):
    monkeypatch.setattr(connections, "STALLED_S", 0.3)
    address = serve(engine := make_toy())
    with streaming(address, input=BOOK):
        assert wait_until(lambda: endings(engine, 0)) == ["aborted"]


def test_closing_the_app_does_not_wait_for_streams(piper):
    app = workbench.launch(piper)
    with streaming(app.url.split("/")[2], input=BOOK):
        started_s = time.monotonic()
        app.close()
        wait_until(lambda: piper.snapshot().active == 0, timeout_s=1)
        assert time.monotonic() - started_s < 4  # `close` gives up waiting at 5


def test_metrics_total_the_records_and_can_be_turned_off(serve):
    address = serve()
    audio_s = sum(len(post(address).content) for _ in range(2)) / 48_000
    families = text_string_to_metric_families(httpx.get(f"http://{address}/metrics").text)
    found = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert found["workbench_requests_total", "piper", "finished"] == 2
    assert found["workbench_audio_seconds_total", "piper"] == pytest.approx(audio_s, abs=0.01)
    assert found["workbench_first_audio_seconds_count", "piper"] == 2
    assert found["workbench_batch_size_count", "piper", "vocoder"] >= 2
    assert found["workbench_queue_depth", "piper", "vocoder"] == 0
    assert not any("gpu" in name for name, *_ in found)
    assert httpx.get(f"http://{serve(metrics=False)}/metrics").status_code == 404
