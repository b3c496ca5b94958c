"""Whatever is sent gets a named error or works. Nothing logs a fault, hangs or stays behind."""

import base64
import json
import logging
import re
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import workbench
from benchmarks.harness import free_port
from tests.helpers import assert_empty, wait_until
from tests.models.llm import tiny
from tests.server.clients import ASK, OWNER, SPEAK, STRANGER, read_until, send, visit
from tests.server.junk import sound_or_spoiled, spoiled
from workbench.models.runtime.memory import read_memory
from workbench.server import service


def upload(data):
    return {"name": "a file", "data": base64.b64encode(data).decode()}


CHOICES = {"speed": 2, "seed": 1, "language": "en", "instructions": ""}
BODY = ASK | CHOICES | {"input": "Hi.", "stream_format": "sse", "stream": True, "request_id": "a"}
CONFIG = {"type": "session.config", "model": "piper", "voice": {"id": "alloy"}, **CHOICES}
OMNI = [
    CONFIG | {"response_format": "pcm", "word_timestamps": True, "split_granularity": "clause"},
    CONFIG | {"response_format": "mp3", "stream_audio": True, "initial_codec_chunk_frames": 1},
    {"type": "session.config", "speaker": "alloy", "max_new_tokens": None, "task_type": "Base"},
    {"type": "session.config", "session": {"response_format": "ulaw", "sample_rate": 16_000}},
    *({"type": kind, "played_ms": 300} for kind in ("input.played", "input.cancel")),
    *({"type": kind} for kind in ("input.flush", "input.commit")),
    *[{"type": "input.text", "text": "Hi there. And "}] * 3,
    *({"type": kind} for kind in ("input.done", "input.done", "input.cancel", "session.close")),
]
HISTORY = [{"role": "user", "content": "Hi."}]
PLAN = {"type": "plan", "memory": "8GiB", "device": "cpu", "mem_fraction_static": None}
SAVE = {"type": "save", "model": "piper", "name": "mine", "description": "", "overwrite": True}
RUN = Path(__file__).parents[1] / "lab" / "format-1.wbrun"
PAGE = [
    SPEAK | {"text": "Hi.", "speed": 2, "pronunciations": "hi = ho", "normalize": True},
    SPEAK | {"instructions": "", "rush": True, "num_chars": 20},
    SPEAK | {"text": "Hi.", "family_options": {"seed": 1}},
    SPEAK | {"text": "Why?", "chat": {"system": "Be brief.", "history": HISTORY}},
    {"type": "text", "text": "Hi there. And ", "last": False},
    {"type": "text", "text": "so on.", "last": True},
    {"type": "identify", "token": "t" * 32},
    {"type": "played", "utterance": SPEAK["utterance"], "played_s": 0.3},
    {"type": "stop"},
    {"type": "crowd", "size": 1},
    {"type": "policy", "name": "round-robin"},
    {"type": "file", **upload(b"Hi.")},
    SAVE | {"source": SPEAK["voice"]},
    SAVE | {"source": upload(b"RIFF") | {"transcript": "Hi."}},
    {"type": "voices", "model": "piper"},
    {"type": "budget", "bytes": read_memory("cpu").total_bytes},  # this process may be large
    PLAN | {"source": "piper"},
    PLAN | {"source": upload(b"model: piper"), "device": "cuda", "mem_fraction_static": 0.5},
    {"type": "export", "model": "piper", "voice": SPEAK["voice"]},
    {"type": "lab open", **upload(RUN.read_bytes()), "first": True, "last": True},
    {"type": "lab export", "suffix": ".csv"},
    {"type": "lab cancel"},
    {"type": "lab recall", "key": "0" * 32},
]
LOAD = {"requests": 1, "seed": 0, "tokens_per_s": 50, "hang_up": 0, "warm_up": 0, "timeout_s": 9}
LOAD |= {"prompts": ["Hi."], "voices": [SPEAK["voice"]], "language": "en"}
START = {"type": "lab start", "model": "piper", "target_s": 0.5, "tune": False}
# These are not sent as the owner, for whom a name can be a path or an address.
LAB = [
    START | {"task": "bench", "load": LOAD | {"rate": 9, "burst": 1}, "prompts": upload(b"Hi.")},
    START | {"task": "compare", "load": LOAD | {"concurrency": 1}, "contenders": ["fcfs", "piper"]},
    START | {"task": "capacity", "load": LOAD},
]
# What ends the wait for an answer, besides an error. The other messages have none.
ANSWERS = {
    "speak": {"started"},
    "file": {"file"},
    "save": {"voices", "not saved"},
    "voices": {"voices"},
    "plan": {"plan", "not planned"},
    "export": {"profile"},
    "lab export": {"lab file", "lab failed"},
    "lab recall": {"lab result", "lab failed"},
    "lab start": {"lab progress", "lab failed"},
}


