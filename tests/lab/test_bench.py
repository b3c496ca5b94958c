import asyncio
import json
import signal
import threading
from dataclasses import replace

import pytest

import workbench
from tests.helpers import assert_empty
from workbench import Load, WorkbenchError
from workbench.lab import load_generator
from workbench.lab.frame_types import steps_in
from workbench.lab.progress import ProgressTracker
from workbench.lab.prompts import PROMPTS
from workbench.lab.targets import as_target
from workbench.sizes import MIB

SHORT = ["The boats lay still.", "It costs $5 at the harbour."]


def test_the_figures_agree_with_the_engines_own_records(piper):
    voices = ["en_US-ljspeech-medium", "en_US-john-medium"]
    load = Load(
        requests=6, warm_up=2, concurrency=3, prompts=SHORT, voices=voices, tokens_per_s=200
    )
    seen = []
    result = workbench.bench(piper, load, progress=lambda share, _: seen.append(share))
    f, [run] = json.loads(json.dumps(result.figures, allow_nan=False)), result.runs
    assert (seen == sorted(seen), seen[0], seen[-1]) == (True, 0, 1)
    assert (f["requests"], f["failed"], f["other_requests"], f["token"]) == (6, 0, 0, "chunk")
    assert {each.voice for each in run.requests} == set(voices)
    ours = {each.serial for each in run.requests}
    made = [row for step in steps_in(run.frames) for row in step["rows"] if row[0] in ours]
    assert f["x_realtime"] * f["wall_s"] == pytest.approx(sum(row[2] for row in made), rel=0.01)
    assert sum(phase["share"] for phase in f["phases"].values()) == pytest.approx(1)
    assert f["first_audible_s"]["p50"] >= f["first_audio_s"]["p50"] > 0
    assert f["peak_memory"]["kind"] == "ram"
    assert f["peak_memory"]["bytes"] >= max(x["memory"]["allocated_bytes"] for x in run.frames)
    assert_empty(piper)


def test_an_autoregressive_model_is_timed_by_the_frame_and_little_audio_is_kept(make_toy):
    result = workbench.bench(make_toy(), Load(requests=60, concurrency=20, prompts=SHORT))
    [run], f = result.runs, result.figures
    assert (f["token"], f["phases"]["generation"]["max_batch"] > 1) == ("frame", True)
    assert load_generator.KEPT_CLIPS <= len(run.clips) <= load_generator.KEPT_CLIPS + 1
    assert run.requests[run.worst].wait_s == max(each.wait_s for each in run.requests)


def test_a_run_that_keeps_no_audio_is_still_scored(make_toy):
    load = Load(requests=2, prompts=SHORT)
    run = load_generator.run_load(as_target(make_toy()), load, ProgressTracker(), keeps_audio=False)
    assert (run.clips, run.figures["failed"]) == ({}, 0)
    assert run.figures["first_audible_s"]["p95"] > 0


def test_a_full_queue_counts_as_failures(make_toy):
    load = Load(requests=12, concurrency=12, prompts=SHORT, tokens_per_s=20)
    f = workbench.bench(make_toy(max_requests=4), load).figures
    assert (f["failed"], f["first_audio_s"]["p50"]) == (8, None)
    assert "queue is full" in next(iter(f["errors"]))


def test_cancelling_keeps_what_has_ended_and_leaves_nothing_running(make_toy):
    engine, cancel = make_toy(), threading.Event()
    load = Load(requests=1000, rate=20, prompts=SHORT, tokens_per_s=50)
    result = workbench.bench(
        engine, load, cancel=cancel, progress=lambda share, _: share and cancel.set()
    )
    assert result.is_cancelled
    assert 0 < result.figures["requests"] < 1000
    assert f"cancelled with {len(result.runs[0].unfinished_s)} unfinished" in result.verdict
    assert_empty(engine)
    assert workbench.bench(engine, load, cancel=cancel).verdict.startswith("It was cancelled")


def test_it_runs_inside_an_event_loop_and_mistakes_show_at_once(make_toy):
    async def in_a_notebook():
        return workbench.bench(engine, Load(requests=1))

    engine = make_toy()
    assert asyncio.run(in_a_notebook()).figures["failed"] == 0
    for target, load, words in [
        (engine, Load(voices=["plain", "nobody"], requests=10_000), "nobody"),
        (engine, {"requests": 1}, "workbench.Load"),
        (engine, Load(burst=2), "open loop"),
        ("piper", None, "Engine or an Endpoint"),
        (make_toy(threaded=False), None, "threaded"),
    ]:
        with pytest.raises(WorkbenchError, match=words):
            workbench.bench(target, load)


def test_policies_get_the_same_traffic_and_the_engine_gets_its_own_back(piper):
    piper.policy, load = "round-robin", Load(requests=8, concurrency=8, prompts=PROMPTS[:2])
    result = workbench.compare(["fcfs", "deadline"], load, engine=piper)
    assert piper.policy == "round-robin"
    piper.policy = "deadline"
    fcfs, deadline = result.runs
    assert [r.audio_s for r in fcfs.requests] == pytest.approx(
        [r.audio_s for r in deadline.requests]
    )
    assert [{frame["policy"] for frame in run.frames} for run in result.runs] == [
        {"fcfs"},
        {"deadline"},
    ]
    assert result.table.columns == ["", "fcfs", "deadline"]
    worst = fcfs.requests[fcfs.worst]
    assert fcfs.worst_audio().duration_s == pytest.approx(worst.wait_s + worst.audio_s, abs=0.01)


