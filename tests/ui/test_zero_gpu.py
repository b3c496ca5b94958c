"""The real `spaces` package forks the worker. Its scheduler is a mock, and the GPU is a CPU."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import numpy as np
import psutil
import pytest

import workbench
from benchmarks.harness import free_port
from tests.helpers import TEXT, cut_snr_db, snr_db, wait_until
from tests.models.qwen3_tts import tiny
from tests.server.clients import post, read_until, send, streaming, visit
from tests.server.test_omni import say, session
from tests.ui.hosts import running
from workbench.audio.encoder import StreamEncoder
from workbench.lab.history.query import History
from workbench.models.catalog import CATALOG

pytestmark = pytest.mark.slow
MODEL = "qwen3-tts"
APP = """
import os, runpy, sys, torch

def skip_cuda():
    if module := sys.modules.get("spaces.zero.torch"):
        module.init = module.move = lambda *_, **__: None

if not torch.version.cuda:  # `spaces` looks for these
    torch.version.cuda, torch._C._cuda_init, torch.cuda._is_in_bad_fork = "13.0", None, bool
os.register_at_fork(after_in_child=skip_cuda)
runpy.run_module("app", run_name="__main__")
"""


class Scheduler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked, calls = urlsplit(self.path), self.server.calls
        query, status, answer = dict(parse_qsl(asked.query)), 200, {}
        if query.get("token") == "spent":
            status, answer = 429, {"left": 0, "wait": 600}
        elif query.get("token") == "expired":
            status = 401
        elif asked.path == "/schedule":
            answer = {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "none", "allowToken": "a"}
        calls.append((asked.path, query))
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


@pytest.fixture(scope="module")
def hub(tmp_path_factory, voice_files):
    """A cache with the default voice, and a tiny checkpoint in the place of the large model."""
    cache = tmp_path_factory.mktemp("hub")
    piper = next(p for p in voice_files[0].parents if p.name.startswith("models--"))
    (cache / piper.name).symlink_to(piper)
    folder = cache / f"models--{CATALOG[MODEL].hub_id.replace('/', '--')}/snapshots/tiny"
    folder.parent.mkdir(parents=True)
    tiny.build(folder, "0.6B-CustomVoice")
    return cache, folder


@pytest.fixture(scope="module")
def space_home(tmp_path_factory):
    return tmp_path_factory.mktemp("space")


@pytest.fixture(scope="module")
def space(hub, space_home, request):
    with ThreadingHTTPServer(("127.0.0.1", 0), Scheduler) as scheduler:
        scheduler.calls, port = [], free_port()
        threading.Thread(target=scheduler.serve_forever, daemon=True).start()
        variables = {
            "SPACES_ZERO_GPU": "true",
            "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{scheduler.server_port}",
            "SPACE_ID": "someone/workbench",
            "GRADIO_SERVER_PORT": str(port),
            "HF_HUB_CACHE": str(hub[0]),
            "HF_HUB_OFFLINE": "1",
            "WORKBENCH_HOME": str(space_home),
        }
        root = request.config.rootpath
        with running([sys.executable, "-c", APP], port, root, **variables) as address:
            yield address, scheduler.calls
        scheduler.shutdown()


def test_it_starts_and_a_cpu_model_takes_no_gpu(space):
    address, calls = space
    assert post(address).is_success
    assert [path for path, _ in calls] == ["/startup-report"]


def test_a_gpu_model_runs_in_a_forked_worker_and_gives_the_engines_audio(space, hub):
    address, calls = space
    reply = post(address, {"x-ip-token": "a.e30.c"}, model=MODEL, seed=5)
    assert reply.is_success, reply.text
    queries = dict(calls)
    assert queries["/schedule"]["token"] == "a.e30.c"
    worker = psutil.Process(int(queries["/allow"]["pid"]))
    assert worker.parent().parent() == psutil.Process()
    with workbench.Engine(hub[1], device="cpu", dtype="float32") as engine:
        same, other = (engine.speak("Hello there.", seed=seed).result() for seed in (5, 6))

    def as_sent(whole):
        encoder = StreamEncoder("pcm", whole.sample_rate)
        return np.frombuffer(encoder.add(whole.samples) + encoder.finish(), "<i2")

    heard = np.frombuffer(reply.content, "<i2")
    assert snr_db(as_sent(same), heard) > 40
    assert cut_snr_db(as_sent(other), heard) < 20


def test_a_cancel_on_the_socket_gives_what_was_heard_of_the_workers_audio(space):
    with session(space[0], model=MODEL, response_format="pcm") as socket:
        say(socket, "Hello there.")
        read_until(socket, "session.done")
        for played_ms, heard in [(0, ""), (10**6, "Hello there.")]:
            send(socket, type="input.cancel", played_ms=played_ms)
            assert read_until(socket, "input.cancelled")[-1]["heard"] == heard


def test_a_page_pays_with_a_fresh_token_and_its_steps_reach_the_live_view(space):
    address, calls = space
    with visit(address, additional_headers={"x-ip-token": "expired"}) as visitor:
        send(visitor, type="voices", model=MODEL)
        voice = read_until(visitor, "voices")[-1]["default"]
        send(visitor, type="speak", utterance=1, model=MODEL, voice=voice)
        send(visitor, type="text", text="Hello ")
        send(visitor, type="text", text="there.", last=True)
        early = read_until(visitor, "gpu ticket")
        url = f"http://{address}/workbench/gpu/{early[-1]['ticket']}"
        httpx.post(url, headers={"x-ip-token": "fresh.e30.c"})
        seen = early + read_until(visitor, "ended") + read_until(visitor, "frame")
        send(visitor, type="lab start", task="bench", model=MODEL)
        assert "one request at a time" in read_until(visitor, "lab failed")[-1]["message"]
    assert dict(calls)["/schedule"]["token"] == "fresh.e30.c"
    serial = next(message["serial"] for message in seen if message["type"] == "started")
    events = [event for message in seen for event in message.get("events", [])]
    steps = [e for e in events if e["kind"] == "step" and e["rows"][0][0] == serial]
    assert {step["phase"] for step in steps} == {"conditioning", "generation", "vocoder"}
    assert not any(step["writes"] for step in steps)
    sent_s = sum(len(m["data"]) - 4 for m in seen if m["type"] == "audio") / 48_000
    assert sum(step["rows"][0][2] for step in steps) == pytest.approx(sent_s, abs=0.01)


def test_a_gpu_request_is_recorded_with_its_labels_and_explained(space, space_home):
    address, calls = space
    calls.clear()
    assert post(address, model=MODEL, priority=1).status_code == 403
    assert not calls
    labels = {"priority": -1, "tags": {"plan": "free"}}
    reply = post(address, model=MODEL, request_id="call", **labels)
    told = httpx.get(f"http://{address}/v1/audio/speech/call/explanation", timeout=30).json()
    history = History.open(space_home / "history")
    [kept] = wait_until(lambda: [s for s in history.find("call") if s.outcome == "finished"])
    assert (kept.model, kept.priority, kept.tags, kept.chars) == (MODEL, *labels.values(), 12)
    assert kept.audio_s == pytest.approx(len(reply.content) / 48_000, abs=0.01)
    causes = {each["cause"]: each["seconds"] for each in told["causes"]}
    assert sum(causes.values()) == pytest.approx(kept.wait_s, rel=0.05)
    assert causes["own_steps"] > 0


def test_errors_keep_their_words_and_a_hang_up_gives_the_gpu_back(space):
    address, calls = space
    assert "Unknown voice" in post(address, model=MODEL, voice="nobody").text
    spent = post(address, {"x-ip-token": "spent"}, model=MODEL, request_id="spent")
    assert (spent.status_code, "quota" in spent.text) == (429, True)
    assert "quota" in httpx.get(f"http://{address}/v1/audio/speech/spent/explanation").text
    assert "Connect again" in post(address, {"x-ip-token": "expired"}, model=MODEL).text
    calls.clear()
    with streaming(address, model=MODEL, input=f"{TEXT} " * 20):
        assert "/release" not in dict(calls)
    wait_until(lambda: "/release" in dict(calls), timeout_s=5)
