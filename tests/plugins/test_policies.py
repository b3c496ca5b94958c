"""A user's own scheduling policy."""

import dataclasses
import gc
import itertools
import sys
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from tests import toy
from tests.helpers import TEXT, assert_empty, run_dry
from tests.scheduler.simulation import Caller, Simulation, autoregressive, windowed
from workbench import WorkbenchError
from workbench.plugins import Choice, PolicyInput, RequestView, deadline
from workbench.scheduler.policies import POLICIES

LOAD = workbench.Load(requests=4, concurrency=4, warm_up=0)


def shortest_first(state):
    order = sorted(state.ready, key=lambda request: request.remaining_s)
    return Choice("the shortest text goes first", order[0])


@pytest.fixture
def registered():
    workbench.register_policy("mine", shortest_first)
    yield "mine"
    del POLICIES["mine"]


def order_of_ending(engine):
    speeches = {count: engine.speak("Word. " * count) for count in (5, 1, 3)}
    steps = run_dry(engine)
    return sorted(speeches, key=lambda count: speeches[count]._request.ended_s), steps


def test_a_function_decides_the_order_and_its_reason_is_recorded(make_toy):
    order, steps = order_of_ending(engine := make_toy(policy=shortest_first, threaded=False))
    assert order == [1, 3, 5]
    assert {(s.policy, s.reason) for s in steps} == {
        ("shortest_first", "the shortest text goes first")
    }
    assert engine.policy == engine.snapshot().policy == "shortest_first"
    assert engine.policies == ["deadline", "round-robin", "fcfs", "shortest_first"]
    engine.policy = "fcfs"
    assert order_of_ending(engine)[0] == [5, 1, 3]
    engine.policy = "shortest_first"
    assert order_of_ending(engine)[0] == [1, 3, 5]
    assert make_toy().policies == ["deadline", "round-robin", "fcfs"]


def test_a_registered_name_works_in_an_engine_and_in_a_profile(make_toy, registered, tmp_path):
    (path := tmp_path / "mine.yaml").write_text("policy: mine\n")
    for options in ({"policy": "mine"}, {"profile": path}, {"profile": {"policy": shortest_first}}):
        engine = make_toy(threaded=False, **options)
        assert (engine.policy, order_of_ending(engine)[0]) == ("mine", [1, 3, 5])


def test_two_functions_of_one_name_stay_apart(make_toy):
    def pick(index):
        return lambda state: Choice(f"number {index}", state.ready[index])

    oldest, newest = (make_toy(policy=pick(index), threaded=False) for index in (0, -1))
    gc.collect()
    assert oldest.policy != newest.policy
    for engine, order in ((oldest, [5, 1, 3]), (newest, [3, 1, 5])):
        engine.retune(engine.settings)  # as the lab does, by name
        assert order_of_ending(engine)[0] == order


def test_an_object_with_state_can_be_a_policy(make_toy):
    @dataclasses.dataclass(slots=True)
    class Counting:
        calls: int = 0

        def __call__(self, state):
            self.calls += 1
            return deadline(state)

    engine = make_toy(policy=(policy := Counting()), threaded=False)
    engine.speak(TEXT)
    assert len(run_dry(engine)) == policy.calls > 0
    assert engine.policy == "Counting"


def assign(state):
    state.ready[0].remaining_s = 0


def abort_and_choose(state):
    abort_and_choose.engine.abort("spare")
    return Choice("aborted", state.ready[-1])


