"""No rename or edit loses a voice, and only whoever may replace a voice may edit it."""

import stat
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.voicebank.test_history import VOICE, as_guest, current, earlier, save
from workbench import VoiceBank, WorkbenchError
from workbench.cli.voices import app
from workbench.voicebank import files, folder, store

NAMES = ["a", "A", "b", "c"]


@pytest.fixture(scope="module")
def bank():
    return VoiceBank("piper")


def test_a_rename_keeps_the_sound_the_mode_and_the_earlier_versions(bank, tmp_path):
    for label in ("first", "second"):
        save(bank, label)
    (path := store.find("mine")).chmod(0o600)
    sound = files.read_header(path).sha256
    assert bank.edit("mine", new_name="Mine", description="third").name == "Mine"
    assert (current(bank), current(bank, "Mine"), earlier(bank)) == (None, "third", ["first"])
    path = store.find("Mine")
    assert files.read_header(path).sha256 == sound
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    bank.restore("Mine")
    assert files.read_voice(bank.export("Mine", tmp_path / "out")).details.name == "Mine"
    bank.remove("Mine", forever=True)
    assert not store.earlier_files()


def test_a_new_recipe_keeps_the_old_voice_as_a_version(bank):
    save(bank, "first")
    assert bank.edit("mine", new_name="yours", recipe="mine(2)").source == "mine(2)"
    assert [(voice.name, voice.source) for voice in bank.history()] == [("yours", VOICE)]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"new_name": "other"}, "already a voice named 'other'. Choose another name.$"),
        ({"new_name": "OTHER"}, "in the same file"),
        ({"new_name": VOICE}, "already a voice"),
        ({"new_name": "../up"}, "cannot be a voice's name"),
        ({"new_name": "new", "description": "x" * 1001}, "Bad description"),
        ({"new_name": "new", "recipe": "nobody"}, "Unknown voice"),
    ],
)
def test_a_refused_edit_changes_nothing(bank, change, problem):
    save(bank, "kept")
    save(bank, "too", "other")
    before = [(name, path.read_bytes()) for name, path in store.saved_files()]
    with pytest.raises(WorkbenchError, match=problem):
        bank.edit("mine", **change)
    assert [(name, path.read_bytes()) for name, path in store.saved_files()] == before


def test_a_rename_that_the_disk_refuses_leaves_the_voice(bank, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    save(bank, "kept")
    monkeypatch.setattr(Path, "rename", refuse)
    with pytest.raises(WorkbenchError, match="Permission denied"):
        bank.edit("mine", new_name="new")
    assert [(v.name, v.problem) for v in bank.list() if v.kind == "saved"] == [("mine", "")]


def test_a_linked_voice_of_the_first_release_is_renamed(bank):
    save(bank, "kept")
    store.find("mine").rename(store.home() / "elsewhere")
    (store.root() / "mine.safetensors").symlink_to("../elsewhere")
    bank.edit("mine", new_name="new")
    assert (current(bank), current(bank, "new")) == (None, "kept")


def test_a_guest_changes_and_pushes_out_only_their_own(bank, monkeypatch):
    monkeypatch.setattr(folder, "REMOVED_KEPT", 1)
    save(bank, "the owner's")
    save(bank, "removed", "old")
    bank.remove("old")
    with as_guest("ann"):
        for change in (bank.edit, bank.remove):
            with pytest.raises(WorkbenchError, match="Someone else saved"):
                change("mine")
        for name in ("one", "two", "old"):
            save(bank, "hers", name)
            bank.remove(name)
        bank.remove("old", forever=True)
        save(bank, "hers", "hers")
    assert earlier(bank) == ["removed"]
    bank.edit("hers", new_name="still hers")
    with as_guest("ann"):
        assert bank.edit("still hers", description="new").description == "new"


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.sampled_from(NAMES)] * 2, st.booleans()), max_size=6))
def test_no_run_of_renames_and_removals_loses_a_voice(bank, tmp_path_factory, monkeypatch, steps):
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path_factory.mktemp("home")))
    for label, name in enumerate("aabc"):
        save(bank, label, name)
    for name, new_name, is_removal in steps:
        with suppress(WorkbenchError):
            bank.remove(name) if is_removal else bank.edit(name, new_name=new_name)
    saved = filter(None, (current(bank, name) for name in NAMES))
    assert sorted([*saved, *earlier(bank)]) == list("0123")


def test_the_command_renames_and_describes(bank):
    save(bank, "first")
    result = CliRunner().invoke(app, ["edit", "mine", "--name", "new", "--description", "second"])
    assert (result.output, current(bank, "new")) == ("Saved new.\n", "second")


def test_a_removed_voices_name_is_not_taken_over_by_a_rename(bank):
    save(bank, "precious", "old")
    bank.remove("old")
    save(bank, "draft")
    with pytest.raises(WorkbenchError, match="A removed voice has the name 'old'"):
        bank.edit("mine", new_name="old")
    assert [(voice.name, voice.description) for voice in bank.history()] == [("old", "precious")]
    bank.remove("old", forever=True)
    assert bank.edit("mine", new_name="old").description == "draft"
