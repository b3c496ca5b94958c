"""`GET /v1/audio/speech/ID/explanation`."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import quote

import httpx
import pytest
from fastapi.testclient import TestClient

import workbench
from tests import toy
from tests.helpers import wait_until
from tests.server.clients import ASK, post, under_uvicorn
from tests.server.test_labels import SPEECH, STREAM, utter
from workbench.engine.history import recorder
from workbench.lab.history.query import History
from workbench.server import request_log
from workbench.server.limits import PUBLIC


def path_of(request_id):
    return f"{SPEECH}/{quote(request_id, safe='')}/explanation"


def speak(web, request_id):
    assert web.post(SPEECH, json=ASK | {"request_id": request_id}).is_success


def test_it_names_a_planted_cause_but_not_whose_request_that_was(make_toy, monkeypatch):
    engine, condition, began = make_toy(), toy.ToyRunner.condition, threading.Event()

    def slow_once(runner, batch):
        if not began.is_set():
            began.set()
            wait_until(lambda: engine.snapshot().active == 2)
            until_s = time.monotonic() + 0.3
            while time.monotonic() < until_s:
                time.sleep(0.01)
        condition(runner, batch)

    monkeypatch.setattr(toy.ToyRunner, "condition", slow_once)
    web = TestClient(workbench.create_app(engine))
    other = engine.speak("Hello.", tags={"customer": "private"})
    began.wait(30)
    speak(web, name := "call/7 é?")
    other.result()
    told, [summary] = web.get(path_of(name)).json(), History.of(engine).find(name)
    assert (told["id"], told["main_cause"], told["basis"]) == (name, "other_requests", "measured")
    assert told["waits"][0]["start_s"] == 0
    waited_s = sum(cause["seconds"] for cause in told["causes"])
    assert waited_s == pytest.approx(summary.wait_s, rel=0.05)
    assert "private" not in str(told)
    assert "private" in History.of(engine).explain(summary).summary


def test_another_callers_request_is_as_unknown_as_none(make_toy):
    app = workbench.create_app(make_toy(), trusted_network=True)
    own = TestClient(app, headers={"authorization": "one"})
    strangers = [
        TestClient(app),
        TestClient(app, headers={"authorization": "two"}),
        TestClient(app, headers={"authorization": "one"}, client=("127.0.0.2", 1)),
    ]
    unknown = own.get(path_of("call"))
    assert (unknown.status_code, unknown.json()["error"]["code"]) == (404, "request_not_found")
    speak(own, "call")
    mine = own.get(path_of("call")).json()
    for stranger in strangers:
        reply = stranger.get(path_of("call"))
        assert (reply.status_code, reply.content) == (404, unknown.content)
        speak(stranger, "call")
        assert stranger.get(path_of("call")).json()["waits"] != mine["waits"]
    assert own.get(path_of("call")).json()["waits"][0]["seconds"] == mine["waits"][0]["seconds"]


def test_an_utterance_of_a_browsers_socket_is_explained_with_the_same_key(make_toy):
    web = TestClient(workbench.create_app(make_toy(), api_key="k"))
    with web.websocket_connect(f"{STREAM}?api_key=k") as socket:
        socket.send_json({"type": "session.config"})
        path = path_of(utter(socket)[0]["request_id"])
    assert web.get(path).status_code == 401
    assert "first audio" in web.get(path, headers={"authorization": "Bearer k"}).json()["summary"]


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_it_reaches_as_far_back_as_its_ids_and_the_history(make_toy, monkeypatch, is_on_disk):
    monkeypatch.setattr(request_log, "IDS_KEPT", 2)
    monkeypatch.setattr(recorder, "KEPT_REQUESTS", 1)
    web = TestClient(workbench.create_app(make_toy(), history=is_on_disk))
    for name in "abc":
        speak(web, name)
    assert [web.get(path_of(name)).is_success for name in "abc"] == [False, is_on_disk, True]


@pytest.mark.parametrize(
    ("limit", "holder"),
    [("period_explaining_s", "A visitor"), ("total_explaining_s", "This server")],
)
def test_public_callers_have_a_share_of_time_for_it(make_toy, monkeypatch, limit, holder):
    monkeypatch.setattr("workbench.server.service.PUBLIC", replace(PUBLIC, **{limit: 0.09}))
    app = workbench.create_app(make_toy(), public=True)
    one, two = (TestClient(app, client=(f"127.0.0.{n}", 1)) for n in (1, 2))
    for web in (one, two):
        speak(web, "call")
    assert one.get(path_of("call")).is_success
    refused = one.get(path_of("call"))
    assert (refused.status_code, "retry-after" in refused.headers) == (429, True)
    assert refused.json()["error"]["message"].startswith(holder)
    assert two.get(path_of("call")).is_success == (holder == "A visitor")
    speak(one, "more")


def test_speech_goes_on_while_it_works_and_a_visitor_has_one_at_a_time(make_toy, monkeypatch):
    began, gate, explain = threading.Event(), threading.Event(), History.explain

    def held(*arguments, **options):
        began.set()
        assert gate.wait(30)
        return explain(*arguments, **options)

    monkeypatch.setattr(History, "explain", held)
    app = workbench.create_app(make_toy(), public=True)
    with under_uvicorn(app) as address, ThreadPoolExecutor() as pool:
        url = f"http://{address}{path_of(post(address).headers['x-request-id'])}"
        first = pool.submit(httpx.get, url, timeout=30)
        assert began.wait(30)
        assert post(address).is_success
        assert httpx.get(url).status_code == 429
        gate.set()
        assert first.result().is_success
