"""The search runs against a machine whose capacity is known, so that no test here is timed."""

import threading

import pytest

import workbench
from tests.helpers import assert_empty, loaded_runner
from tests.lab.test_scoring import request_result
from workbench import Endpoint, Load, WorkbenchError
from workbench.lab import search
from workbench.lab.run import Run
from workbench.scheduler.work import Phase

NOWHERE = Endpoint("http://127.0.0.1:1")  # which `pretend` keeps from being called


@pytest.fixture
def pretend(monkeypatch):
    """Beyond `holds()` requests a second, first audio is late or streams stutter."""

    def pretend_(holds, alone_s=0.1, stutters=False):
        def run_load(target, load, tracker, name, **_):
            tracker.report(1)
            load_share = (load.rate or 0) / holds()
            wait_s = alone_s * (1 + load_share) + 2 * (load_share > 1 and not stutters)
            gap_s = 4 + (load_share > 1 and stutters)
            starts = [n / (load.rate or 4) for n in range(20)]
            requests = [
                request_result([(s + wait_s, 4), (s + wait_s + gap_s, 4)], planned_s=s)
                for s in starts
            ]
            blank = {
                "started": "",
                "settings": {},
                "hardware": {},
                "warm_up": [],
                "frames": [],
                "unfinished_s": [],
            }
            flags = {"is_noise": False, "is_cancelled": tracker.is_cancelled, "peak_bytes": None}
            return Run(name=name, load=load, requests=requests, **blank, **flags)

        monkeypatch.setattr(search, "run_load", run_load)

    return pretend_


@pytest.mark.parametrize("holds", [0.3, 2, 4.5, 40, 900])
@pytest.mark.parametrize("stutters", [False, True])
def test_it_finds_the_highest_load_that_meets_the_target(pretend, holds, stutters):
    pretend(lambda: holds, stutters=stutters)
    f = workbench.capacity(NOWHERE, trials=14).figures
    assert 0.96 * holds <= f["capacity_per_s"] <= holds
    assert f["listeners"] == pytest.approx(8 * f["capacity_per_s"])
    assert all(p["meets_target"] == (p["rate"] <= holds) for p in f["curve"][1:])
    assert f["missed_per_s"] > holds


def test_it_says_when_it_found_no_limit_or_no_capacity(pretend):
    pretend(lambda: 10**6)
    assert "at least" in workbench.capacity(NOWHERE, trials=2).verdict
    pretend(lambda: 900)
    assert workbench.capacity(NOWHERE).figures["capacity_per_s"] > 700
    coarse = workbench.capacity(NOWHERE, trials=3)
    assert ("at least" in coarse.verdict, "It misses at" in coarse.findings[0]) == (True, True)
    pretend(lambda: 0.01)
    assert "the lightest load tried" in workbench.capacity(NOWHERE, trials=1).findings[0]
    pretend(lambda: 5, alone_s=0.6)
    result = workbench.capacity(NOWHERE)
    assert (result.figures["capacity_per_s"], len(result.runs)) == (0, 1)
    assert "alone misses" in result.findings[0]
    assert workbench.capacity(NOWHERE, target_s=1.5).figures["capacity_per_s"] > 4


def test_a_cancelled_search_keeps_its_points(pretend):
    pretend(lambda: 5)
    cancel = threading.Event()
    result = workbench.capacity(
        NOWHERE, cancel=cancel, progress=lambda share, _: share > 0.4 and cancel.set()
    )
    assert (result.is_cancelled, len(result.runs)) == (True, 3)


def test_tuning_writes_the_settings_that_hold_more(pretend, make_toy, tmp_path):
    def holds():
        batch = loaded_runner(engine).spec.limits[Phase.VOCODER].max_requests
        gain = 2 if (engine.policy, batch) == ("round-robin", 8) else 1
        return 3 * gain * (1.3 if engine.policy == "round-robin" else 1)

    engine = make_toy()
    pretend(holds)
    result = workbench.capacity(engine, tune=True, trials=8)
    assert 2.8 < result.figures["untuned_per_s"] <= 3 < 7 < result.figures["capacity_per_s"]
    assert (holds(), engine.settings.models) == (3, {})
    [path] = result.save(tmp_path / "tuned.yaml")
    with workbench.Engine(path, device="cpu") as engine:
        assert holds() == pytest.approx(7.8)


def test_tuning_keeps_the_settings_when_none_is_better(pretend, make_toy):
    engine = make_toy()
    pretend(lambda: 3)
    missed = workbench.capacity(engine, trials=12).figures["missed_per_s"]
    pretend(lambda: missed if engine.policy == "fcfs" else 3)  # enough to win a trial, and no more
    result = workbench.capacity(engine, tune=True, trials=12)
    note = "# The model toy is a plugin: register or install it first.\n"
    assert result.figures["profile"] == f"{note}format: 1\nmodel: toy\ndevice: cpu\n"
    assert "No other setting" in " ".join(result.findings)
    cancel = threading.Event()
    stop = {"cancel": cancel, "progress": lambda share, _: share > 0.4 and cancel.set()}
    result = workbench.capacity(make_toy(), tune=True, **stop)
    assert (result.figures["profile"], "No other" in " ".join(result.findings)) == (None, False)


def test_a_real_search_names_the_bottleneck(make_toy, monkeypatch):
    engine = make_toy()
    runner, vocode = loaded_runner(engine), loaded_runner(engine).vocode
    monkeypatch.setattr(runner, "vocode", lambda b: threading.Event().wait(0.02) or vocode(b))
    result = workbench.capacity(
        engine, Load(prompts=["Hi there."]), target_s=30, trial_s=1, trials=1
    )
    assert result.figures["bottleneck"] == "vocoder"
    assert len(result.runs[1].warm_up) >= 8
    assert_empty(engine)


def test_bad_searches_are_refused():
    for given, words in [
        ({"load": Load(rate=2)}, "sets the pace"),
        ({"target_s": 0}, "Bad target_s"),
        ({"trials": 1.5}, "Bad trials"),
        ({"tune": True}, "our own engine"),
    ]:
        with pytest.raises(WorkbenchError, match=words):
            workbench.capacity(NOWHERE, **given)
