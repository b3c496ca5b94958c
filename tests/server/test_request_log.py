"""Each request's line in the log, and the id that it is recorded under."""

import json
import logging
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import unquote

import httpx
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from tests import toy
from tests.helpers import TEXT, wait_until
from tests.server.clients import ASK, SPEAK, post, read_until, send, streaming, under_uvicorn, visit
from tests.server.test_labels import LABELS, SPEECH, STREAM, utter
from workbench.cancellation import check_cancelled
from workbench.engine.core import EngineCore
from workbench.lab.history.query import History
from workbench.server import log_queue
from workbench.server.limits import PUBLIC


def parse(line):
    """A line's fields. It fails for a line that has anything else."""
    fields = {}
    while line:
        name, line = line.split("=", 1)
        assert name not in fields
        if line[0] in '"{':
            fields[name], end = json.JSONDecoder().raw_decode(line)
        else:
            end = len(fields.setdefault(name, line.partition(" ")[0]))
        line = line[end + 1 :]
    return fields


@pytest.fixture
def lines(caplog):
    """Waits for so many lines, and gives their fields."""
    caplog.set_level(logging.INFO, "workbench.requests")

    def logged():
        return [r.getMessage() for r in caplog.records if r.name == "workbench.requests"]

    def lines_(count):
        wait_until(lambda: len(logged()) >= count)
        assert all(line.isascii() and line.isprintable() for line in logged())
        return [parse(line) for line in logged()]

    return lines_


def test_a_request_has_one_line_and_one_record_under_the_id_that_its_caller_sees(
    make_toy, lines, caplog
):
    app = workbench.create_app(engine := make_toy(), api_key="a-secret")
    web = TestClient(app, headers={"authorization": "Bearer a-secret"})
    replies = [web.post(SPEECH, json=ASK | LABELS | own) for own in ({}, {"request_id": "a/b é"})]
    ids = [unquote(reply.headers["x-request-id"]) for reply in replies]
    with web.websocket_connect(STREAM) as socket:
        socket.send_json({"type": "session.config", **LABELS})
        ids += [utter(socket)[0]["request_id"] for _ in range(2)]
    assert len(set(ids)) == 4
    assert [line["id"] for line in lines(4)] == ids
    for line in lines(4):
        [recorded] = History.of(engine).find(line["id"])
        assert (line["model"], line["outcome"], line["chars"]) == ("toy", "finished", "12")
        assert (int(line["priority"]), line["tags"]) == (3, LABELS["tags"]) == (3, recorded.tags)
        assert int(line["first_audio_ms"]) == round(1000 * recorded.first_audio_s)
        assert int(line["gaps_ms"]) == round(1000 * recorded.underrun_s)
        assert float(line["audio_s"]) == pytest.approx(len(replies[0].content) / 48_000, abs=0.01)
    assert not re.search("Hello|a-secret", caplog.text)


def test_two_callers_may_use_one_id_at_once(make_toy):
    engine, book = make_toy(), f"{TEXT} " * 1000
    with (
        under_uvicorn(workbench.create_app(engine)) as address,
        streaming(address, {"authorization": "one"}, input=book, request_id="same") as one,
        streaming(address, {"authorization": "two"}, input=book, request_id="same") as two,
    ):
        assert (one.status_code, two.status_code) == (200, 200)
        assert len(History.of(engine).find("same")) == 2


def test_no_id_or_tag_can_forge_a_field_or_a_line(make_toy, lines, caplog):
    web = TestClient(workbench.create_app(make_toy()))
    parts = st.sampled_from(['"', "\\", " outcome=failed ", "%s", "{", "}", "é", "a", "="])
    breaks = st.sampled_from(["\x7f", "\x85", "\x9b2J", "\u2028", "\u202e"])

    def texts(pieces):
        return st.lists(pieces, min_size=1, max_size=5).map("".join)

    @settings(max_examples=20)
    @given(texts(parts | breaks), st.dictionaries(texts(parts), texts(parts), max_size=2))
    def check(request_id, tags):
        caplog.clear()
        assert web.post(SPEECH, json=ASK | {"request_id": request_id, "tags": tags}).is_success
        [line] = lines(1)
        assert (line["id"], line.get("tags", {}), line["outcome"]) == (request_id, tags, "finished")

    check()


def test_each_way_to_end_has_its_outcome_and_none_shows_the_text(
    make_toy, lines, caplog, monkeypatch
):
    engine, condition = make_toy(), toy.ToyRunner.condition

    def failing(runner, batch):
        if any("Boom" in segment.text for _, segment in batch):
            raise workbench.WorkbenchError("Cannot say Boom.")
        condition(runner, batch)

    monkeypatch.setattr(toy.ToyRunner, "condition", failing)
    with under_uvicorn(workbench.create_app(engine)) as address:
        with streaming(address, input=f"{TEXT} " * 1000):
            pass
        lines(1)
        failed = post(address, input="Boom.")
        post(address, voice="nobody")
        engine.close()
        post(address, request_id="too late")
    assert [line["outcome"] for line in lines(4)] == ["hung up", "failed", "invalid", "failed"]
    assert lines(4)[1]["id"] == failed.headers["x-request-id"]
    assert "Boom" not in str(lines(4))
    assert History.of(engine).find("too late")[0].outcome == "failed"


