import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from tests.killed_saves import REFUSED
from workbench import Result, VoiceBank, WorkbenchError, files
from workbench.files import as_path, replacing
from workbench.models.contract import VoiceData
from workbench.voicebank import store
from workbench.voicebank.files import BakedVoice, VoiceDetails, digest, read_voice, write_voice

SAVES = ["voices/piper/fresh.safetensors", "voices/mine.safetensors", "run.wbrun"]
RUN = Path(__file__).with_name("lab") / "format-1.wbrun"


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """By the file and the way it was cut short: home, exit status, and a whole save's home."""
    root = tmp_path_factory.mktemp("saves")
    (root / "before/voices").mkdir(parents=True)
    for value, name in enumerate(["before/voices/mine", "before/voices/other", "new"]):
        size = 512 if name == "new" else 128  # so a limit on size can pass the old one's copy
        data = VoiceData({"speaker": np.full(size, value, "f4")}, "en_US", "trio")
        voice = BakedVoice(VoiceDetails(name="mine", model="piper"), data)
        write_voice(root / f"{name}.safetensors", voice, overwrite=False)
    shutil.copy(RUN, root / "before/run.wbrun")
    (newer := Result.open(RUN)).problem = "The newer one."
    newer.save(root / "new.wbrun")
    command = [sys.executable, "-m", "tests.killed_saves", root]
    found = defaultdict(list)
    for line in subprocess.check_output(command, cwd=Path(__file__).parents[1]).splitlines():
        name, way, home, status, whole = json.loads(line)
        found[name, way].append((Path(home), status, Path(whole)))
    return found


def stored(home):
    """Everything in a home, opened as the product opens it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_HOME", str(home))
        voices = {name: digest(read_voice(path).data) for name, path in store.saved_files()}
    return voices, {path.name: Result.open(path).problem for path in home.glob("*.wbrun")}


def leftovers(home):
    return list(home.rglob(".*"))


@pytest.mark.parametrize("name", SAVES)
def test_a_kill_at_any_point_leaves_the_old_or_the_new(trials, name):
    homes, statuses, (whole, *_) = zip(*trials[name, "kill"], strict=True)
    old, new = stored(whole.parent / "before"), stored(whole)
    assert old != new
    assert set(statuses) == {-signal.SIGKILL}
    assert {[old, new].index(stored(home)) for home in homes} == {0, 1}
    assert any(map(leftovers, homes))


def test_after_any_kill_a_replaced_voice_can_be_restored(trials, monkeypatch, tmp_path):
    bank, kills = VoiceBank(), trials[SAVES[1], "kill"]
    old = stored(kills[0][0].parent / "before")
    replaced = [home for home, _, _ in kills if stored(home) != old]
    assert replaced
    for home in replaced:
        monkeypatch.setenv(
            "WORKBENCH_HOME", str(copy := shutil.copytree(home, tmp_path / home.name))
        )
        bank.restore("mine")
        assert stored(copy) == old


@pytest.mark.parametrize("name", SAVES)
def test_the_same_kills_ruin_a_file_that_is_written_in_place(trials, name):
    assert {status for _, status, _ in trials[name, "control"]} == {-signal.SIGKILL}
    for home, _, _ in trials[name, "control"]:
        with pytest.raises(WorkbenchError, match=r"damaged|cut short"):
            stored(home)


@pytest.mark.parametrize("name", SAVES)
def test_a_save_with_no_room_is_refused_and_changes_nothing(trials, name):
    assert {status for _, status, _ in trials[name, "full"]} == {REFUSED}
    for home, _, _ in trials[name, "full"]:
        assert stored(home) == stored(home.parent / "before")
        assert not leftovers(home)


def test_what_a_kill_left_is_not_listed_and_a_later_save_removes_it(trials, home):
    killed = next(home for home, _, _ in trials[SAVES[0], "kill"] if leftovers(home))
    shutil.copytree(killed, home, dirs_exist_ok=True)
    bank = VoiceBank()
    assert [voice.name for voice in bank.list() if voice.problem or "fresh" in voice.name] == []
    make_old(home)
    bank.import_(killed.parent / "new.safetensors", name="later")
    assert not leftovers(home)


def make_old(folder):
    for path in leftovers(folder):
        os.utime(path, (time.time() - 100,) * 2)
    files._sweep.cache_clear()


def write(path, data=b"new", **options):
    with replacing(path, **options) as file:
        file.write(data)


def test_a_slow_writers_file_and_other_programs_files_are_not_swept(tmp_path):
    (theirs := tmp_path / ".a.wav.0123abcd.part").touch()
    with replacing(tmp_path / "slow") as file:
        make_old(tmp_path)
        write(tmp_path / "quick")
        file.write(b"late")
    assert (tmp_path / "slow").read_bytes() == b"late"
    assert leftovers(tmp_path) == [theirs]


@pytest.mark.parametrize("overwrite", [True, False])
def test_the_bytes_reach_the_disk_before_the_name_and_the_name_after(
    tmp_path, monkeypatch, overwrite
):
    path, synced = tmp_path / "a", []

    def note(descriptor):
        about = os.fstat(descriptor)
        synced.append(("folder" if stat.S_ISDIR(about.st_mode) else about.st_size, path.exists()))

    monkeypatch.setattr(os, "fsync", note)
    write(path, overwrite=overwrite)
    assert synced == [(3, False), ("folder", True)]


def test_a_private_file_stays_private_and_a_pipe_is_not_replaced(tmp_path):
    (path := tmp_path / ("𝐀" * 63)).touch(0o600)
    write(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(WorkbenchError, match="no plain file"):
        write(pipe)


@pytest.mark.parametrize("given", ["a\0", "\ud800", None], ids=ascii)
def test_what_can_be_no_path_is_refused(given):
    with pytest.raises(WorkbenchError, match="Give a file name"):
        as_path(given, "It")
