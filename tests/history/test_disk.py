"""The history on disk: restarts, kills, limits, privacy and faults of the disk."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock

from tests.helpers import TEXT, wait_until
from tests.history.helpers import SHORT, listen
from workbench import WorkbenchError
from workbench.engine.history import pruning, writer
from workbench.engine.history.store import FILE_NAME, Store
from workbench.engine.history.writer import recording_to_disk
from workbench.lab.history import query
from workbench.lab.history.query import History
from workbench.sizes import MIB

HOUR_S, DAY_S = 3600, 86400


def ids(folder):
    return [each.id for each in reversed(History.open(folder).find(limit=1000))]


def everything_in(folder):
    """Its files' bytes, and its steps unpacked."""
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        blocks = [zlib.decompress(data) for (data,) in db.execute("SELECT data FROM blocks")]
    return b"".join([*blocks, *(path.read_bytes() for path in folder.iterdir())])


def pass_time(engine, seconds):
    """On a virtual clock. The writer then tidies up."""
    engine.core.simulator._horizon_s += seconds
    engine.recorder.writer._tidy_s = 0
    assert engine.recorder.writer.flush()


def test_a_new_engine_has_the_requests_of_the_last_and_explains_them_alike(make_toy, tmp_path):
    with recording_to_disk((first := make_toy()).recorder, tmp_path):
        first.speak(TEXT, request_id="old", tags={"a": "b"}).result()
        before = first.history().explain("old")
    with recording_to_disk((second := make_toy()).recorder, tmp_path):
        second.speak(TEXT, request_id="new").result()
        result = second.history("1h")
        assert [*second.history().to_dataframe().id] == ["new"]
    assert [*result.to_dataframe().id] == ids(tmp_path) == ["old", "new"]
    assert result.explain("old").causes == pytest.approx(before.causes, abs=1e-3)
    assert stat.S_IMODE((tmp_path / FILE_NAME).stat().st_mode) == 0o600


def test_what_came_before_a_server_started_is_written_too_and_only_once(make_toy, tmp_path):
    engine = make_toy()
    for name in ("before", "between"):
        engine.speak(SHORT, request_id=name).result()
        with recording_to_disk(engine.recorder, tmp_path):
            pass
    assert ids(tmp_path) == ["before", "between"]
    on_disk, in_memory = History.open(tmp_path).result(), engine.history()
    assert len(on_disk.to_dataframe("steps")) == len(in_memory.to_dataframe("steps")) > 0


KILLED = """
import sys, time, workbench
from tests.toy import Toy
from workbench.engine.history.writer import recording_to_disk

workbench.register_model("toy", Toy)
engine = workbench.Engine("toy", device="cpu")
with recording_to_disk(engine.recorder, sys.argv[1]):
    engine.speak("Good morning.", request_id="done").result()
    endless = (piece for piece in ["Hello. And", ""] if piece or time.sleep(600))
    engine.speak(endless, request_id="cut").result()
"""


@pytest.mark.slow
def test_a_kill_loses_nothing_older_than_a_second_and_running_requests_have_failed(tmp_path):
    def outcomes():
        try:
            return {each.id: each.outcome for each in History.open(tmp_path).find()}
        except WorkbenchError:
            return {}

    with subprocess.Popen([sys.executable, "-c", KILLED, str(tmp_path)]) as child:
        try:
            wait_until(lambda: outcomes() == {"done": "finished", "cut": "running"}, 120)
            time.sleep(1.5)
        finally:
            child.kill()
    assert outcomes() == {"done": "finished", "cut": "failed"}
    found = History.open(tmp_path).result().explain("cut")
    assert found.summary.startswith("It failed (the server's process ended while it ran)")


@pytest.mark.parametrize("keeps_text", [False, True])
def test_text_is_on_disk_only_if_asked_even_in_an_error(
    make_toy, tmp_path, monkeypatch, keeps_text
):
    def quote(_, batch):
        raise ValueError(batch[0][1].text)

    engine = make_toy()
    with recording_to_disk(engine.recorder, tmp_path, keeps_text=keeps_text):
        engine.speak("A wholesecret.").result()
        engine.speak(iter(["A streamed", "secret."])).result()
        monkeypatch.setattr("tests.toy.ToyRunner.condition", quote)
        with pytest.raises(WorkbenchError, match="failedsecret"):
            engine.speak("A failedsecret.").result()
    stored = everything_in(tmp_path)
    for kind in (b"whole", b"streamed", b"failed"):
        assert (kind + b"secret" in stored) is keeps_text
    assert [*History.open(tmp_path).result().to_dataframe().chars] == [14, 17, 15]


