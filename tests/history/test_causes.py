"""Each cause of a wait is planted, and must be the one that is named."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from tests.helpers import TEXT, wait_until
from tests.history.helpers import SHORT, assert_adds_up, listen, put_load, slow_down
from tests.simulation.machines import toy_machine
from tests.toy import Toy, ToyRunner
from workbench import WorkbenchError
from workbench.engine.history.stalls import StallWatcher
from workbench.engine.request_table import RequestTable
from workbench.lab.why.causes import Span, _first_ranked
from workbench.lab.why.explanation import explain
from workbench.models.catalog import CATALOG
from workbench.scheduler.records import Arrival, Journal


def hear(speech):
    """A listener's own account: its wait for the first chunk, and all of its gaps."""
    start_s = dry_at_s = speech._request.submitted_s
    waited_s = 0.0
    for chunk in speech:
        now_s = speech._request.table.clock()
        waited_s += max(0.0, now_s - dry_at_s)
        dry_at_s = max(dry_at_s, now_s) + chunk.duration_s
    assert dry_at_s > start_s
    return waited_s


def explained(engine, speech, waited_s=None):
    found = engine.history().explain(speech.id)
    if waited_s is not None:
        assert sum(found.causes.values()) == pytest.approx(waited_s, rel=0.05)
    return found


def test_text_that_comes_late_is_named_for_first_audio_and_for_a_gap(make_toy):
    def late_start():
        time.sleep(0.7)
        yield SHORT

    def late_middle():
        yield "Hi. And"
        time.sleep(1.0)
        yield " then."

    engine = make_toy()
    first = engine.speak(late_start())
    found = explained(engine, first, hear(first))
    assert (found.main_cause, [wait.name for wait in found.waits]) == ("late_text", ["first audio"])
    assert found.causes["late_text"] > 0.65
    assert found.summary.endswith("mainly because its text came late.")
    second = engine.speak(late_middle())
    found = explained(engine, second, hear(second))
    gap = max(found.waits, key=lambda wait: wait.seconds)
    assert (found.main_cause, gap.name, next(iter(gap.causes))) == ("late_text", "gap", "late_text")


def test_a_slow_model_is_put_down_to_its_own_steps_and_their_phase(make_toy, monkeypatch):
    engine = make_toy()
    slow_down(monkeypatch, "condition", 0.7)
    speech = engine.speak(SHORT)
    found = explained(engine, speech, hear(speech))
    assert found.main_cause == "own_steps"
    assert found.details["own_steps"].endswith("mostly of conditioning")


def test_a_wait_behind_others_counts_their_steps_and_names_their_model_and_tag(toy_engine):
    with toy_engine(policy="fcfs") as engine:
        ahead = engine.speak(TEXT, tags={"team": "<batch>"})
        behind = engine.speak(SHORT)
        listen(engine, [ahead, behind])
        result = engine.history()
    found, steps = result.explain(behind.id), result.to_dataframe("steps")
    before = [behind.serial in serials for serials in steps.serials].index(True)
    assert before > 50
    assert found.main_cause == "other_requests"
    assert f"({before} steps of toy tagged team=<batch>)" in found.summary
    assert found.summary.startswith("In simulation (")
    assert "team=&lt;batch&gt;" in found._repr_html_()
    assert result.explain(ahead.id).main_cause == "own_steps"


def test_a_machine_at_capacity_is_named(toy_engine):
    with toy_engine(toy_machine(slower=3)) as engine:
        speeches = [engine.speak(TEXT) for _ in range(40)]
        listen(engine, speeches)
        result = engine.history()
    table = result.to_dataframe()
    assert result.explain(table.id[table.first_audio_s.idxmax()]).main_cause == "capacity"
    assert result.explain(table.id[table.first_audio_s.idxmin()]).main_cause != "capacity"


def test_a_wait_for_memory_is_named():
    with workbench.Engine("piper", device="sim:T4", threaded=False) as engine:
        causes = []
        for budget in (None, engine.snapshot().budget.least_bytes):
            engine.memory, engine.policy = budget, "round-robin"
            speeches = [engine.speak(TEXT * 2) for _ in range(12)]
            listen(engine, speeches)
            result = engine.history()
            causes.append([result.explain(each.id).main_cause for each in speeches])
    assert "memory" not in causes[0]
    assert "memory" in causes[1]


