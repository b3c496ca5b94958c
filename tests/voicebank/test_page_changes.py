"""What a page may rename, remove and delete."""

import pytest

from tests.server.test_voices import ask, labels, page, save
from workbench.ui.backend import visitor_voices


@pytest.fixture
def engine(make_toy):
    (engine := make_toy()).bank.bake("house", "plain", description="the owner's")
    return engine


@pytest.mark.parametrize("public", [False, True])
def test_a_visitor_changes_only_their_own_voices(engine, serve, public):
    address = serve(engine, public=public)
    with page(address, "ann") as ann, page(address, "bob") as bob:
        assert save(ann, "hers", "first")["editable"] == ["hers"]
        for name in ("hers", "house", "plain"):
            assert ask(bob, "edit", name=name, new_name="his")["type"] == "not saved"
            assert ask(bob, "edit", name=name, description="his")["type"] == "not saved"
            for forever in (False, True):
                assert ask(bob, "remove", name=name, forever=forever)["type"] == "not saved"
        assert ask(bob, "voices")["editable"] == []
        for reserved in ["plain"] if public else ["alloy", "plain"]:  # public voices are not shared
            assert ask(ann, "edit", name="hers", new_name=reserved)["type"] == "not saved"
        assert labels(ask(ann, "edit", name="hers", new_name="new"))["new"] == "first"
        assert "in use again" in ask(ann, "remove", name="new", forever=True)["message"]
        assert "new" not in labels(ask(ann, "remove", name="new"))
        assert ask(bob, "remove", name="new", forever=True)["type"] == "not saved"
        assert labels(ask(ann, "restore", name="new"))["new"] == "first"
    assert {v.name: v.description for v in engine.bank.list()}["house"] == "the owner's"


@pytest.mark.slow
def test_a_visitor_at_the_limit_can_rename_and_can_make_room(engine, serve, monkeypatch):
    monkeypatch.setattr(visitor_voices, "MAX_VOICES", 1)
    with page(serve(engine, public=True), "ann") as ann:
        for label in ("first", "second"):
            save(ann, "one", label)
        ask(ann, "edit", name="one", new_name="two", description="third")
        assert labels(ask(ann, "restore", name="two")) == {"two": "first"}
        ask(ann, "remove", name="two")
        assert "remove one and delete it" in save(ann, "three")["message"]
        ask(ann, "remove", name="two", forever=True)
        assert save(ann, "three")["saved"] == "three"


@pytest.mark.slow
def test_the_servers_default_voice_keeps_its_name(engine, make_toy, serve):
    with page(serve(make_toy(voice="house")), "owner") as owner:
        for refusal in (
            ask(owner, "remove", name="house"),
            ask(owner, "edit", name="house", new_name="home"),
        ):
            assert "default voice needs 'house'" in refusal["message"]
        assert labels(ask(owner, "edit", name="house", description="new")) == {"house": "new"}