def test_steps_near_trouble_stay_for_a_week_and_others_for_an_hour(toy_engine, tmp_path):
    with toy_engine(policy="fcfs") as engine, recording_to_disk(engine.recorder, tmp_path):

        def speak(*names):
            listen(engine, [engine.speak(TEXT, request_id=name) for name in names])

        def with_steps():
            [run] = History.open(tmp_path).result().runs
            return {each.id for each in run.everyone if run.has_steps_of(each)}

        for names, pause_s in [
            (["long before"], 300),
            (["just before"], 10),
            (["ahead", "late"], 10),
            (["just after"], 300),
            (["long after"], 300),
        ]:
            speak(*names)
            pass_time(engine, pause_s)
        assert len(with_steps()) == 6
        pass_time(engine, HOUR_S + 1)
        assert with_steps() == {"just before", "ahead", "late", "just after"}
        pass_time(engine, 6 * DAY_S)
        history = History.open(tmp_path)
        assert history.explain(*history.find("late")).main_cause == "other_requests"
        assert len(ids(tmp_path)) == 6
        speak("a week later")
        pass_time(engine, DAY_S)
        assert ids(tmp_path) == ["a week later"]


def test_the_folder_stays_within_its_size_and_keeps_the_newest(toy_engine, tmp_path):
    tags, sizes = {f"tag{n}": os.urandom(100).hex() for n in range(8)}, []
    with toy_engine() as engine, recording_to_disk(engine.recorder, tmp_path, "4MiB"):
        for number in range(3000):
            engine.recorder.refused(str(number), model="toy", chars=1, tags=tags, error="Full.")
            engine.core.simulator._horizon_s += 0.01
            if number % 100 == 99:
                pass_time(engine, 3)
                sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert 2 * MIB < max(sizes) <= 4 * MIB
    kept = [*map(int, History.open(tmp_path).result().to_dataframe().id)]
    assert 500 < len(kept) < 2500
    assert kept == [*range(3000 - len(kept), 3000)]


def test_steps_are_deleted_before_summaries_until_they_take_a_quarter(tmp_path):
    with closing(Store.for_writing(tmp_path / FILE_NAME)) as store, store.connection as db:
        for at in range(1000):
            db.execute("INSERT INTO requests (at, times) VALUES (?, ?)", [at, bytes(900)])
            db.execute("INSERT INTO blocks VALUES (1, 0, 0, ?, ?, 0, ?)", [at, at % 2, bytes(8000)])
        pruning.shrink(db, 4 * MIB)
        assert db.execute("SELECT count(*) FROM requests").fetchone() == (1000,)
        oldest = dict(db.execute("SELECT is_kept, min(at) FROM blocks GROUP BY is_kept"))
    assert oldest[0] > oldest[1] > 500


