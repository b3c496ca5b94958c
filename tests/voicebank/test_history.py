"""A replaced or removed voice can be brought back, and only by someone who may."""

import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workbench import VoiceBank, WorkbenchError
from workbench.errors import VoiceExistsError
from workbench.voicebank import files, folder, store

VOICE = "en_US-ljspeech-medium"


@pytest.fixture(scope="module")
def bank():
    return VoiceBank("piper")


def save(bank, label, name="mine"):
    bank.bake(name, VOICE, description=str(label), overwrite=True)


def current(bank, name="mine"):
    path = bank.baker().folder.find(name)
    return path and files.read_voice(path).details.description


def earlier(bank):
    return [voice.description for voice in bank.history()]


@contextmanager
def as_guest(who):
    token = store.guest.set(who)
    try:
        yield
    finally:
        store.guest.reset(token)


STEPS = st.sampled_from(["save", "save", "remove", 1, 2, 5])


@settings(max_examples=10, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, min_size=8, max_size=20))
def test_any_run_of_changes_keeps_the_latest_versions(bank, tmp_path_factory, monkeypatch, steps):
    monkeypatch.setenv("WORKBENCH_HOME", str(home := tmp_path_factory.mktemp("home")))
    now, kept = None, []
    for number, step in enumerate(steps):
        before = now
        if step == "save":
            save(bank, now := str(number))
        elif step == "remove" and now:
            bank.remove("mine")
            now = None
        elif step != "remove" and step <= len(kept):
            bank.restore("mine", version=step)
            now = kept.pop(step - 1)
        else:
            with pytest.raises(WorkbenchError, match=r"Unknown|no earlier version"):
                bank.remove("mine") if step == "remove" else bank.restore("mine", version=step)
            continue
        kept = [*filter(None, [before]), *kept][: folder.VERSIONS_KEPT]
        assert (current(bank), earlier(bank)) == (now, kept)
        assert len(list(home.rglob("*.safetensors"))) == len(kept) + bool(now)


def test_saving_the_same_voice_again_pushes_out_nothing(bank):
    for label in ["old", *["new"] * 7]:
        save(bank, label)
    assert earlier(bank) == ["old"]


def test_only_the_latest_removed_names_are_kept(bank, monkeypatch):
    monkeypatch.setattr(folder, "REMOVED_KEPT", 2)
    save(bank, "replaced")
    save(bank, "in use")
    for name in "abc":
        save(bank, name, name)
        bank.remove(name)
    assert earlier(bank) == ["c", "b", "replaced"]


def test_a_voice_that_is_removed_forever_leaves_no_copy(bank, home):
    for name in ("in use", "removed"):
        save(bank, 1, name)
        save(bank, 2, name)
    bank.remove("removed")
    for name in ("in use", "removed"):
        VoiceBank().remove(name, forever=True)
    assert not list(home.rglob("*.safetensors"))


def test_a_running_engine_hears_the_restored_voice_and_the_built_in_one_comes_back(piper):
    bank, baker = piper.bank, piper.bank.baker()
    bank.bake(VOICE, "en_US-john-medium", overwrite=True)
    for network in (VOICE, "en_US-john-medium", VOICE):
        assert bank.restorable() == {VOICE}
        bank.restore(VOICE)
        assert baker.pack(VOICE).data.network == network


def test_a_damaged_version_is_not_restored_and_a_private_one_stays_private(bank, home):
    save(bank, "old")
    store.find("mine").chmod(0o600)
    save(bank, "new")
    [(_, kept)] = store.earlier_files()
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    kept.write_bytes(b"")
    with pytest.raises(WorkbenchError, match="damaged"):
        bank.restore("mine")
    assert current(bank) == "new"


def test_a_save_that_stops_after_the_copy_adds_no_version(bank, monkeypatch):
    save(bank, "first")
    save(bank, "second")
    with monkeypatch.context() as patch:
        patch.setattr(files, "write_voice", None)
        with pytest.raises(TypeError):
            save(bank, "third")
    assert (current(bank), earlier(bank)) == ("second", ["first"])
    bank.restore("mine")
    assert (current(bank), earlier(bank)) == ("first", ["second"])


@pytest.mark.parametrize("overwrite", [True, False])
def test_saves_at_one_moment_lose_no_voice(bank, monkeypatch, overwrite):
    def bake_together(voice):
        together.wait(30)
        return bake(voice)

    def attempt(label):
        with suppress(VoiceExistsError):
            return bank.bake("mine", VOICE, description=label, overwrite=overwrite).description

    together, bake = threading.Barrier(5), bank.baker().bake
    monkeypatch.setattr(bank.baker(), "bake", bake_together)
    with ThreadPoolExecutor(5) as pool:
        accepted = list(filter(None, pool.map(attempt, "abcde")))
    assert len(accepted) == (5 if overwrite else 1)
    assert sorted([current(bank), *earlier(bank)]) == accepted


def test_a_guest_cannot_replace_a_voice_that_was_saved_during_their_bake(bank, monkeypatch):
    def bake_slowly(voice):
        monkeypatch.delattr(bank.baker(), "bake")
        with as_guest("bob"):
            save(bank, "Bob's")
        return bank.baker().bake(voice)

    monkeypatch.setattr(bank.baker(), "bake", bake_slowly)
    with as_guest("ann"), pytest.raises(WorkbenchError, match="Someone else saved"):
        save(bank, "Ann's")
    assert current(bank) == "Bob's"


def test_a_guest_neither_sees_nor_pushes_out_the_owners_earlier_voices(bank, tmp_path):
    save(bank, "the owner's")
    bank.remove("mine")
    with as_guest("ann"):
        with pytest.raises(WorkbenchError, match="Unknown earlier voice"):
            bank.restore("mine")
        for label in range(8):
            save(bank, label)
        assert earlier(bank) == list("65432")
    assert earlier(bank) == [*"65432", "the owner's"]
    assert files.read_header(bank.export("mine", tmp_path / "mine")).saved_by == ""
