"""`workbench.create_app`: alone, mounted under a prefix, and behind `workbench --no-page`."""

import gc
import json
import subprocess
import sys
import weakref

import httpx
import openai
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import workbench
from benchmarks.harness import free_port
from tests import toy
from tests.helpers import TEXT, wait_until
from tests.server.clients import ASK, endings, post, streaming, under_uvicorn
from workbench.voicebank import store

BEARER = {"authorization": "Bearer k"}
UTTERANCE = [
    {"type": "session.config", "response_format": "pcm"},
    {"type": "input.text", "text": "Hello there."},
    {"type": "input.done"},
    {"type": "session.close"},
]


def mounted(engine, **options):
    """A user's app, with a route and a middleware of its own."""
    app = FastAPI()
    app.get("/own")(lambda: "own")
    app.middleware("http")(lambda request, call_next: call_next(request))
    app.mount("/tts", workbench.create_app(engine, **options))
    return app


@pytest.mark.parametrize("prefix", ["", "/tts"])
def test_the_openai_client_the_socket_and_the_metrics_work_under_uvicorn(piper, prefix):
    app = mounted(piper, api_key="k") if prefix else workbench.create_app(piper, api_key="k")
    with under_uvicorn(app) as address:
        url = f"http://{address}{prefix}"
        with openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as client:
            assert len(client.audio.speech.create(**ASK).read()) > 24_000
            assert client.models.retrieve("tts-1").root == "piper"
            with pytest.raises(openai.BadRequestError) as refused:
                client.audio.speech.create(**ASK, speed=9)
            assert refused.value.param == "speed"
            with pytest.raises(openai.AuthenticationError):
                client.with_options(api_key="wrong").models.list()
        stream = f"ws://{address}{prefix}/v1/audio/speech/stream"
        with pytest.raises(InvalidStatus, match="403"):
            connect(stream)
        with connect(stream, additional_headers=BEARER) as socket:
            for message in UTTERANCE:
                socket.send(json.dumps(message))
            assert sum(len(each) for each in socket if isinstance(each, bytes)) > 24_000
        totals = httpx.get(f"{url}/metrics", headers=BEARER).text
        assert 'workbench_requests_total{model="piper",reason="finished"} 2.0' in totals
        assert httpx.get(f"{url}/health").json() == {"status": "ok"}


def test_mounted_it_guards_its_own_routes_and_no_others(piper):
    web = TestClient(mounted(piper, api_key="k"))
    for path in ("", "docs", "openapi.json", "metrics", "v1/models", "v1/audio/voices"):
        assert web.get(f"/tts/{path}").status_code == 401, path
        assert web.get(f"/tts/{path}", headers=BEARER).status_code == 200, path
    assert web.get("/own").json() == "own"
    assert web.get("/missing").json() == {"detail": "Not Found"}
    assert "Check the address" in web.get("/tts/missing", headers=BEARER).json()["error"]["message"]
    assert web.post("/tts/docs", data={"key": "k"}).url.path == "/tts/docs"
    assert web.get("/tts/v1/models").status_code == 200
    assert web.get("/tts/v1/models", headers={"origin": "http://other.example"}).status_code == 403


def test_mounted_a_disconnect_aborts_and_a_failure_cuts_the_stream(make_toy, monkeypatch):
    condition = toy.ToyRunner.condition

    def failing(runner, batch):
        if any("Boom" in segment.text for _, segment in batch):
            raise ValueError("it broke")
        condition(runner, batch)

    monkeypatch.setattr(toy.ToyRunner, "condition", failing)
    (app := FastAPI()).mount("/tts", workbench.create_app(engine := make_toy()))
    with under_uvicorn(app) as address:
        with streaming(f"{address}/tts", input=f"{TEXT} " * 1000) as reply:
            assert next(reply.iter_bytes())
        assert wait_until(lambda: endings(engine, 0)) == ["aborted"]
        with pytest.raises(httpx.RemoteProtocolError):
            post(f"{address}/tts", input=f"{TEXT} Boom.")


def test_it_needs_no_lifespan_and_survives_several(piper):
    web = TestClient(workbench.create_app(piper))
    assert web.post("/v1/audio/speech", json=ASK).is_success
    for _ in range(2):
        with web, web.websocket_connect("/v1/audio/speech/stream") as socket:
            for message in UTTERANCE:
                socket.send_json(message)
            assert socket.receive_json()["type"] == "audio.start"
            assert socket.receive_bytes()
    assert 'workbench_first_audio_seconds_count{model="piper"} 3.0' in web.get("/metrics").text
    assert web.post("/workbench/live").status_code == 404
    assert [web.head(path).status_code for path in ("/health", "/v1/models")] == [200, 200]


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "text/plain"])
def test_a_body_is_json_whatever_its_content_type(piper, content_type):
    headers = {"content-type": content_type} if content_type else {}
    body = b"\xef\xbb\xbf" + json.dumps(ASK).encode()
    web = TestClient(workbench.create_app(piper))
    assert web.post("/v1/audio/speech", content=body, headers=headers).is_success
    assert web.post("/v1/audio/speech", content=iter([b" " * 2**20] * 3)).status_code == 413


