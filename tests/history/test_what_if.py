"""Replays of a recorded minute under other settings, and the commands that ask for them."""

import json
import threading
import time
from collections import Counter
from datetime import datetime

import pytest
from typer.testing import CliRunner

import workbench
from tests.helpers import TEXT
from tests.history.helpers import SHORT, listen, put_load
from tests.simulation.machines import toy_machine
from workbench import WorkbenchError
from workbench.cli import app
from workbench.engine.history.writer import recording_to_disk
from workbench.lab.history.query import History


def record(engine, **load):
    """Its history of that load, and the id of the request that waited longest."""
    put_load(engine, prompts=[TEXT], **load)
    table = (result := engine.history()).to_dataframe()
    return result, table.id[table.wait_s.idxmax()]


def test_it_names_the_setting_that_helps_and_the_gain_is_that_of_really_changing_it(toy_engine):
    with toy_engine(policy="fcfs") as engine:
        result, worst = record(engine, requests=4, concurrency=4)
    answer = result.what_if(worst, device=toy_machine())
    before, *others = answer.trials
    best = min((each for each in others if each.kind == "setting"), key=lambda each: each.wait_s)
    assert best.change.startswith("the policy ")
    assert f"{best.change} would have cut its wait from" in answer.summary
    assert (answer.basis, answer.summary[:15]) == ("calibrated", "In simulation (")
    assert before.wait_s == pytest.approx(result.to_dataframe().wait_s.max(), rel=0.2)
    with toy_engine(policy=best.change.removeprefix("the policy ")) as engine:
        changed = record(engine, requests=4, concurrency=4)[0].to_dataframe().wait_s.max()
    assert changed < before.wait_s / 5
    assert best.wait_s == pytest.approx(changed, abs=0.1)


def test_in_overload_it_says_that_only_more_hardware_helps(toy_engine):
    with toy_engine(machine := toy_machine(slower=5)) as engine:
        result, worst = record(engine, requests=12, rate=8, timeout_s=5)
    answer = result.what_if(worst, device=machine)
    assert "more hardware" in answer.summary
    [even] = [each for each in answer.trials if each.change == "the policy round-robin"]
    assert even.wait_s > 4, "a caller who gave up waiting must be replayed as hearing it all"
    assert answer.trials[-1].change.endswith("replicas")
    assert "Simulated (calibrated)" in answer._repr_html_()


@pytest.mark.slow
def test_a_small_kv_pool_is_replayed_as_it_was_and_a_larger_one_is_advised():
    profile = {"stages": {"generation": {"engine": {"max_running_requests": 1}}}}
    with workbench.Engine("qwen3-tts", device="sim:L4", profile=profile, threaded=False) as engine:
        result, worst = record(engine, requests=8, concurrency=8)
    assert result.explain(worst).main_cause == "memory"
    summary = result.what_if(worst).summary
    assert "KV pool would have cut" in summary or "max_running_requests" in summary


@pytest.mark.slow
def test_an_overload_in_which_every_caller_left_is_replayed_and_counted_alike():
    with workbench.Engine("piper", device="cpu", dtype="float32") as engine:
        put_load(engine, prompts=[TEXT * 3], requests=64, concurrency=64, hang_up=1, timeout_s=0.7)
        result, troubles = (
            engine.history(),
            Counter(s.trouble for s in History.of(engine).find(limit=99)),
        )
    assert result.figures["failed"] == troubles["failed"] > 0
    table = result.to_dataframe()
    assert result.what_if(table.id[table.wait_s.idxmax()]).trials


def test_a_replay_that_does_not_reproduce_the_wait_claims_nothing(toy_engine):
    with toy_engine(toy_machine(slower=5)) as engine:
        result, worst = record(engine, requests=6, rate=8)
    faster = toy_machine(slower=0.2)
    assert "does not show what would have helped" in str(result.what_if(worst, device=faster))
    with pytest.raises(WorkbenchError, match=r"not in the catalog.*workbench calibrate"):
        result.what_if(worst)
    with pytest.raises(WorkbenchError, match="'cpu' is no simulated device"):
        result.what_if(worst, device="cpu")
    (cancel := threading.Event()).set()
    with pytest.raises(WorkbenchError, match="cancelled"):
        result.what_if(worst, device=faster, cancel=cancel)


def test_nothing_is_simulated_if_no_setting_could_matter(make_toy):
    engine = make_toy()
    engine.speak((t for t in [SHORT] if not time.sleep(0.6)), request_id="late text").result()
    late = engine.history().what_if("late text")
    assert (late.trials, "since its text came late" in late.summary) == ((), True)


@pytest.mark.slow
def test_a_real_minute_is_replayed_with_costs_from_its_own_steps():
    with workbench.Engine("piper", device="cpu", dtype="float32", policy="fcfs") as engine:
        put_load(engine, prompts=[TEXT * 4], requests=8, concurrency=8)
        table = (result := engine.history()).to_dataframe()
    answer = result.what_if(table.id[table.wait_s.idxmax()])
    assert answer.basis == "calibrated"
    assert "would have cut its wait" in answer.summary


def ask(*arguments):
    found = CliRunner().invoke(app, [*map(str, arguments)])
    return found.exit_code, found.stdout + str(found.exception or "")


def test_why_explains_an_id_or_a_moment_from_the_disk_or_a_saved_window(toy_engine, tmp_path):
    assert "No history has been recorded" in ask("why", "late")[1]
    with toy_engine(policy="fcfs") as engine, recording_to_disk(engine.recorder):
        engine.recorder._epoch_s -= 600  # a virtual clock runs ahead of the real one
        tags = {"plan": "free"}
        speeches = [engine.speak(TEXT, tags=tags, request_id=f"ahead{n}") for n in range(3)]
        listen(engine, [*speeches, engine.speak(SHORT, request_id="late")])
        moment = datetime.fromtimestamp(engine.recorder.now - 1)

    assert "It could not be replayed" in ask("why", "late")[1]
    assert ask("why", "%6Cate", "--no-what-if")[1].startswith("late, ")  # as a header has it
    toy_machine().save(machine := tmp_path / "machine.yaml")
    code, printed = ask("why", "late", "--device", f"sim:{machine}")
    assert code == 0
    assert "behind other requests (" in printed
    assert "of toy tagged plan=free" in printed
    assert "would have cut its wait" in printed
    found = json.loads(ask("why", "--at", f"{moment:%H:%M:%S}", "--no-what-if", "--json")[1])
    assert (found["id"], found["others"], found["what_if"]) == ("late", ["ahead2", "ahead1"], None)
    assert ask("why", "--at", f"{moment:%H:%M}", "--no-what-if")[0] == 0

    code, printed = ask("history", "--since", "1h", "-o", saved := tmp_path / "window.wbrun")
    assert (code, "4 requests from" in printed, "3 late" in printed) == (0, True, True)
    again = json.loads(ask("why", "late", "--file", saved, "--no-what-if", "--json")[1])
    assert again["summary"] == found["summary"]
    for arguments, problem in [
        (["other"], "No request with the id 'other' was recorded"),
        (["--at", "2001-01-01 10:00"], "No request was recorded at 2001-01-01 10:00"),
        (["--at", "noon"], "Bad time 'noon'"),
        ([], "Give a request's id, or a time"),
    ]:
        code, printed = ask("why", *arguments)
        assert (code != 0, problem in printed) == (True, True), printed
