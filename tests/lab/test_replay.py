import json
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import workbench
from tests.speech_server import speech_server, tone
from workbench import Endpoint, Load, Result, WorkbenchError
from workbench.lab.results import HistoryResult


@pytest.fixture
def trace(tmp_path):
    def trace(rows, **options):
        rows = [row if isinstance(row, dict) else {"time": row} for row in rows]
        lines = [json.dumps({"chars": 20} | row) for row in rows]
        (path := tmp_path / "calls.jsonl").write_text("\n".join(lines))
        return Load.from_file(path, **options)

    return trace


@pytest.fixture(scope="module")
def simulated():
    with workbench.Engine("piper", device="sim:L4", threaded=False) as engine:
        yield engine


def answer(body):
    yield from [404, b"no such voice"] if body["voice"] == "gone" else [tone(0.1)]


def test_speed_shortens_a_trace_and_copies_keep_its_shape(trace):
    load = trace([*range(100), *[50.0] * 30])
    assert load.changed(speed=4).arrivals_s() == [at_s / 4 for at_s in load.arrivals_s()]
    more = load.changed(copies=10)
    at_s = np.array(more.arrivals_s())
    assert (more.requests, len(at_s), at_s.min(), at_s.max()) == (1300, 1300, 0, 99)
    assert (np.diff(at_s) >= 0).all()
    assert len(set(at_s)) == 1300 - 30
    assert 300 <= (abs(at_s - 50) <= 0.5).sum() <= 330
    assert 180 <= (at_s < 20).sum() <= 220
    assert more.arrivals_s() == more.changed().arrivals_s() != more.changed(seed=1).arrivals_s()


@pytest.mark.parametrize("copies", [0.001, 0.5, 1, 2.5])
def test_a_part_of_a_copy_keeps_the_mix(trace, copies):
    load = trace([{"time": n, "priority": n % 2} for n in range(400)], copies=copies)
    priorities = [spec.priority for spec in load.request_specs()]
    assert len(priorities) == len(load.arrivals_s()) == max(1, round(400 * copies))
    assert sum(priorities) == pytest.approx(200 * copies, abs=15)


def test_a_stretch_is_chosen_or_is_the_busiest(trace):
    times = [0, 100, 5000, 5001, 5002, 9000]
    assert trace(times, start_s=90, duration_s=4911).arrivals_s() == [10, 4910]
    assert trace(times, start_s=5002).arrivals_s() == [0, 3998]
    assert trace(times, duration_s=10).arrivals_s() == [0, 1, 2]
    with pytest.raises(WorkbenchError, match=r"no requests in that stretch\. It lasts 9,000 s"):
        trace(times, start_s=9001)


def test_hours_are_cut_on_a_real_clock_and_cost_nothing_on_a_virtual_one(trace, simulated):
    times = [0, 5000, 5000.01, 5000.02, 30 * 86_400]
    with speech_server(answer) as server:
        cut = workbench.bench(Endpoint(server.url), trace(times))
    assert cut.figures["requests"] == 3
    assert "3 requests in the busiest 10 min of calls.jsonl, from 83.3 min in" in cut.findings[0]
    assert any("a part of 5 requests in 30 days" in line for line in cut.findings)
    assert trace(times, duration_s=1e7).cut_to_fit(is_virtual=False).requests == 5
    [run] = workbench.bench(simulated, trace(times)).runs
    assert [each.planned_s for each in run.requests] == pytest.approx(times)
    assert run.figures["first_audio_s"]["p99"] < 0.5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"requests": 5}, "its own requests"),
        ({"speed": 0}, "Bad speed"),
        ({"duration_s": float("nan")}, "Bad duration_s"),
        ({"rate": 2, "copies": 2}, "its own times"),
        ({"burst": 2}, "open loop"),
        ({"copies": 1e6}, "a run may have 100,000"),
    ],
)
def test_a_bad_replay_is_refused_before_anything_is_sent(trace, options, words):
    with speech_server(answer) as server, pytest.raises(WorkbenchError, match=words):
        workbench.bench(Endpoint(server.url), trace([0, 0], **options))
    assert not server.seen