def test_a_wait_for_the_kv_pool_is_named():
    stages = {"generation": {"engine": {"max_running_requests": 1}}}
    profile = {"models": {"qwen3-tts": {"stages": stages}}}
    with workbench.Engine("qwen3-tts", device="sim:L4", profile=profile, threaded=False) as engine:
        speeches = [engine.speak(TEXT * 2) for _ in range(12)]
        listen(engine, speeches)
        result = engine.history()
    table = result.to_dataframe()
    found = result.explain(table.id[table.first_audio_s.idxmax()])
    assert found.main_cause == "memory"
    assert "memory or the KV pool" in found.summary


def test_a_load_is_named_for_the_request_that_needed_it(make_toy, monkeypatch):
    class Slow(Toy):
        pass

    workbench.register_model("slow", Slow)
    monkeypatch.setitem(CATALOG, "slow", CATALOG.pop("slow"))
    engine = make_toy()
    start = ToyRunner.__init__
    monkeypatch.setattr(ToyRunner, "__init__", lambda *given: time.sleep(0.7) or start(*given))
    speech = engine.speak(SHORT, model="slow")
    assert explained(engine, speech, hear(speech)).main_cause == "loading"
    again = engine.speak(SHORT, model="slow")
    hear(again)
    assert "loading" not in explained(engine, again).causes


def test_a_slow_reader_is_named(make_toy):
    engine = make_toy()
    speech = engine.speak(TEXT)
    first = next(speech)
    time.sleep(first.duration_s + 0.6)
    speech.result()
    found = explained(engine, speech)
    assert found.main_cause == "slow_reader"
    assert found.causes["slow_reader"] > 0.55


STOPPED = """
import json, time, workbench
from tests.toy import Toy, ToyRunner

def condition(self, batch, real=ToyRunner.condition):
    print("in a step", flush=True)
    input()
    real(self, batch)

workbench.register_model("toy", Toy)
with workbench.Engine("toy", device="cpu") as engine:
    ToyRunner.condition = condition
    (speech := engine.speak("Good morning.")).result()
    time.sleep(0.2)
    print(json.dumps(engine.history().explain(speech.id).view()))
"""


@pytest.mark.slow
def test_a_process_that_was_stopped_in_a_step_is_not_blamed_on_the_step():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", STOPPED], **pipes) as child:
        assert child.stdout.readline() == "in a step\n"
        time.sleep(0.1)
        os.kill(child.pid, signal.SIGSTOP)
        time.sleep(1.5)
        os.kill(child.pid, signal.SIGCONT)
        found = json.loads(child.communicate("\n")[0])
    assert found["main_cause"] == "not_running"
    assert found["causes"][0]["seconds"] > 1.3


@pytest.mark.parametrize(("cpu_s", "stalls"), [(0.0, 1), (100.0, 0)])
def test_a_late_watcher_blames_the_machine_only_if_no_cpu_was_used(monkeypatch, cpu_s, stalls):
    """Code that holds the interpreter's lock also keeps it from waking."""
    ticks = []

    def clock():
        ticks.append(None)
        return 0.05 * len(ticks) + (100 if len(ticks) > 2 else 0)

    used = SimpleNamespace(process_time=lambda: cpu_s if len(ticks) > 2 else 0.0)
    monkeypatch.setattr("workbench.engine.history.stalls.time", used)
    StallWatcher(table := RequestTable(Journal(), clock))
    table.journal.append(Arrival(1, 0.0, "toy", True))
    wait_until(lambda: len(ticks) > 2)
    table.close()
    wait_until(lambda: len(table.journal.since(0)[0]) == 1 + stalls)
    time.sleep(0.05)
    assert [each.cause for each in table.journal.since(0)[0][1:]] == ["not_running"] * stalls