@pytest.mark.parametrize(
    ("policy", "says"),
    [
        (lambda state: 1 / 0, "raised ZeroDivisionError: division by zero"),
        (lambda state: sys.exit(3), "raised SystemExit"),
        (lambda state: None, "returned None, which is not a Choice"),
        (lambda state: state.ready[0], "returned <request 1 of toy: conditioning>, which is not"),
        (lambda state: Choice("why", 1), "chose 1, which is not one of the ready requests"),
        (lambda state: Choice(state.ready[0], "why"), "as its reason"),
        (lambda state: Choice("", state.ready[0]), "gave '' as its reason"),
        (lambda state: Choice("why", state.ready[0], ["x"]), "chose 'x', which is not one"),
        (lambda state: Choice("why", state.ready[0], 7), "raised TypeError"),
        (lambda state: Choice("why", state.ready[0], (1 / 0 for _ in "x")), "ZeroDivisionError"),
        (lambda state: Choice("why", state.ready[0], budget_s="long"), "raised TypeError"),
        (lambda state: state.ready.sort(), "raised AttributeError"),
        (assign, "raised AttributeError"),
        (abort_and_choose, "raised KeyError"),
    ],
)
def test_a_broken_policy_gets_a_clear_error_and_loses_no_request(make_toy, caplog, policy, says):
    engine = abort_and_choose.engine = make_toy(threaded=False)
    expected = [engine.speak(TEXT, seed=seed).result().samples for seed in range(2)]
    engine = abort_and_choose.engine = make_toy(policy=policy, threaded=False)
    name, speeches = engine.policy, [engine.speak(TEXT, seed=seed) for seed in range(2)]
    spare = engine.speak(TEXT, request_id="spare")
    assert all(map(np.array_equal, (speech.result().samples for speech in speeches), expected))
    assert engine.policy_error.startswith(f"The policy {name!r} ")
    assert says in engine.policy_error
    assert [record.getMessage() for record in caplog.records] == [engine.policy_error]
    assert engine.policy == "deadline"
    spare.abort()
    assert_empty(engine)
    engine.policy = "fcfs"
    assert engine.policy_error is None


def test_a_request_that_has_ended_cannot_be_chosen(make_toy):
    kept = []

    def always_the_first(state):
        kept.append(state.ready[0])
        return Choice("it was first", kept[0])

    engine = make_toy(policy=always_the_first)
    assert all(engine.speak("Hello.").result().duration_s for _ in range(2))
    assert "chose <request 1 of toy" in engine.policy_error


def test_the_input_is_documented_and_holds_only_plain_values(make_toy):
    names, seen = [name for name in dir(RequestView) if not name.startswith("_")], []

    def look(state):
        seen.extend(getattr(request, name) for request in state.ready for name in names)
        return deadline(state)

    make_toy(policy=look).speak(TEXT).result()
    assert all(isinstance(value, int | float | str | list | MappingProxyType) for value in seen)
    assert len(seen) > len(names)
    assert all(getattr(RequestView, name).__doc__ for name in names)
    assert all(getattr(RequestView, name).fset is None for name in names)


@pytest.mark.parametrize(
    ("name", "function", "says"),
    [
        ("deadline", shortest_first, "built-in policy"),
        ("<b>", shortest_first, "cannot name a policy"),
        (shortest_first, "swapped", "cannot name a policy"),
        ("mine", "fcfs", "Give a plain function"),
        ("mine", lambda: None, "takes one PolicyInput"),
    ],
)
def test_a_bad_registration_is_refused(name, function, says):
    with pytest.raises(WorkbenchError, match=says):
        workbench.register_policy(name, function)
    assert list(POLICIES) == ["deadline", "round-robin", "fcfs"]


def test_an_unknown_policy_is_refused_and_the_old_one_stays(make_toy):
    engine = make_toy(policy="fcfs")
    for wrong, says in (("mine", "Unknown policy 'mine'.*register_policy"), (3, "plain function")):
        with pytest.raises(WorkbenchError, match=says):
            engine.policy = wrong
    assert engine.policy == "fcfs"