def test_a_pace_takes_the_place_of_a_traces_times(trace):
    rows = [{"time": 9000 * n, "text": f"Row {n}."} for n in range(3)]
    with speech_server(answer) as server:
        [run] = workbench.bench(Endpoint(server.url), trace(rows, concurrency=2, requests=6)).runs
    assert Counter(each.text for each in run.requests) == {f"Row {n}.": 2 for n in range(3)}


def test_a_saved_run_replays_as_it_ran_and_holds_no_rows(simulated, tmp_path):
    classes = [{"name": "paid", "priority": 1}, {}]
    load = Load(rate=9, requests=8, hang_up=0.4, tokens_per_s=80, classes=classes)
    first = workbench.bench(simulated, load)
    [path] = first.save(tmp_path / "first.wbrun")
    again = workbench.bench(simulated, Load.from_file(path))
    for was, now in zip(first.runs[0].requests, again.runs[0].requests, strict=True):
        assert (now.text, now.priority, now.tags) == (was.text, was.priority, was.tags)
        for name in ("planned_s", "text_s", "left_s", "first_audio_s"):
            assert getattr(now, name) == pytest.approx(getattr(was, name), abs=0.02)
    [path] = again.save(tmp_path / "again.wbrun")
    stored = json.loads(zipfile.ZipFile(path).read("result.json"))["runs"][0]["load"]["trace"]
    assert (stored["source"], stored["count"], "rows" in stored) == ("first.wbrun", 8, False)
    assert Result.open(path).figures == again.figures
    with pytest.raises(WorkbenchError, match="only describes its trace"):
        workbench.bench(simulated, Result.open(path).runs[0].load)
    [table] = first.save(tmp_path / "first.csv")
    expected = Load.from_file(path).arrivals_s()
    assert Load.from_file(table).arrivals_s() == pytest.approx(expected, abs=1e-3)
    assert Load.from_file(Path(__file__).with_name("format-1.wbrun")).requests > 0


@pytest.mark.parametrize("name", ["day.wbrun", "day.csv"])
def test_a_historys_runs_follow_each_other(make_toy, tmp_path, name):
    (engine := make_toy()).speak("Hi.").result()
    [run] = engine.history().runs
    heard = run.requests[0].model_copy(update={"planned_s": 0.0, "text": "", "chars": 7})
    others = [heard.model_copy(update={flag: False}) for flag in ("realtime", "speaks")]
    runs = [
        run.model_copy(update={"started": at, "requests": [heard], "unscored": unscored})
        for at, unscored in [("2025-01-01T10:00:00Z", []), ("2025-01-01T10:00:30Z", others)]
    ]
    load = Load.from_file(HistoryResult(runs).save(tmp_path / name)[0], speed=1000)
    assert load.arrivals_s() == [0, 0.03, 0.03]
    result = workbench.bench(engine, load)
    assert [(len(r.text), r.realtime) for r in result.runs[0].requests][1:] == [(7, 1), (7, 0)]
    assert "It leaves out 1 request with nothing to speak." in result.findings
    assert "The waits leave out 1 request that nobody listened to." in result.findings


def test_a_history_is_the_same_traffic_in_every_file(tmp_path):
    with workbench.Engine("piper", device="sim:L4", threaded=False) as engine:
        engine.speak("A paid call.", priority=2, tags={"plan": "paid", "x": "a,b=c"}).result()
        next(iter(left := engine.speak("Its listener leaves. " * 40, priority=-1)))
        engine.speak("For a file.", realtime=False).result()
        engine.abort(left.id)
        history = engine.history()
    recorded = sorted(history.runs[0].everyone, key=lambda each: each.planned_s)
    heard_s = recorded[1].left_s - recorded[1].chunks[0][0]
    history.to_dataframe().to_csv(from_pandas := tmp_path / "pandas.csv")
    saved = [history.save(tmp_path / name)[0] for name in ("day.wbrun", "day.csv")]
    for path in [*saved, from_pandas]:
        specs = [*(load := Load.from_file(path)).request_specs()]
        times_s = [each.planned_s - recorded[0].planned_s for each in recorded]
        assert load.arrivals_s() == pytest.approx(times_s, abs=0.002)
        assert [(len(each.text), each.priority) for each in specs] == [(12, 2), (840, -1), (11, 0)]
        assert [each.tags for each in specs] == [{"plan": "paid", "x": "a,b=c"}, {}, {}]
        assert [each.hangs_up_s is None for each in specs] == [True, False, True]
        if path in saved:
            assert specs[1].hangs_up_s == pytest.approx(heard_s, abs=1e-3)
            assert [each.realtime for each in specs] == [True, True, False]


