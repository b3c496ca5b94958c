"""Questions about requests, at the page's socket: who may ask what, and the limits."""

import dataclasses
import json
import random
import threading
import time
from itertools import count

import psutil
import pytest

import workbench
from tests.helpers import wait_until
from tests.server.clients import SPEAK, STRANGER, read_until, send, visit
from tests.simulation.machines import toy_machine
from tests.ui.test_simulation_socket import ONE, OTHER, simulate
from workbench.engine.history.writer import recording_to_disk
from workbench.server import limits, service

SAY = SPEAK | {"model": "toy", "voice": "plain", "text": "Hello."}
_numbers = count()


def reply_to(visitor, kind, **fields):
    send(visitor, type=kind, number=(number := next(_numbers)), **fields)
    return read_until(visitor, "answer", lambda reply: reply["number"] == number)[-1]


def ask(visitor, kind, **fields):
    reply = reply_to(visitor, kind, **fields)
    assert "error" not in reply, reply
    return reply["answer"]


def speak(visitor):
    send(visitor, **SAY)
    return next(m["serial"] for m in read_until(visitor, "ended") if m["type"] == "started")


def arrivals(frame):
    return [event["serial"] for event in frame["events"] if event["kind"] == "arrival"]


def workers():
    children = psutil.Process().children()
    return [c for c in children if c.is_running() and "what_if_worker" in " ".join(c.cmdline())]


def test_a_visitor_asks_of_their_own_and_the_crowds_and_the_owner_of_all(serve, make_toy):
    address = serve(engine := make_toy(policy="fcfs"))
    with (
        visit(address) as owner,
        visit(address, additional_headers=STRANGER) as one,
        visit(address, additional_headers=STRANGER) as other,
    ):
        secret = engine.speak("A long text. " * 300, tags={"customer": "secret"}, realtime=False)
        behind = engine.speak("Behind.")
        behind.result()
        mine, theirs = speak(one), speak(other)
        send(one, type="crowd", size=1)
        crowds = max(
            arrivals(read_until(one, "frame", lambda f: max([0, *arrivals(f)]) > theirs)[-1])
        )
        send(one, type="crowd", size=0)

        assert "customer=secret" in json.dumps(ask(owner, "explain", serial=behind.serial))
        assert ask(owner, "explain", serial=crowds)["id"]
        assert ask(one, "explain", serial=crowds)["id"] == ""
        [row] = ask(one, "history own")["rows"]
        assert ask(one, "explain", serial=mine)["id"] == row["id"] != ""
        assert ask(one, "explain", row=row["row"])["id"] == row["id"]
        for kind in ("explain", "what if"):
            for serial in (secret.serial, theirs, 10**6):
                assert "someone else's" in reply_to(one, kind, serial=serial)["error"]
            assert "this page's list" in reply_to(other, kind, row=row["row"])["error"]
            assert "has ended" in reply_to(one, kind, serial=theirs, simulation=0)["error"]
        for kind, more in [
            ("overview", {}),
            ("find", {}),
            ("open", {}),
            ("save", {"suffix": ".csv"}),
        ]:
            assert "Only the owner" in reply_to(one, f"history {kind}", last_s=60, **more)["error"]
            assert ask(owner, f"history {kind}", last_s=60, **more)
        [found] = ask(owner, "history find", tag="customer")["rows"]
        assert (found["id"], found["basis"]) == (secret.id, "measured")
        engine.abort(secret.id)


@pytest.mark.slow
def test_a_visitor_who_waited_behind_a_tagged_request_is_not_told_the_tag(serve, make_toy):
    address = serve(engine := make_toy(policy="fcfs"))
    with visit(address) as owner, visit(address, additional_headers=STRANGER) as visitor:
        ahead = engine.speak("A long text. " * 2000, tags={"customer": "secret"}, realtime=False)
        (reader := threading.Thread(target=ahead.result)).start()  # unread, it would soon pause
        wait_until(lambda: ahead.metrics.audio_s)
        serial = speak(visitor)
        reader.join()
        told, full = (json.dumps(ask(each, "explain", serial=serial)) for each in (visitor, owner))
    assert "Behind others" in told
    assert ("secret" in told, "secret" in full) == (False, True)