def test_profiles_and_models_get_engines_of_their_own(make_toy, tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("chunks: {max_s: 0.16}\n")
    load = Load(requests=2, prompts=SHORT)
    runs = workbench.compare(
        [mine, "throughput", "toy", "toy"], load, model="toy", policy="fcfs"
    ).runs
    assert [run.name for run in runs] == ["mine.yaml", "throughput", "toy", "toy (2)"]
    assert [run.settings["policy"] for run in runs] == ["fcfs", "round-robin", "fcfs", "fcfs"]
    longest = [max(s for each in run.requests for _, s in each.chunks) for run in runs[:2]]
    assert longest == pytest.approx([0.16, 0.96])
    for contenders, words in [(["fcfs"], "Give 2 to"), (["fcfs", "dedline"], "Nearest: deadline")]:
        with pytest.raises(WorkbenchError, match=words):
            workbench.compare(contenders)


def budgets(result):
    """What each run's engine really had."""
    firsts = (run.frames[0]["budget"] for run in result.runs)
    return [(each["total_bytes"], each["parts"]["runtime"]) for each in firsts]


def test_profiles_run_under_the_engines_budget_and_settings_as_policies_do(make_toy, tmp_path):
    (greedy := tmp_path / "greedy.yaml").write_text("memory: 0.99")
    engine, ballast = make_toy(max_requests=7, policy="fcfs"), b"x" * (50 * MIB)
    engine.memory = engine.snapshot().budget.least_bytes + 5 * MIB
    before, load = engine.settings, Load(requests=2, prompts=SHORT)
    result = workbench.compare(["deadline", "throughput", "elastic", greedy], load, engine=engine)
    assert (result.problem, len(ballast)) == ("", 50 * MIB)
    assert budgets(result) == [(engine.memory, engine.snapshot().budget.parts["runtime"])] * 4
    assert [(run.settings["policy"], run.settings["max_requests"]) for run in result.runs] == [
        (policy, 7) for policy in ("deadline", "round-robin", "fcfs", "fcfs")
    ]
    assert [run.settings.get("chunks") for run in result.runs[:2]] == [None, {"first_s": 2}]
    assert (engine.settings, engine.policy) == (before, "fcfs")
    with pytest.raises(WorkbenchError, match=r"deadline would run .* without memory"):
        workbench.compare(["throughput", "deadline"], load, engine=engine, memory=0.5)


@pytest.mark.parametrize("key", ["model", "profile"])
def test_engines_of_their_own_get_one_budget_whatever_the_earlier_ones_left(
    make_toy, tmp_path, key
):
    (base := tmp_path / "base.yaml").write_text("model: toy\ndevice: cpu\nmemory: 0.9")
    (small := tmp_path / "small.yaml").write_text("memory: 0.8")
    left = []
    result = workbench.compare(
        ["fcfs", "throughput", "toy", small],
        Load(requests=2, prompts=SHORT),
        progress=lambda _, note: "loading" in note and left.append(b"x" * (20 * MIB)),
        **{key: base},
    )
    *equal, (own, runtime) = budgets(result)
    total = result.runs[0].frames[0]["memory"]["total_bytes"]
    assert (equal, own) == ([(round(0.9 * total), runtime)] * 3, round(0.8 * total))
    assert sum("memory: 0.8" in line for line in result.findings) == 1


def test_a_second_engine_that_the_first_would_crowd_out_is_refused(make_toy, monkeypatch):
    engine, load = make_toy(), Load(requests=1, prompts=SHORT)
    state = engine.snapshot()
    models = {"toy": replace(state.models["toy"], loaded_bytes=state.memory.total_bytes // 2)}
    monkeypatch.setattr(engine, "snapshot", lambda: replace(state, models=models))
    with pytest.raises(WorkbenchError, match=r"elastic needs an engine of its own.*unfair"):
        workbench.compare(["deadline", "elastic"], load, engine=engine)
    assert len(workbench.compare(["deadline", "throughput"], load, engine=engine).runs) == 2


@pytest.mark.slow
def test_the_listening_check_hears_speech_that_has_got_worse(piper, monkeypatch):
    load = Load(requests=2, prompts=SHORT)
    good = workbench.bench(piper, load)
    good.check_listening()
    assert good.figures["word_error_rate"] <= 0.2  # so "$5" and "harbour" are no errors
    assert len(good.runs[0].listening.transcripts) == 2

    def flac_backwards(audio, to_flac=load_generator.to_flac):
        return to_flac(workbench.AudioChunk(audio.samples[::-1].copy(), audio.sample_rate))

    monkeypatch.setattr(load_generator, "to_flac", flac_backwards)
    (bad := workbench.bench(piper, load)).check_listening()
    assert bad.figures["word_error_rate"] > 0.6


@pytest.mark.timeout(20)
def test_ctrl_c_ends_a_run_even_if_the_system_hands_it_to_another_thread():
    tracker = ProgressTracker()

    async def work():
        await asyncio.sleep(0.05)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        for _ in range(500):
            await asyncio.sleep(0 if tracker.is_cancelled else 0.01)
        stopped.append(tracker.is_cancelled)

    stopped = []
    with pytest.raises(KeyboardInterrupt):
        tracker.run(work())
    assert stopped == [True]