def test_a_text_that_looks_like_a_formula_comes_back_from_a_csv(simulated, tmp_path):
    result = workbench.bench(simulated, Load(requests=1, prompts=["- One, two."]))
    [spec] = Load.from_file(result.save(tmp_path / "run.csv")[0]).request_specs()
    assert spec.text == "- One, two."


def test_a_server_gets_what_a_row_sets_and_its_own_voice_for_one_that_it_lacks(trace):
    rows = [{"time": 0}, {"time": 0, "voice": "gone", "model": "m", "priority": 2, "tags": "a=b"}]
    with speech_server(answer) as server:
        server.reply_headers["x-request-id"] = "abc"
        result = workbench.bench(Endpoint(server.url), trace(rows))
        sent = sorted((body for *_, body in server.seen[-2:]), key=len)
        with pytest.raises(WorkbenchError, match="no such voice"):
            workbench.bench(Endpoint(server.url), trace(rows, voices=["gone"]))
        [chosen] = workbench.bench(Endpoint(server.url, model="mine"), trace(rows)).runs
    assert {"priority", "tags"}.isdisjoint(sent[0])
    assert [sent[1][key] for key in ("voice", "model", "priority")] == ["alloy", "m", 2]
    assert (sent[1]["tags"], result.figures["failed"]) == ({"a": "b"}, 0)
    assert [(r.id, r.model) for r in result.runs[0].requests] == [("abc", "tts-1"), ("abc", "m")]
    assert any("1 request for voice 'gone' had the default." in line for line in result.findings)
    assert {each.model for each in chosen.requests} == {"mine"}


def test_an_engine_speaks_a_traces_models_unless_one_is_under_test(trace, simulated):
    def models(names, **options):
        load = trace([{"time": 0, "model": name} for name in names])
        [run] = workbench.bench(simulated, load, **options).runs
        return [each.model for each in run.requests if not each.is_failed], len(
            run.load.trace.notes
        )

    assert models(["piper", "kokoro", "tts-9"]) == (["piper", "kokoro", "piper"], 1)
    assert models(["piper", "kokoro"], model="piper") == (["piper", "piper"], 1)
    assert models(["kokoro", "kokoro"]) == (["piper", "piper"], 1)


@pytest.mark.slow
def test_capacity_is_a_multiple_of_the_busiest_stretch(trace, tmp_path):
    engine = workbench.Engine("qwen3-tts-1.7b", device="sim:L4", threaded=False)
    load = trace([*range(0, 7200, 60), *[3630] * 8])
    with engine:
        found = workbench.capacity(engine, load, trial_s=4, trials=3)
        with pytest.raises(WorkbenchError, match="multiplies the trace"):
            workbench.capacity(engine, load.changed(speed=2))
        multiple, (low, high) = found.figures["multiple"], found.figures["multiple_range"]
        burst = trace([0] * 8)
        for copies, passes in ((multiple / 2, True), (multiple * 4, False)):
            [run] = workbench.bench(engine, burst.changed(copies=copies)).runs
            assert found.passes(run) == passes
    assert low <= multiple <= high
    assert f"{multiple:.3g} times this traffic" in found.verdict
    assert found.best.load.trace.start_s == 3630
    assert Result.open(found.save(tmp_path / "found.wbrun")[0]).verdict == found.verdict


@pytest.mark.slow
def test_sizing_grows_with_the_traffic(trace):
    load = trace(np.arange(0, 60, 0.5).tolist())
    few, many = (
        workbench.size("qwen3-tts-1.7b", "L4", load=load.changed(copies=n)) for n in (1, 500)
    )
    assert few.devices == 1 < many.devices
    assert many.listeners == pytest.approx(500 * few.listeners, rel=0.3)
    assert "500 times calls.jsonl" in many.verdict


def test_sizing_needs_listeners_or_a_trace(trace):
    with pytest.raises(WorkbenchError, match="or a trace"):
        workbench.size("piper", "L4")
    with pytest.raises(WorkbenchError, match="speed and copies"):
        workbench.size("piper", "L4", 5, load=trace([0], copies=2))
