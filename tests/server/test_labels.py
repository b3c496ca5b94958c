"""Priorities and tags over HTTP and the socket."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

import workbench
from tests import toy
from tests.helpers import wait_until
from tests.server.clients import ASK, post, under_uvicorn
from workbench.lab.history.query import History
from workbench.plugins import deadline

SPEECH, STREAM = "/v1/audio/speech", "/v1/audio/speech/stream"
LABELS = {"priority": 3, "tags": {"plan": "payé"}}


def utter(socket, text="Hello there."):
    """The messages of one utterance, without its audio."""
    socket.send_json({"type": "input.text", "text": text})
    socket.send_json({"type": "input.done"})
    seen = []
    while not seen or seen[-1]["type"] != "session.done":
        if message := socket.receive().get("text"):
            seen.append(json.loads(message))
    return seen


def test_they_reach_the_policy_from_the_route_and_the_socket(make_toy):
    seen = {}

    def curious(state):
        seen.update({r.serial: {"priority": r.priority, "tags": r.tags} for r in state.ready})
        return deadline(state)

    web = TestClient(workbench.create_app(make_toy(policy=curious)))
    seen.clear()
    for labels in (LABELS, {"priority": None, "tags": None}):
        assert web.post(SPEECH, json=ASK | labels).is_success
    with web.websocket_connect(STREAM) as socket:
        for labels in (LABELS, {}):
            socket.send_json({"type": "session.config", **labels})
            utter(socket)
    assert [*seen.values()] == [LABELS, {"priority": 0, "tags": {}}] * 2


def test_bad_ones_are_refused_by_name_and_the_schema_has_the_limits(make_toy):
    web = TestClient(workbench.create_app(make_toy()))
    too_many = dict.fromkeys("abcdefghi", "")
    bad = {
        "priority": [1001, -1001, 1.5, "1", True, 10**30],
        "tags": [["a"], "a=b", {"a": 1}, {"": "a"}, {"a": "b\nc"}, {"a": "b" * 101}, too_many],
    }
    for field, values in bad.items():
        for value in values:
            reply = web.post(SPEECH, json=ASK | {field: value})
            assert (reply.status_code, reply.json()["error"]["param"]) == (400, field), value
            with web.websocket_connect(STREAM) as socket:
                socket.send_json({"type": "session.config", field: value})
                assert f"Bad {field}" in socket.receive_json()["message"]
    assert web.post(SPEECH, json=ASK | {"priority": 1000, "tags": {"a": "b" * 100}}).is_success
    fields = web.get("/openapi.json").json()["components"]["schemas"]["SpeechRequest"]["properties"]
    assert (fields["priority"]["maximum"], fields["tags"]["maxProperties"]) == (1000, 8)


@pytest.mark.parametrize("key", [None, "k"])
def test_a_public_visitor_may_lower_a_priority_but_not_raise_it(make_toy, key):
    app = workbench.create_app(make_toy(), public=True, api_key=key)
    web = TestClient(app, headers={"authorization": "Bearer k"})
    replies = [web.post(SPEECH, json=ASK | {"priority": priority}) for priority in (-1, 0, 1)]
    assert [reply.status_code for reply in replies] == [200, 200, 403]
    assert "cannot raise a priority" in replies[-1].json()["error"]["message"]
    with web.websocket_connect(STREAM) as socket:
        socket.send_json({"type": "session.config", "priority": -1})
        socket.send_json({"type": "session.config", "priority": 1})
        assert socket.receive_json()["code"] == "priority_not_allowed"
        assert utter(socket)[0]["type"] == "audio.start"


def test_a_request_that_waits_turns_away_no_higher_priority(make_toy, monkeypatch):
    monkeypatch.setattr("workbench.server.speech_response.OVERLOADED_S", 0.02)
    engine, gate, condition = make_toy(), threading.Event(), toy.ToyRunner.condition
    monkeypatch.setattr(toy.ToyRunner, "condition", lambda *a: gate.wait(30) and condition(*a))
    with under_uvicorn(workbench.create_app(engine)) as address, ThreadPoolExecutor() as pool:
        first = pool.submit(post, address)
        wait_until(lambda: engine.snapshot().active == 1)
        time.sleep(0.1)
        refused = [post(address, priority=p, request_id=f"at {p}") for p in (-1, 0)]
        higher = pool.submit(post, address, priority=1)
        wait_until(lambda: engine.snapshot().active == 2 or higher.done())
        gate.set()
        assert [reply.status_code for reply in refused] == [429, 429]
        assert first.result().is_success
        assert higher.result().is_success
    [turned_away] = History.of(engine).find("at -1")
    assert (turned_away.priority, turned_away.chars) == (-1, len(ASK["input"]))
    assert "waiting over" in turned_away.error
