"""What every engine keeps in memory, and the `Result` that it gives."""

import csv
import gc
import json
import threading
import time
import weakref
from datetime import datetime, timedelta

import pytest

import workbench
from tests.helpers import TEXT, wait_until
from tests.history.helpers import SHORT, listen
from workbench import WorkbenchError
from workbench.engine.history import recorder
from workbench.engine.history.blocks import Block
from workbench.lab.history.query import History
from workbench.lab.history.times import to_epoch, to_span, to_window
from workbench.scheduler.records import StepRecord


def test_a_history_of_real_speech_has_what_its_listeners_saw_and_all_a_lab_run_has(piper, tmp_path):
    since = time.time()
    speeches = [piper.speak(TEXT, priority=n, tags={"n": f"={n}"}) for n in range(2)]
    audio = [speech.result() for speech in speeches]
    result = piper.history(since)
    table = result.to_dataframe().set_index("id").loc[[each.id for each in speeches]]
    assert [*table.audio_s] == pytest.approx([each.duration_s for each in audio], abs=1e-4)
    assert [*table.priority] == [0, 1]
    assert [*table.tags] == [{"n": "=0"}, {"n": "=1"}]
    assert ({*table.chars}, {*table.text}, {*table.basis}) == ({len(TEXT)}, {""}, {"measured"})
    assert since - 1 <= table.time.iloc[0].timestamp() <= time.time()
    steps, memory = result.to_dataframe("steps"), result.to_dataframe("memory")
    assert {*steps.phase} == {"conditioning", "generation", "vocoder"}
    assert steps.audio_s.sum() >= table.audio_s.sum() - 1e-3
    assert memory.allocated_bytes.min() > 1e8
    assert "gpu" not in memory.kind.iloc[0].lower()
    assert result.plot().data

    for name in ("a.wbrun", "a.html", "a.csv", "a.trace.json", "a.json"):
        [path] = result.save(tmp_path / name)
        assert b"harbour" not in path.read_bytes()
    again = workbench.Result.open(tmp_path / "a.wbrun")
    assert again.verdict == result.verdict
    assert again.explain(speeches[1].id).causes == pytest.approx(
        result.explain(speeches[1].id).causes, abs=1e-3
    )
    assert json.loads((tmp_path / "a.trace.json").read_text())["traceEvents"]
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert {row["id"] for row in csv.DictReader(file)} >= {each.id for each in speeches}
    with pytest.raises(WorkbenchError, match="audio"):
        result.save(tmp_path / "a.wav")
    with pytest.raises(WorkbenchError, match="Unknown table 'step'"):
        result.to_dataframe("step")


def test_an_engine_that_has_not_spoken_has_an_empty_history_that_can_be_shown(make_toy, tmp_path):
    result = make_toy().history()
    assert result.verdict == "No request was recorded in that time."
    assert all(result.to_dataframe(name).empty for name in ("requests", "steps", "memory"))
    assert "No request" in result._repr_html_()
    assert not result.plot().data or not any(len(trace.x or ()) for trace in result.plot().data)
    result.save(tmp_path / "empty.wbrun")
    assert workbench.Result.open(tmp_path / "empty.wbrun").runs == []


def test_since_and_until_narrow_it_and_it_outlives_a_close(make_toy):
    engine = make_toy()
    engine.speak(SHORT, request_id="before").result()
    time.sleep(0.02)
    between = datetime.now().astimezone()
    time.sleep(0.02)
    engine.speak(SHORT, request_id="after").result()
    engine.close()
    assert [*engine.history().to_dataframe().id] == ["before", "after"]
    assert [*engine.history(since=between).to_dataframe().id] == ["after"]
    assert [*engine.history(until=between).to_dataframe().id] == ["before"]
    with pytest.raises(WorkbenchError, match="ends before it starts"):
        engine.history("1m", "2m")


def test_running_aborted_and_unheard_requests_are_listed_and_not_scored(make_toy):
    engine = make_toy(threaded=False)
    engine.speak(SHORT, request_id="batch", realtime=False).result()
    engine.speak(SHORT, request_id="dropped").abort()
    running = engine.speak(SHORT, request_id="running")
    result = engine.history()
    table = result.to_dataframe()
    assert dict(zip(table.id, table.outcome, strict=True)) == {
        "batch": "finished",
        "dropped": "hung up",
        "running": "running",
    }
    assert not table.is_scored.any()
    assert result.explain(running.id).summary.startswith("It has waited")