def test_a_full_disk_stops_the_recording_once_and_not_the_speech(
    make_toy, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(writer, "RETRY_S", 0)
    real, most_pages = Store.for_writing, [1]

    def on_a_small_disk(path):
        (store := real(path)).connection.execute(f"PRAGMA max_page_count = {most_pages[0]}")
        return store

    monkeypatch.setattr(Store, "for_writing", on_a_small_disk)
    engine, tags = make_toy(), {f"tag{n}": "x" * 100 for n in range(8)}
    with recording_to_disk(engine.recorder, tmp_path):
        for _ in range(2):
            assert all(engine.speak(SHORT, tags=tags).result().duration_s for _ in range(8))
            assert not engine.recorder.writer.flush()
        assert "disk is full" in History.of(engine).overview("1h")["problem"]
        assert len(engine.history("1h").to_dataframe()) == 16
        assert caplog.text.count("The history cannot be written") == 1
        most_pages[0] = 10_000
        engine.speak(SHORT, request_id="after").result()
        assert engine.recorder.writer.flush()
    assert "after" in ids(tmp_path)
    assert "being written to disk again" in caplog.text


def test_a_folder_that_cannot_be_made_is_logged_and_speech_goes_on(make_toy, tmp_path, caplog):
    (tmp_path / "file").touch()
    with recording_to_disk((engine := make_toy()).recorder, tmp_path / "file" / "history"):
        assert engine.speak(SHORT).result().duration_s
    assert "Speech goes on" in caplog.text


def test_a_damaged_file_is_set_aside_whole_and_a_new_one_is_begun(make_toy, tmp_path):
    (tmp_path / FILE_NAME).write_bytes(damaged := b"not a database" * 100)
    with pytest.raises(WorkbenchError, match="cannot be read: file is not a database"):
        ids(tmp_path)
    with recording_to_disk((engine := make_toy()).recorder, tmp_path):
        wait_until(lambda: [*tmp_path.glob("damaged-*")])
        engine.speak(SHORT, request_id="new").result()
    assert ids(tmp_path) == ["new"]
    assert [path.read_bytes() for path in tmp_path.glob("damaged-*")] == [damaged]


def test_a_later_format_is_refused_and_left_as_it_is(make_toy, tmp_path, caplog):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.executescript("CREATE TABLE later (x); PRAGMA user_version = 2")
    before = (tmp_path / FILE_NAME).read_bytes()
    with recording_to_disk((engine := make_toy()).recorder, tmp_path):
        engine.speak(SHORT).result()
    with pytest.raises(WorkbenchError, match="has a later format than 1"):
        ids(tmp_path)
    assert "later format" in caplog.text
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_two_servers_share_a_folder_and_each_sees_its_own(make_toy, tmp_path):
    one, two = make_toy(), make_toy()
    with recording_to_disk(one.recorder, tmp_path), recording_to_disk(two.recorder, tmp_path):
        one.speak(SHORT, request_id="one").result()
        two.speak(SHORT, request_id="two").result()
        assert [*one.history("1h").to_dataframe().id] == ["one"]
        assert [*two.history("1h").to_dataframe().id] == ["two"]
    assert ids(tmp_path) == ["one", "two"]


def test_a_deleted_history_is_begun_again(make_toy, tmp_path):
    with recording_to_disk((engine := make_toy()).recorder, folder := tmp_path / "history"):
        assert engine.recorder.writer.flush()
        shutil.rmtree(folder)
        engine.speak(SHORT, request_id="new").result()
    assert ids(folder) == ["new"]


def test_a_history_of_format_1_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.executescript(Path(__file__).with_name("format-1.sql").read_text())
    result = History.open(tmp_path).result()
    table = result.to_dataframe()
    assert ([*table.id], [*table.priority]) == (["ahead", "late"], [0, 2])
    assert [*table.audio_s] == pytest.approx([7.12, 1.6], abs=0.1)
    assert "steps of toy tagged plan=free)" in result.explain("late").summary
    assert len(result.to_dataframe("memory")) > 10


def test_what_a_failed_write_held_is_written_by_the_next(make_toy, tmp_path, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("database is locked")

    monkeypatch.setattr(writer, "RETRY_S", 0)
    with recording_to_disk((engine := make_toy()).recorder, tmp_path):
        with monkeypatch.context() as locked:
            locked.setattr(Store, "add_block", fail)
            engine.speak(SHORT, request_id="meanwhile").result()
            assert not engine.recorder.writer.flush()
        assert engine.recorder.writer.flush()
    on_disk = History.open(tmp_path).result()
    assert [*on_disk.to_dataframe().outcome] == ["finished"]
    assert len(on_disk.to_dataframe("steps")) == len(engine.history().to_dataframe("steps"))


def test_a_server_waits_for_another_that_is_creating_the_file(tmp_path):
    path = tmp_path / FILE_NAME
    with ThreadPoolExecutor(1) as pool:
        with FileLock(path.with_suffix(".lock")):
            opening = pool.submit(Store.for_writing, path)
            assert not wait([opening], timeout=0.3).done
        with closing(opening.result()) as opened:
            assert opened.connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_server_that_overlapped_this_one_shows_once_it_has_ended(make_toy, tmp_path):
    old, new = make_toy(), make_toy()
    with recording_to_disk(new.recorder, tmp_path):
        with recording_to_disk(old.recorder, tmp_path):
            old.speak(SHORT, request_id="old").result()
        with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db, db:
            db.execute(
                "UPDATE sessions SET process_began = 0 WHERE name = ?", [old.recorder.session]
            )
        assert [*new.history("1h").to_dataframe().id] == ["old"]


def test_the_steps_that_are_asked_about_are_the_last_to_be_left_out(
    toy_engine, tmp_path, monkeypatch
):
    with toy_engine() as engine, recording_to_disk(engine.recorder, tmp_path):
        for number in range(20):
            listen(engine, [engine.speak(TEXT, request_id=str(number))])
            pass_time(engine, 2)
        total = sum(block.num_bytes for block in engine.recorder.blocks())
    monkeypatch.setattr(query, "_MOST_STEP_BYTES", total / 4)
    [first] = (history := History.open(tmp_path)).find("0")
    assert history.result().explain("0").main_cause == "unrecorded"
    for result in (history.around(first, 600), history.near(first.at, first.until, 600)):
        assert result.explain("0").main_cause == "own_steps"
