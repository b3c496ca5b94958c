"""Priorities under `deadline`, on a fake clock. Each control gives all requests the same one."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scheduler.simulation import Caller, Simulation, autoregressive, segmented, windowed
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.policies import deadline
from workbench.scheduler.policy import Choice
from workbench.scheduler.priority import PRIORITY_PATIENCE_S

# What requests wait for: a machine, the bytes of memory, and whether they have listeners.
QUEUES = {
    "capacity": (lambda: windowed(8), math.inf, True),
    "capacity, whole segments": (lambda: segmented(1), math.inf, True),
    "capacity, autoregressive": (lambda: autoregressive(5), math.inf, True),
    "memory": (lambda: windowed(4), 60_000, True),
    "the KV pool": (lambda: autoregressive(2, pool_tokens=110), math.inf, True),
    "a model that is too slow": (lambda: autoregressive(8, pool_tokens=260), math.inf, True),
    "no listener": (lambda: windowed(8), math.inf, False),
    "no listener, memory": (lambda: windowed(8), 60_000, False),
    "no listener, the KV pool": (lambda: autoregressive(2, pool_tokens=110), math.inf, False),
}
SLOW_TO_START = ("capacity, autoregressive", "a model that is too slow")


def run(callers, capacity_bytes=math.inf, seed=0, policy="deadline"):
    simulation = Simulation(callers, policy, noise=0.1, seed=seed)
    simulation.scheduler.memory.capacity_bytes = capacity_bytes
    return simulation.run()


def started_s(caller):
    return caller.request.playback.started_s


@pytest.mark.parametrize("queue", QUEUES)
def test_a_higher_priority_passes_a_queue(queue):
    def count_passed(priority):
        make, capacity_bytes, realtime = QUEUES[queue]
        machine = make()
        crowd = [Caller(machine, [60], realtime=realtime) for _ in range(30)]
        late = Caller(machine, [60], at_s=0.05, realtime=realtime, priority=priority)
        run([*crowd, late], capacity_bytes)
        return sum(started_s(caller) > started_s(late) for caller in crowd)

    assert count_passed(1) >= 15
    assert count_passed(0) <= 3
    assert count_passed(-1) == 0


@settings(max_examples=10)
@given(st.permutations(range(-6, 6)), st.sampled_from(["capacity", "memory", "the KV pool"]))
def test_requests_that_arrive_together_start_in_order_of_priority(priorities, queue):
    make, capacity_bytes, _ = QUEUES[queue]
    machine = make()
    callers = [Caller(machine, [40], priority=priority) for priority in priorities]
    steps = run(callers, capacity_bytes).steps
    by_serial = {caller.request.serial: caller.priority for caller in callers}
    order = dict.fromkeys(by_serial[row.serial] for step in steps for row in step.rows)
    assert list(order) == sorted(priorities, reverse=True)


def test_a_short_text_waits_for_a_long_one_of_higher_priority_but_not_for_ever():
    def short_wait_s(priority):
        machine = windowed(8)
        books = [Caller(machine, [40] + [150] * 180, hangs_up_s=25) for _ in range(8)]
        ahead = Caller(machine, [40] + [150] * 180, at_s=5, hangs_up_s=20, priority=priority)
        run([*books, ahead, short := Caller(machine, [30], at_s=6)])
        assert not ahead.request.is_playing
        return short.first_audio_s

    assert short_wait_s(0) < 5 < PRIORITY_PATIENCE_S < short_wait_s(1) < PRIORITY_PATIENCE_S + 4


def starts_in_an_overload(queue):
    """Whether each request that took a first step had the low priority, until the overload ends."""
    make, capacity_bytes, realtime = QUEUES[queue]
    machine, overload_s = make(), 55 if queue in SLOW_TO_START else 25
    low = [Caller(machine, [30], 0.5, realtime, priority=-number) for number in range(40)]
    high = [Caller(machine, [30], 0, realtime, priority=1) for _ in range(30)]
    high += [Caller(machine, [30], n / 8, realtime, priority=1) for n in range(8 * overload_s)]
    for caller in (*low, *high):
        caller.hangs_up_s = overload_s - caller.at_s + 0.01
    steps = run([*low, *high], capacity_bytes).steps
    serials = {caller.request.serial for caller in low}
    begun = dict.fromkeys(row.serial for step in steps for row in step.rows)
    return [serial in serials for serial in begun]


@pytest.mark.parametrize("queue", QUEUES)
def test_an_overload_of_a_higher_priority_leaves_the_rest_a_share_of_starts(queue):
    is_low = starts_in_an_overload(queue)
    once_overdue = is_low[is_low.index(True) :]
    assert sum(once_overdue) >= 3
    assert sum(once_overdue) / len(once_overdue) == pytest.approx(1 / 5, abs=0.06)


@pytest.mark.parametrize("queue", ["capacity", "no listener, memory"])
def test_with_no_promotions_they_would_get_none(queue, monkeypatch):
    monkeypatch.setattr("workbench.scheduler.priority.PASSES_PER_PROMOTION", 10**9)
    assert not any(starts_in_an_overload(queue))


@settings(max_examples=12)
@given(
    st.sampled_from(["capacity", "capacity, whole segments", "memory", "the KV pool"]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_a_flood_of_a_higher_priority_makes_no_playing_stream_stutter(queue, realtime, seed):
    assert underrun_in_a_flood_s(queue, realtime, seed) <= SMOOTH_UNDERRUN_S


def test_a_policy_that_goes_by_priority_alone_would_make_it_stutter():
    def strict(state):
        order = sorted(state.ready, key=lambda request: (-request.priority, request.turn))
        return Choice("the highest priority", order[0], order[1:])

    assert underrun_in_a_flood_s("capacity", True, 0, strict) > 5


def underrun_in_a_flood_s(queue, realtime, seed, policy="deadline"):
    make, capacity_bytes, _ = QUEUES[queue]
    machine, rng = make(), random.Random(seed)
    playing = [Caller(machine, [30] + [60] * 6, priority=-5) for _ in range(2)]
    flood = [
        Caller(machine, [40, 60], rng.uniform(2, 4), realtime, priority=rng.randint(1, 1000))
        for _ in range(25)
    ]
    run([*playing, *flood], capacity_bytes, seed, policy)
    assert max(map(started_s, playing)) < 2
    assert max(map(started_s, flood)) > 5
    return max(caller.underrun_s for caller in playing)


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_equal_priorities_change_no_step(seed):
    def steps(choose_priority):
        rng = random.Random(seed)
        machines = [windowed(8), autoregressive(pool_tokens=110)]
        callers = [
            Caller(rng.choice(machines), [30, 40], rng.uniform(0, 1), rng.random() < 0.7)
            for _ in range(12)
        ]
        for number, caller in enumerate(callers):
            caller.priority = choose_priority(number)
        return run(callers, 60_000, seed).steps

    plain = steps(lambda _: 0)
    assert plain == steps(lambda _: 7) == steps(lambda _: -7)
    assert plain != steps(lambda number: number % 3)


def test_a_policy_reads_priority_and_tags_but_cannot_change_them(make_toy):
    seen = set()

    def curious(state):
        [request] = state.ready
        seen.add((request.priority, *request.tags.items()))
        with pytest.raises(TypeError):
            request.tags["plan"] = "free"
        with pytest.raises(AttributeError):
            request.priority = 9
        return deadline(state)

    engine = make_toy(policy=curious, threaded=False)
    seen.clear()
    engine.speak("Hello.", priority=2, tags={"plan": "paid"}).result()
    assert seen == {(2, ("plan", "paid"))}
    assert engine.policy_error is None