def test_it_forgets_the_oldest_and_says_when_steps_have_gone(toy_engine, monkeypatch):
    monkeypatch.setattr(recorder, "KEPT_REQUESTS", 8)
    monkeypatch.setattr(recorder, "KEPT_STEP_BYTES", 20_000)
    with toy_engine() as engine:
        for number in range(12):
            listen(engine, [engine.speak(TEXT, request_id=str(number))])
        result = engine.history()
        assert sum(block.num_bytes for block in engine.recorder.blocks()) <= 20_000
    assert [*result.to_dataframe().id] == [*map(str, range(4, 12))]
    assert result.explain("4").summary.endswith("the steps of that time are no longer kept.")
    assert result.explain("11").main_cause == "own_steps"
    assert any("are not here" in line for line in result.findings)


def test_packed_steps_come_back_as_they_were(toy_engine):
    with toy_engine(replicas=2) as engine:
        listen(engine, [engine.speak(TEXT) for _ in range(5)])
        steps = [each for each in engine.records()[0] if isinstance(each, StepRecord)]
    block = Block(0, 0)
    for step in steps:
        block.add_step(step)

    def facts(step):
        rows = [(row.serial, row.units, row.audio_s, row.underrun_s) for row in step.rows]
        return step.phase, step.reason, step.replica, step.end_s, dict(step.queue_depths), rows

    assert [*map(facts, block.steps())] == [*map(facts, steps)]


def test_requests_are_found_by_id_tag_and_badness_and_what_is_sought_is_only_text(toy_engine):
    odd = "x' OR 1=1 -- %\ud800"
    with toy_engine(policy="fcfs") as engine:
        tags = [{"plan": "paid"}, {"plan": "free"}, {"o'": "%"}]
        speeches = [engine.speak(TEXT, tags=each) for each in tags]
        listen(engine, speeches)
        engine.recorder.rename(speeches[2].serial, odd)
        history = History.of(engine)

        def serials(**query):
            return [each.serial for each in history.find(**query)]

        first, second, third = (each.serial for each in speeches)
        assert serials(tag="plan=paid") == [first]
        assert {*serials(tag="plan")} == {first, second}
        assert serials(tag="o'=%") == serials(request_id=odd) == [third]
        assert serials(tag="%") == serials(request_id="' OR '' = '") == []
        assert serials(worst=True, limit=2) == [third, second]
        overview = history.overview("1h", buckets=4)
    assert [bucket["requests"] for bucket in overview["buckets"]] == [0, 0, 0, 3]
    assert (sum(b["late"] for b in overview["buckets"]), overview["basis"]) == (2, "calibrated")


def test_the_recorder_keeps_neither_its_engine_nor_a_thread(make_toy):
    make_toy()
    before = {*threading.enumerate()}
    engine = workbench.Engine("toy", device="cpu")
    engine.speak(SHORT).result()
    engine.history()
    alive = weakref.ref(engine)
    del engine
    gc.collect()
    assert alive() is None
    wait_until(
        lambda: not any(t.name.startswith("workbench") for t in {*threading.enumerate()} - before)
    )


NOW = datetime(2025, 6, 30, 12, 0, 30)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("11:03", datetime(2025, 6, 30, 11, 3)),
        (" 9:03:07.5 ", datetime(2025, 6, 30, 9, 3, 7, 500_000)),
        ("14:03", datetime(2025, 6, 29, 14, 3)),
        ("10m", NOW - timedelta(minutes=10)),
        ("1.5H ago", NOW - timedelta(hours=1.5)),
        (timedelta(days=1), NOW - timedelta(days=1)),
        ("2025-06-01 14:03", datetime(2025, 6, 1, 14, 3)),
        ("2025-06-01T14:03+02:00", datetime.fromisoformat("2025-06-01T12:03Z")),
        (str(NOW.timestamp()), NOW),
        (NOW, NOW),
    ],
)
def test_times_are_read_as_people_give_them(given, meant):
    assert to_epoch(given, NOW.timestamp()) == meant.timestamp()


@pytest.mark.parametrize("given", ["25:00", "soon", "", True, float("nan"), 1e300, [1]])
def test_a_bad_time_is_refused_with_examples(given):
    with pytest.raises(WorkbenchError, match=r"Bad time .* such as 14:03"):
        to_epoch(given, NOW.timestamp())


def test_a_moment_is_its_minute_or_the_seconds_around_it():
    at = datetime(2025, 6, 30, 11, 3).timestamp()
    assert to_span("11:03", NOW.timestamp()) == (at, at + 60)
    assert to_span("11:03:00", NOW.timestamp()) == (at - 5, at + 5)
    zoned = datetime.fromisoformat("2025-06-01T12:03Z").timestamp()
    assert to_span("2025-06-01T14:03+02:00", NOW.timestamp()) == (zoned, zoned + 60)


def test_a_window_may_end_later_today():
    start, end = datetime(2025, 6, 30, 11, 0), datetime(2025, 6, 30, 13, 0)
    assert to_window("11:00", "13:00", NOW.timestamp()) == (start.timestamp(), end.timestamp())
    with pytest.raises(WorkbenchError, match="ends before it starts"):
        to_window("11:00", "10:00", NOW.timestamp())