def test_nothing_that_a_public_visitor_is_sent_has_anothers_id_or_tag(serve, make_toy):
    with visit(serve(engine := make_toy(policy="fcfs"), public=True)) as visitor:
        other = engine.speak("A long text. " * 300, tags={"customer": "secret"}, realtime=False)
        send(visitor, **SAY)
        sent = read_until(visitor, "ended")
        serial = next(each["serial"] for each in sent if each["type"] == "started")
        send(visitor, type="explain", number=0, serial=serial)
        sent += read_until(visitor, "answer")
        sent += read_until(visitor, "frame")
        [own] = ask(visitor, "history own")["rows"]
        assert "Only the owner" in reply_to(visitor, "history find", tag="customer")["error"]
        engine.abort(other.id)
    assert (own["id"] in str(sent), other.id in str(sent)) == (True, False)
    assert "secret" not in str(sent)


def test_any_question_gets_an_answer_or_a_named_refusal(serve, make_toy, caplog):
    rng, now = random.Random(0), time.time()
    times = [None, 0, 1e-9, now - 60, now + 60, 2**33]
    words = [None, "", "=", "'; --", "%", "\0", "é" * 1000]
    with visit(serve(make_toy())) as owner:
        serial, refused = speak(owner), 0
        for _ in range(40):
            window = {"since": rng.choice(times), "until": rng.choice(times)}
            kind, fields = rng.choice(
                [
                    ("explain", {"serial": rng.choice([None, 0, serial, 2**63 - 1])}),
                    ("history find", {"id": rng.choice(words), "tag": rng.choice(words), **window}),
                    ("history overview", window),
                    ("history open", window | {"row": rng.choice([None, None, "none"])}),
                ]
            )
            refused += "error" in (reply := reply_to(owner, kind, **fields))
            assert "could not answer" not in reply.get("error", ""), (kind, fields)
    assert 5 < refused < 35
    assert "Traceback" not in caplog.text


@pytest.mark.slow
def test_requests_of_an_earlier_simulated_server_are_marked(serve, make_toy, tmp_path):
    with (
        workbench.Engine("toy", device=toy_machine()) as earlier,
        recording_to_disk(earlier.recorder, tmp_path),
    ):
        earlier.speak("Hi.").result()
    with visit(serve(make_toy(), history_dir=tmp_path)) as owner:
        speak(owner)
        rows = ask(owner, "history find")["rows"]
    assert [row["basis"] for row in rows] == ["measured", "calibrated"]


@pytest.mark.slow
def test_every_lane_of_a_visitors_own_simulation_is_explained_as_simulated(address):
    with visit(address, additional_headers=STRANGER) as visitor:
        simulate(visitor, listeners=100)
        serial = arrivals(read_until(visitor, "frame", arrivals)[-1])[0]
        answer = ask(visitor, "explain", serial=serial, simulation=1)
        assert (answer["basis"], answer["summary"][:13]) == ("estimated", "In simulation")
        assert "someone else's" in reply_to(visitor, "explain", serial=serial)["error"]


@pytest.mark.slow
def test_one_what_if_runs_at_a_time_and_stops_on_cancel_leaving_or_its_limit(
    serve, make_toy, monkeypatch
):
    small = dataclasses.replace(limits.PUBLIC, sizing_s=1.5, period_sizing_s=31)
    monkeypatch.setattr(service, "PUBLIC", small)
    address = serve(make_toy(), public=True, trusted_proxies="127.0.0.1")
    with visit(address, additional_headers=OTHER) as other:
        theirs = speak(other)
        with visit(address, additional_headers=ONE) as one:
            mine = speak(one)
            send(one, type="what if", number=1, serial=mine)
            [worker] = wait_until(workers)
            send(one, type="question cancel", number=1)
            send(one, type="what if", number=2, serial=mine)
            wait_until(lambda: not worker.is_running())
            [worker] = wait_until(workers)
            assert "at once" in reply_to(other, "what if", serial=theirs)["error"]
        wait_until(lambda: not worker.is_running())
        assert "stopped after 2 s" in reply_to(other, "what if", serial=theirs)["error"]
        assert not workers()
        assert "31 seconds of explanations" in reply_to(other, "what if", serial=theirs)["error"]
        assert ask(other, "explain", serial=theirs)["summary"]
