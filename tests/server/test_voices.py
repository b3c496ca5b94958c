"""Saving and restoring on the page's socket: who may, and what a slow bake holds up."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests import toy
from tests.helpers import TEXT, wait_until
from tests.server.clients import OWNER, STRANGER, read_until, send, visit
from workbench.ui.backend import visitor_voices, voices_tab
from workbench.voicebank import store

SPEAK = {"type": "speak", "utterance": 1, "model": "toy", "voice": "plain"}


@pytest.fixture
def engine(make_toy, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(toy.Toy, "bake_version", 1)
    return make_toy()


@pytest.fixture
def blocked(engine, monkeypatch):
    """Bakes wait for `release`. `threads` has one for each that began."""
    state = SimpleNamespace(threads=[], release=threading.Event())

    def bake(data, placement):
        state.threads.append(threading.current_thread())
        assert state.release.wait(60)
        return data

    monkeypatch.setattr(engine.bank.baker().model, "bake", bake)
    yield state
    state.release.set()


@contextmanager
def page(address, who):
    with visit(address, additional_headers=OWNER if who == "owner" else STRANGER) as line:
        send(line, type="identify", token=who.ljust(32))
        yield line


def ask(line, kind, **fields):
    send(line, type=kind, model="toy", **fields)
    while True:
        raw = line.recv(timeout=30)
        if isinstance(raw, str) and (reply := json.loads(raw))["type"] in ("voices", "not saved"):
            return reply


def save(line, name, label=""):
    return ask(line, "save", name=name, source="plain", description=label, overwrite=True)


def labels(reply):
    return {v["name"]: v["description"] for v in reply["voices"] if v["kind"] == "saved"}


def calls():
    return [thread for thread in threading.enumerate() if thread.name == "workbench-call"]


def test_only_the_owner_or_whoever_saved_a_voice_replaces_it(engine, serve):
    address = serve(engine)
    engine.bank.bake("house", "plain", description="the owner's")
    with page(address, "ann") as ann:
        assert save(ann, "hers", "first")["saved"] == "hers"
    with page(address, "ann") as ann, page(address, "bob") as bob, page(address, "owner") as owner:
        assert save(ann, "hers", "second")["restorable"] == ["hers"]
        for name in ("hers", "house", "plain", "nova"):
            refusal = save(bob, name)
            assert "you cannot replace it" in refusal["message"]
            assert not refusal["exists"]
        assert "Someone else saved" in ask(bob, "restore", name="hers")["message"]
        listed = ask(bob, "voices")
        assert labels(listed) == {"hers": "second", "house": "the owner's"}
        assert listed["restorable"] == []

        assert labels(ask(ann, "restore", name="hers"))["hers"] == "first"
        assert save(owner, "hers", "taken")["saved"] == "hers"
        for refusal in (save(ann, "hers"), ask(ann, "restore", name="hers")):
            assert "Someone else saved" in refusal["message"]
        assert labels(ask(owner, "restore", name="hers"))["hers"] == "first"
        assert save(ann, "hers", "third")["saved"] == "hers"


def test_a_public_visitor_changes_only_their_own_copy_of_a_lent_voice(engine, make_toy, serve):
    engine.bank.bake("house", "plain", description="the owner's")
    before = store.find("house").read_bytes()
    with page(serve(make_toy(voice="house"), public=True), "ann") as ann:
        assert labels(save(ann, "house", "hers")) == {"house": "hers"}
        assert labels(ask(ann, "restore", name="house")) == {"house": "the owner's"}
    assert (store.find("house").read_bytes(), store.earlier_files()) == (before, [])


def test_a_refused_save_pushes_out_no_other_visitors_voices(engine, serve, monkeypatch):
    monkeypatch.setattr(visitor_voices, "_FOLDERS_KEPT", 1)
    address = serve(engine, public=True)
    with page(address, "ann") as ann, page(address, "bob") as bob:
        save(ann, "hers")
        assert "Unknown voice" in ask(bob, "save", name="his", source="nobody")["message"]
        assert labels(ask(ann, "voices")) == {"hers": ""}
        save(bob, "his")
        assert labels(ask(ann, "voices")) == {}


@pytest.mark.parametrize("slow", ["save", "voices"])
def test_stop_works_during_a_slow_save_or_list(engine, serve, blocked, monkeypatch, slow):
    with page(serve(engine), "owner") as line:
        send(line, **SPEAK)
        send(line, type="text", text=TEXT)
        read_until(line, "audio")
        if slow == "save":
            send(line, type="save", model="toy", name="new", source="plain(2)")
        else:
            model = engine.bank.baker().model
            monkeypatch.setattr(model, "voices", lambda: model.bake([], None))
            send(line, type="voices", model="toy")
        wait_until(lambda: blocked.threads)
        assert engine.snapshot().active == 1
        send(line, type="stop")
        wait_until(lambda: engine.snapshot().active == 0)
        blocked.release.set()
        assert ("new" in labels(read_until(line, "voices")[-1])) == (slow == "save")


def test_a_page_that_closes_drops_its_bakes_and_saves_nothing(engine, serve, blocked, home):
    address = serve(engine)
    with page(address, "ann") as ann:
        send(ann, type="save", model="toy", name="running", source="plain(2)")
        wait_until(lambda: blocked.threads)
        with page(address, "bob") as bob:
            for _ in range(voices_tab.MAX_CHANGES + 1):
                send(bob, type="save", model="toy", name="waiting", source="plain(3)")
            assert "saves waiting" in read_until(bob, "not saved")[-1]["message"]
            assert labels(ask(bob, "voices")) == {}
            wait_until(lambda: len(calls()) == 2)
        wait_until(lambda: calls() == blocked.threads)
        send(ann, **SPEAK)
        read_until(ann, "started")
    wait_until(lambda: engine.snapshot().active == 0)  # so the server has seen it close
    blocked.release.set()
    wait_until(lambda: not calls())
    assert (len(blocked.threads), list(home.rglob("*.safetensors"))) == (1, [])


def test_a_baked_or_saved_voice_never_waits_for_another_bake(engine, blocked):
    baker = engine.bank.baker()
    with ThreadPoolExecutor(2) as pool:
        try:
            pool.submit(baker.load, "plain(2)")
            wait_until(lambda: blocked.threads)
            baker._loaded.clear()
            pool.submit(engine.bank.bake, "saved", "plain").result(30)
            for voice in ("plain", "saved"):
                assert pool.submit(engine.speak, "Hi.", voice=voice).result(30).result().duration_s
        finally:
            blocked.release.set()


def test_a_save_that_breaks_is_answered(engine, serve, monkeypatch):
    monkeypatch.setattr(engine.bank, "bake", None)
    with page(serve(engine), "owner") as line:
        assert "failed in the server" in save(line, "new")["message"]