@pytest.mark.parametrize("is_running", [True, False])
def test_compare_takes_functions_names_and_dicts(make_toy, registered, is_running):
    where = {"engine": make_toy(policy="fcfs")} if is_running else {"model": toy.Toy}
    newest = lambda state: Choice("the newest", state.ready[-1])  # noqa: E731
    contenders = ["mine", newest, {"chunks": {"first_s": 0.9}, "policy": "round-robin"}]
    result = workbench.compare(contenders, LOAD, **where)
    mine, custom, chunked = result.runs
    assert (mine.name, chunked.name) == ("mine", "chunks.first_s=0.9, policy=round-robin")
    assert custom.name == custom.settings["policy"]
    for run, reason in ((mine, "the shortest text goes first"), (custom, "the newest")):
        events = [event for frame in run.frames for event in frame["events"]]
        assert {event["reason"] for event in events if event["kind"] == "step"} == {reason}
    assert min(request.chunks[0][1] for request in chunked.requests) > 0.9
    assert max(request.chunks[0][1] for request in mine.requests) < 0.9
    assert not is_running or where["engine"].policy == "fcfs"


def test_the_lab_never_files_the_fallbacks_figures_under_a_broken_policy(make_toy):
    def broken(state):
        raise ValueError("no idea")

    result = workbench.compare(["fcfs", broken], LOAD, engine=make_toy())
    assert [run.name for run in result.runs] == ["fcfs"]
    assert "raised ValueError: no idea" in result.problem
    with pytest.raises(WorkbenchError, match="no idea"):
        workbench.bench(make_toy(policy=broken), LOAD)


@settings(max_examples=40)
@given(st.randoms(use_true_random=False), st.integers(1, 12))
def test_any_choice_among_ready_requests_serves_them_all_within_the_limits(rng, count):
    def erratic(state):
        required, optional = (rng.choices(state.ready, k=rng.randrange(20)) for _ in range(2))
        return Choice("chance", rng.choice(state.ready), required, optional, rng.random())

    def watch(plan):
        limits = plan.spec.limits[plan.phase]
        assert len(plan.batch) <= limits.max_requests
        assert sum(plan.batch.values()) <= limits.max_units
        assert all((r.spec, r.phase) == (plan.spec, plan.phase) for r in plan.batch)

    machines = itertools.cycle([windowed(), autoregressive(pool_tokens=100)])
    callers = [Caller(next(machines), [4, 6], at_s=n / 50) for n in range(count)]
    simulation = Simulation(callers, erratic).run(watch)
    assert simulation.scheduler.policy_error is None
    assert all(caller.outcome == "finished" for caller in callers)


@pytest.mark.slow
def test_the_docs_example_runs_and_they_name_all_of_the_interface(capsys):
    page = (Path(__file__).parents[2] / "docs" / "policies.md").read_text()
    for example in page.split("```python")[1:]:
        exec(example.split("```")[0], {})
    assert "shortest_first" in capsys.readouterr().out
    names = [field.name for kind in (PolicyInput, Choice) for field in dataclasses.fields(kind)]
    names += [name for name in dir(RequestView) if not name.startswith("_")]
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.slow
def test_tuning_tries_a_plugin_passes_over_a_broken_one_and_says_what_the_profile_needs(make_toy):
    engine, tried = make_toy(), set()
    engine.policy = lambda state: tried.add("broken")
    engine.policy = lambda state: tried.add("good") or deadline(state)
    engine.policy = shortest_first
    name = engine.policy  # it has a number if the docs' example is still in memory
    load = workbench.Load(prompts=["Go on."])
    result = workbench.capacity(engine, load, trial_s=1, trials=1, tune=True)
    assert (tried, result.problem) == ({"broken", "good"}, "")
    assert "# The model toy is a plugin: register or install it first.\n" in result.profile
    assert (engine.policy, engine.policy_error) == (name, None)
    assert name.startswith("shortest_first")


def test_a_function_is_never_taken_for_a_later_one_of_its_name(make_toy):
    def mine(state):
        return Choice("old", state.ready[0])

    engine = make_toy(policy=mine, threaded=False)
    workbench.register_policy("mine", shortest_first)
    try:
        engine.policy = mine
        assert {step.reason for step in order_of_ending(engine)[1]} == {"old"}
    finally:
        del POLICIES["mine"]