def test_a_visitor_over_a_limit_is_recorded_as_refused(make_toy, lines, monkeypatch):
    monkeypatch.setattr("workbench.server.service.PUBLIC", replace(PUBLIC, period_chars=20))
    web = TestClient(workbench.create_app(engine := make_toy(), public=True))
    replies = [web.post(SPEECH, json=ASK) for _ in range(2)]
    ids = [reply.headers["x-request-id"] for reply in replies]
    with web.websocket_connect(STREAM) as socket:
        socket.send_json({"type": "session.config"})
        ids.append(utter(socket)[0]["request_id"])
    assert [(line["id"], line["outcome"], line["chars"]) for line in lines(3)] == [
        (ids[0], "finished", "12"),
        (ids[1], "refused", "12"),
        (ids[2], "refused", "12"),
    ]
    errors = [each.error for name in ids for each in History.of(engine).find(name)]
    assert ["20 characters" in error for error in errors] == [False, True, True]


def test_one_that_the_engine_refuses_is_recorded_once(make_toy, lines):
    web = TestClient(workbench.create_app(engine := make_toy(max_requests=1)))
    filling = engine.speak(f"{TEXT} " * 1000)
    assert web.post(SPEECH, json=ASK | LABELS | {"request_id": "call"}).status_code == 429
    [refused] = [each for each in History.of(engine).find() if each.serial != filling.serial]
    assert (refused.id, refused.tags) == ("call", LABELS["tags"])
    assert lines(1)[0]["outcome"] == "refused"
    assert "queue is full" in web.get(f"{SPEECH}/call/explanation").json()["summary"]


def test_a_mistake_has_a_line_but_no_record(make_toy, lines):
    web = TestClient(workbench.create_app(engine := make_toy(), public=True))
    mistakes = [{"model": "none"}, {"priority": 1}, {"tags": {"a": "b" * 9999}}, {"input": 7}]
    replies = [web.post(SPEECH, json=ASK | mistake) for mistake in mistakes]
    replies.append(web.post(SPEECH, content="{"))
    ids = [reply.headers["x-request-id"] for reply in replies]
    assert web.get(SPEECH).status_code == 405
    with web.websocket_connect(STREAM) as socket:
        socket.send_json({"type": "session.config", "max_new_tokens": 5})
        ids.append(utter(socket)[0]["request_id"])
    assert [(line["id"], line["outcome"]) for line in lines(6)] == [(i, "invalid") for i in ids]
    assert len(str(lines(6))) < 2000
    assert not History.of(engine).find()


def test_a_caller_who_gives_up_on_a_load_is_recorded(make_toy, lines, monkeypatch):
    def loading(*_, **__):
        began.set()
        wait_until(check_cancelled)

    engine, began = make_toy(), threading.Event()
    monkeypatch.setattr(EngineCore, "speak", loading)
    monkeypatch.setattr("workbench.server.request_log.TARGET_S", 0.1)
    with under_uvicorn(workbench.create_app(engine)) as address, ThreadPoolExecutor() as pool:
        pool.submit(post, address, request_id="call")
        assert began.wait(30)
        time.sleep(0.2)
        assert httpx.delete(f"http://{address}{SPEECH}/call").is_success
        [line] = lines(1)
    [recorded] = History.of(engine).find(line["id"])
    assert (line["outcome"], "being loaded" in recorded.error) == ("hung up", True)
    assert recorded.wait_s >= 0.2


def test_the_pages_speech_has_a_line_and_its_crowd_has_none(address, piper, lines):
    with visit(address) as visitor:
        send(visitor, type="crowd", size=2)
        wait_until(lambda: piper.snapshot().active)
        send(visitor, type="crowd", size=0)
        wait_until(lambda: not piper.snapshot().active)
        send(visitor, **SPEAK, text="Hello.")
        serial = read_until(visitor, "started")[-1]["serial"]
        read_until(visitor, "ended")
    [line] = lines(1)
    assert (line["id"], line["chars"]) == (piper.recorder.summary(serial).id, "6")


def test_nothing_is_logged_unless_logging_is_turned_on(make_toy, caplog):
    before = set(threading.enumerate())
    assert TestClient(workbench.create_app(make_toy())).post(SPEECH, json=ASK).is_success
    assert "workbench-log" not in {thread.name for thread in set(threading.enumerate()) - before}
    assert not caplog.records


def test_a_log_that_is_stuck_stops_no_speech_and_says_what_it_lost(make_toy, caplog, monkeypatch):
    monkeypatch.setattr(log_queue, "MAX_WAITING", 2)
    caplog.set_level(logging.INFO, "workbench.requests")
    gate, written, stuck = threading.Event(), [], logging.Handler()
    stuck.emit = lambda record: (written.append(record.getMessage()), gate.wait(30))
    monkeypatch.setattr(logging.getLogger("workbench.requests"), "handlers", [stuck])
    web = TestClient(workbench.create_app(make_toy()))
    for _ in range(6):
        assert web.post(SPEECH, json=ASK).is_success
        wait_until(lambda: written)
    assert len(written) == 1
    gate.set()
    wait_until(lambda: len(written) == 4)
    assert written[-1].startswith("3 lines of the log were lost")