@pytest.mark.parametrize(
    ("options", "status"),
    [({}, 403), ({"public": True}, 200), ({"trusted_network": True}, 200), ({"api_key": "k"}, 200)],
)
def test_by_default_it_refuses_the_network(piper, options, status):
    # A test client opens no socket. It only says that the request came to this address.
    web = TestClient(workbench.create_app(piper, **options), "http://192.0.2.1", headers=BEARER)
    reply = web.get("/v1/models")
    assert (reply.status_code, "trusted_network=True" in reply.text) == (status, status == 403)
    assert web.get("/health").status_code == 200


def test_public_mode_has_limits_and_hides_saved_voices_from_its_own_routes_only(piper):
    piper.bank.bake("private", "en_US-ljspeech-medium")
    (app := FastAPI()).mount("/tts", workbench.create_app(piper, public=True))
    after = []

    async def outer(scope, receive, send):
        await app(scope, receive, send)
        after.append(store.visitor_folder.get())

    web = TestClient(outer)
    assert '"private"' not in web.get("/tts/v1/audio/voices").text
    assert "2,000" in web.post("/tts/v1/audio/speech", json=ASK | {"input": "a" * 2001}).text
    assert after == [None, None]
    assert '"private"' in TestClient(workbench.create_app(piper)).get("/v1/audio/voices").text


def test_the_schema_describes_requests_responses_and_errors(piper):
    schema = TestClient(mounted(piper, api_key="k")).get("/tts/openapi.json", headers=BEARER).json()
    assert schema["servers"][0] == {"url": "/tts"}
    assert {(method, path) for path, item in schema["paths"].items() for method in item} == {
        ("post", "/v1/audio/speech"),
        ("delete", "/v1/audio/speech/{request_id}"),
        ("get", "/v1/audio/speech/{request_id}/explanation"),
        *(
            ("get", f"/v1/{p}")
            for p in ("models", "models/{model}", "audio/models", "audio/voices")
        ),
        ("get", "/health"),
        ("get", "/metrics"),
    }
    speech, models = schema["paths"]["/v1/audio/speech"]["post"], schema["components"]["schemas"]
    assert speech["responses"].keys() == {"200", "4XX", "5XX"}
    assert {"audio/mpeg", "text/event-stream"} < speech["responses"]["200"]["content"].keys()
    assert speech["security"] == [{"HTTPBearer": []}]
    assert set(models["SpeechRequest"]["required"]) == {"input"}
    assert models["SpeechRequest"]["properties"]["speed"]["maximum"] == 4
    assert models["SpeechRequest"]["properties"]["refine"]["type"] == "boolean"
    assert models["ErrorDetail"]["properties"].keys() == {"message", "type", "param", "code"}


def test_a_dropped_app_lets_go_of_its_engine():
    engine = workbench.Engine("piper", device="cpu")
    workbench.create_app(engine, public=True)
    reference, engine = weakref.ref(engine), None
    wait_until(lambda: gc.collect() >= 0 and reference() is None)


def test_it_needs_an_engine_that_runs_by_itself(make_toy):
    for engine in (None, make_toy(threaded=False)):
        with pytest.raises(workbench.WorkbenchError, match="threaded=True"):
            workbench.create_app(engine)


@pytest.mark.slow
def test_the_command_serves_it_alone_without_importing_gradio():
    code = "import sys; sys.modules['gradio'] = None; from workbench.cli import main; main()"
    url = f"http://127.0.0.1:{(port := free_port())}/"
    command = [sys.executable, "-c", code, "--no-page", "--port", str(port), "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert f"is at {url} " in server.stdout.readline()
            with openai.OpenAI(base_url=f"{url}v1", api_key="any") as client:
                assert client.audio.speech.create(**ASK).read()
            assert httpx.get(url, follow_redirects=True).url == f"{url}docs"
            assert httpx.get(f"{url}openapi.json").is_success
        finally:
            server.terminate()
        assert server.wait(30) == 0
    refused = subprocess.run([*command, "--share"], capture_output=True, text=True)
    assert (refused.returncode, "leave out --no-page" in refused.stderr) == (2, True)