class Faults(logging.Handler):
    def __init__(self):
        super().__init__()
        self.seen = []

    def emit(self, record):
        if record.exc_info or record.levelno >= logging.ERROR:
            self.seen.append(self.format(record))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Its own engine, since the traffic changes the settings. No other model can be named."""
    tiny.build(writer := tmp_path_factory.mktemp("writer"), "qwen2")
    faults, port = Faults(), free_port()
    with (
        pytest.MonkeyPatch.context() as patch,
        workbench.Engine("piper", device="cpu", language_model=writer) as engine,
        workbench.launch(engine, port=port),
    ):
        patch.setattr(service, "CATALOG", {})
        patch.setattr(engine, "entries", {"piper": engine.entries["piper"]})
        for logger in map(logging.getLogger, ("workbench", "asyncio", "uvicorn.error")):
            patch.setattr(logger, "handlers", [faults])
        yield engine, f"127.0.0.1:{port}", faults.seen


@pytest.fixture(params=[1, pytest.param(10, marks=pytest.mark.slow)], ids=["quick", "long"])
def fuzz(request, served):
    """Runs `attempt(address, *drawn)` on many examples, and looks for harm after each."""
    engine, address, faults = served

    def fuzz_(attempt, count, *strategies):
        @settings(max_examples=count * request.param, phases=[Phase.generate])
        @given(st.tuples(*strategies))
        def run(drawn):
            faults.clear()
            try:
                attempt(address, *drawn)
                wait_until(lambda: engine.snapshot().active == 0)
            finally:
                engine.policy, engine.memory = "deadline", None
                assert not faults, faults[0]

        run()
        assert_empty(engine)

    return fuzz_


def assert_named(message):
    """An error is one line of words, and does not repeat a huge input."""
    assert " " in message
    assert "\n" not in message
    assert len(message) < 1000


def test_the_speech_route(fuzz):
    def attempt(address, body):
        with client.stream("POST", f"http://{address}/v1/audio/speech", content=body) as reply:
            if reply.status_code == 200:
                assert next(reply.iter_bytes())
            else:
                assert reply.status_code in (400, 404)
                assert_named(json.loads(reply.read())["error"]["message"])

    plain = BODY | {"stream_format": "audio", "response_format": "opus"}
    with httpx.Client(timeout=60) as client:
        fuzz(attempt, 60, spoiled(BODY) | spoiled(plain))


def test_the_omni_socket(fuzz):
    def attempt(address, first, messages):
        with connect(f"ws://{address}/v1/audio/speech/stream", max_queue=None) as socket:
            with suppress(ConnectionClosed):
                for raw in (first, *messages):
                    socket.send(raw)
                send(socket, type="input.done")
                send(socket, type="session.close")
            seen = []
            with pytest.raises(ConnectionClosed) as closed:
                read_all(socket, seen)
        errors = [message["message"] for message in seen if message["type"] == "error"]
        assert closed.value.rcvd.code == 1000 or (closed.value.rcvd.code == 1008 and errors)
        for error in errors:
            assert_named(error)
        starts, stops, turns = (
            [message["utterance_index"] for message in seen if message["type"] == kind]
            for kind in ("audio.start", "audio.done", "session.done")
        )
        assert starts == stops
        assert turns == [*range(len(turns))]
        assert set(starts) <= set(turns)

    def read_all(socket, seen):
        while True:
            if isinstance(raw := socket.recv(timeout=60), str):
                seen.append(json.loads(raw))

    # Every text is heard to its end, and thousands of digits are half an hour of speech.
    each = sound_or_spoiled(OMNI).filter(lambda raw: not re.search(r'"text": "9{99}', str(raw)))
    fuzz(attempt, 25, sound_or_spoiled(OMNI[:4]), st.lists(each, max_size=8))


class HttpSocketClient:
    """The fallback, with the two methods of a socket."""

    def __init__(self, client, reply):
        self._client, self._lines = client, filter(None, reply.iter_lines())
        self._url = f"{reply.url}/{reply.headers['x-line']}"

    def send(self, raw):
        assert self._client.post(self._url, content=raw or b"\n").status_code == 204

    def recv(self, timeout):
        data = next(self._lines).removeprefix("data: ")
        return data if data.startswith("{") else base64.b64decode(data)


@contextmanager
def http_socket(address, additional_headers, **_):
    with (
        httpx.Client(headers=additional_headers, timeout=60, verify=False) as client,
        client.stream("POST", f"http://{address}/workbench/live") as reply,
    ):
        yield HttpSocketClient(client, reply)


def answers_to(raw):
    try:
        return ANSWERS.get(json.loads(raw)["type"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return set()


def read_any(line, kinds):
    """Frames never stop, so they are the clock."""
    seen = []
    for _ in range(600):
        seen += read_until(line, "frame")
        if any(message["type"] in kinds for message in seen):
            return seen
    pytest.fail(f"none of {kinds} came, only {[m for m in seen if m['type'] != 'frame']}")


@pytest.mark.parametrize(
    ("open_line", "is_owner"), [(visit, True), (visit, False), (http_socket, False)]
)
def test_the_pages_socket(fuzz, open_line, is_owner):
    def attempt(address, messages, last):
        headers = OWNER if is_owner else STRANGER
        with open_line(address, additional_headers=headers, max_queue=None) as line:
            for raw in (*messages, last):
                line.send(raw)
            kinds = answers_to(last)
            seen = [] if kinds is None else read_any(line, kinds | {"error"})
            send(line, type="lab cancel")
            send(line, type="crowd", size=0)
            send(line, type="budget", bytes=None)
            send(line, **SPEAK | {"utterance": 99}, text="Hi.")
            seen += read_any(line, {"ended"})
            while not (endings := [m for m in seen if m.get("utterance") == 99 and "reason" in m]):
                seen += read_any(line, {"ended"})
        assert [ending["reason"] for ending in endings] == ["finished"]
        for message in seen:
            if "message" in message:
                assert_named(message["message"])

    each = sound_or_spoiled(PAGE if is_owner else PAGE + LAB * 2)
    fuzz(attempt, 8, st.lists(each, max_size=12), each)
