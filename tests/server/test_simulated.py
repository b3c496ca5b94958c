"""A server on a simulated device serves silence, and says so wherever a client looks."""

import base64
import io
import json
import time

import av
import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

import workbench
from tests.server.clients import ASK, post, under_uvicorn
from tests.server.test_create_app import UTTERANCE
from tests.simulation.machines import toy_machine
from tests.toy import Toy

HEADER = "x-workbench-simulated"
NAME = 'Büro "7"; device=x\\ 显卡'
LABEL = f"{NAME}, calibrated"
SAID = "calibrated; device=B%C3%BCro%20%227%22%3B%20device%3Dx%5C%20%E6%98%BE%E5%8D%A1"
TOY = type("mute", (Toy,), {})


def machine_of_toy(**options):
    machine = toy_machine(**options)
    models = dict.fromkeys(["mute", "/private-folder/own-model"], machine.models["toy"])
    return machine.model_copy(update={"machine": NAME, "models": models})


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    path = tmp_path_factory.mktemp("private-folder") / "machine.yaml"
    machine_of_toy().save(path)
    with (
        workbench.Engine(TOY, device=f"sim:{path}") as engine,
        under_uvicorn(workbench.create_app(engine)) as address,
    ):
        yield address


def decoded(data):
    with av.open(io.BytesIO(data)) as file:
        return np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])


def utterance(address):
    with connect(f"ws://{address}/v1/audio/speech/stream") as socket:
        for message in UTTERANCE:
            socket.send(json.dumps(message))
        start, *rest = socket
        audio = b"".join(each for each in rest if isinstance(each, bytes))
        return socket.response.headers.get(HEADER), json.loads(start), audio


def series_labels(address):
    families = text_string_to_metric_families(httpx.get(f"http://{address}/metrics").text)
    return {
        (sample.name.partition("_")[0], sample.labels.get("simulated"))
        for family in families
        for sample in family.samples
    }


@pytest.mark.parametrize("name", ["mp3", "opus", "aac", "flac", "wav"])
def test_each_format_is_silence_with_the_header(simulated, name):
    reply = post(simulated, response_format=name)
    samples = decoded(reply.content)
    assert reply.headers[HEADER] == SAID
    assert len(samples) > 12_000
    assert np.abs(samples).max() < 1e-4


def test_events_and_the_socket_have_the_same_silence_and_say_so(simulated):
    pcm, events = post(simulated).content, post(simulated, stream_format="sse")
    parts = [json.loads(line.removeprefix("data:")) for line in events.text.split("\n") if line]
    assert pcm == bytes(len(pcm)) == b"".join(base64.b64decode(p.get("audio", "")) for p in parts)
    assert (events.headers[HEADER], parts[-1]["type"]) == (SAID, "speech.audio.done")
    header, start, audio = utterance(simulated)
    assert (header, start["simulated"], audio) == (SAID, LABEL, pcm)


def test_the_first_audio_waits_for_the_predicted_time():
    with workbench.Engine(TOY, device=machine_of_toy(slower=10)) as engine:
        web, start_s = TestClient(workbench.create_app(engine)), time.monotonic()
        assert web.post("/v1/audio/speech", json=ASK).status_code == 200
        assert time.monotonic() - start_s > 10 * (0.004 + 0.01 + 0.005)  # a step of each phase


def test_the_other_routes_say_so_and_name_no_folder(simulated):
    post(simulated)
    health, models = (httpx.get(f"http://{simulated}/{path}") for path in ("health", "v1/models"))
    assert (health.json()["device"], health.json()["simulated"]) == ("sim:machine.yaml", LABEL)
    assert {model["simulated"] for model in models.json()["data"]} == {LABEL}
    assert series_labels(simulated) - {("process", None)} == {("workbench", LABEL)}
    unmeasured = post(simulated, model="piper")
    assert unmeasured.status_code == 400
    assert "has mute, own-model, and not piper" in unmeasured.text
    assert "private-folder" not in health.text + models.text + unmeasured.text


def test_a_real_server_has_none_of_the_marks(make_toy):
    with under_uvicorn(workbench.create_app(make_toy())) as address:
        reply = post(address)
        assert (any(reply.content), HEADER in reply.headers) == (True, False)
        header, start, _ = utterance(address)
        assert (header, "simulated" in start) == (None, False)
        for path in ("health", "v1/models", "v1/audio/models", "v1/models/tts-1", "metrics"):
            assert "simulated" not in httpx.get(f"http://{address}/{path}").text


def test_the_lab_marks_a_run_against_it(simulated):
    result = workbench.bench(workbench.Endpoint(f"http://{simulated}"), workbench.Load(requests=1))
    assert (result.figures["failed"], result.runs[0].simulated.label) == (0, LABEL)
    assert result.verdict.startswith(f"Simulated ({LABEL})")