def test_a_refusal_and_a_failure_are_explained(make_toy, monkeypatch):
    engine = make_toy(max_requests=1, threaded=False)
    running = engine.speak(SHORT)
    with pytest.raises(workbench.QueueFullError):
        engine.speak(SHORT, request_id="refused")
    monkeypatch.setattr("tests.toy.ToyRunner.generate", lambda *_: 1 / 0)
    with pytest.raises(WorkbenchError):
        running.result()
    result = engine.history()
    assert result.explain("refused").main_cause == "capacity"
    assert result.explain("refused").summary.startswith("It was refused")
    assert result.explain(running.id).summary.startswith("It failed (the model or the machine")
    assert result.figures["failed"] == 2
    with pytest.raises(WorkbenchError, match="No request here has the id 'other'"):
        result.explain("other")


def test_with_replicas_only_the_steps_of_its_own_replica_held_it_up(toy_engine):
    with toy_engine(policy="fcfs", replicas=2) as engine:
        texts = {"long": TEXT * 2, "short": TEXT, "third": SHORT}
        speeches = [engine.speak(text, tags={"is": name}) for name, text in texts.items()]
        listen(engine, speeches)
        result = engine.history()
    steps = result.to_dataframe("steps")
    homes = {serials[0]: home for serials, home in zip(steps.serials, steps.replica, strict=True)}
    assert [homes[each.serial] for each in speeches] == [0, 1, 0]
    assert (
        result.explain(speeches[2].id)
        .details["other_requests"]
        .endswith("steps of toy tagged is=long")
    )


@pytest.mark.parametrize("policy", ["deadline", "round-robin", "fcfs"])
def test_in_a_lab_run_and_its_history_the_parts_add_up_for_every_request(toy_engine, policy):
    load = {"rate": 4, "requests": 24, "seed": 3, "prompts": [SHORT, TEXT], "hang_up": 0.2}
    with toy_engine(toy_machine(slower=2), policy=policy) as engine:
        lab_run = put_load(engine, **load)
        [recorded] = engine.history().runs
    waits_s = [[each.waited_s for each in run.requests] for run in (lab_run, recorded)]
    assert waits_s[1][-24:] == pytest.approx(waits_s[0], rel=0.05)
    for run in (lab_run, recorded):
        assert len(run.requests) >= 24
        for request in run.requests:
            found = explain(run, request)
            assert_adds_up(found, request)
            assert found.causes.get("unrecorded", 0) <= 0.05 * request.waited_s


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(-2, 12), st.integers(-2, 12), st.integers(0, 5))))
def test_each_moment_goes_to_the_first_cause_that_holds(drawn):
    spans = [Span(a, b, rank, "") for a, b, rank in [*drawn, (0, 10, 9)]]
    parts = list(_first_ranked(spans, 0, 10))
    ranks = [part.rank for part in parts for _ in range(part.start_s, part.end_s)]
    assert ranks == [min(s.rank for s in spans if s.start_s <= at < s.end_s) for at in range(10)]


def test_a_refusal_that_is_not_for_load_is_not_blamed_on_capacity(make_toy):
    error = workbench.QueueFullError("A visitor has 2 requests at once.")
    (engine := make_toy()).recorder.refused("limited", model="toy", chars=5, error=error)
    assert engine.history().explain("limited").main_cause == "refused"
    assert engine.history().what_if("limited").summary.startswith("It was not refused for load")


def test_a_step_that_has_not_ended_is_not_blamed_on_the_host(make_toy, monkeypatch):
    real, started, may_end = ToyRunner.condition, threading.Event(), threading.Event()

    def held(self, batch):
        started.set()
        may_end.wait(30)
        return real(self, batch)

    (engine := make_toy()).speak(SHORT).result()
    monkeypatch.setattr(ToyRunner, "condition", held)
    speech = engine.speak(SHORT)
    assert started.wait(30)
    time.sleep(0.7)
    meanwhile = engine.history()
    may_end.set()
    assert meanwhile.explain(speech.id).main_cause == "not_known_yet"
    assert meanwhile.what_if(speech.id).summary.startswith("It is still waiting")
    speech.result()
    assert engine.history().explain(speech.id).main_cause == "own_steps"


def test_a_run_from_before_format_3_does_not_claim_that_the_machine_had_room(toy_engine):
    with toy_engine(policy="fcfs") as engine:
        listen(engine, [engine.speak(TEXT), engine.speak(SHORT)])
        [run] = engine.history().runs
    behind = run.requests[-1]
    assert "too old" not in explain(run, behind).summary
    assert "too old to say" in explain(run, behind.model_copy(update={"id": ""})).summary
