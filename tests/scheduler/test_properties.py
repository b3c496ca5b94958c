"""What holds for any traffic, on a fake clock."""

import math
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scheduler.simulation import (
    Caller,
    Simulation,
    autoregressive,
    segmented,
    windowed,
    writer,
)
from workbench.scheduler.policies import POLICIES, find_policy
from workbench.scheduler.records import Arrival, Departure
from workbench.scheduler.work import MAX_UNREAD_S

habits = st.fixed_dictionaries(
    {
        "segments": st.lists(st.integers(1, 300), min_size=1, max_size=3),
        "at_s": st.floats(0, 5),
        "realtime": st.booleans(),
        "text_gap_s": st.sampled_from([0, 0.3, 8]),
        "hangs_up_s": st.sampled_from([math.inf, math.inf, 0.01, 0.2, 3]),
        "reads": st.sampled_from([True, True, True, False]),
        "priority": st.sampled_from([0, 0, -1, 1, 2]),
    }
)


@settings(max_examples=120)
@given(
    traffic=st.lists(st.tuples(st.integers(0, 4), habits), min_size=1, max_size=16),
    policies=st.lists(st.sampled_from(list(POLICIES.built_in)), min_size=1, max_size=3),
    slowness=st.sampled_from([0.1, 1, 8, 100]),
    seed=st.integers(0, 100),
    capacity=st.sampled_from([math.inf, 400_000, 175_000]),  # a segment needs up to 172,300
)
def test_nobody_starves_no_limit_is_passed_and_nothing_leaks(
    traffic, policies, slowness, seed, capacity
):
    machines = [windowed(slowness), autoregressive(slowness), segmented(slowness / 4)]
    machines += [autoregressive(slowness, "pooled", pool_tokens=260), writer(slowness, 100)]
    callers = [Caller(machines[which], **habit) for which, habit in traffic]
    simulation = Simulation(callers, noise=0.3, seed=seed)
    scheduler = simulation.scheduler
    scheduler.memory.capacity_bytes, machines[0].spec.audio_bytes_per_s = capacity, 2000

    def watch(plan):
        limits = plan.spec.limits[plan.phase]
        assert 0 < len(plan.batch) <= limits.max_requests
        assert sum(plan.batch.values()) <= limits.max_units
        for request, units in plan.batch.items():
            assert 0 < units <= limits.max_units_each
            assert (request.spec, request.phase) == (plan.spec, plan.phase)
            assert request.serial in scheduler.requests
            assert request.claimed_bytes == request.backlog.needed_bytes
            assert not request.is_paused or (scheduler.waiting and request.backlog.held_bytes)
        if plan.spec.pool:
            assert all(request.kv_reserved == request.backlog.kv_needed for request in plan.batch)
            reserved = sum(
                r.kv_reserved for r in scheduler.requests.values() if r.spec is plan.spec
            )
            assert reserved == scheduler.memory.kv_tokens[plan.spec] <= plan.spec.pool.tokens
            assert scheduler.memory.kv_sequences[plan.spec] <= plan.spec.pool.sequences
        claimed = sum(request.claimed_bytes for request in scheduler.requests.values())
        assert claimed == scheduler.memory.claimed_bytes <= capacity
        scheduler.set_policy(*find_policy(policies[len(simulation.steps) // 7 % len(policies)]))

    simulation.run(watch)
    for caller in callers:
        if caller.outcome == "finished":
            made = sum(caller.chunks) if caller.machine.spec.speaks else caller.generated
            assert made == sum(map(caller.frames_in, caller.segments))
        elif caller.outcome is None:  # only its own reader may hold a request up
            assert caller.request.playback.unread_s >= (
                MAX_UNREAD_S if capacity == math.inf else 0.01
            )
            scheduler.remove(caller.request, "aborted", simulation.now_s)
    assert not any([scheduler.memory.kv_tokens, scheduler.memory.claimed_bytes, scheduler.waiting])
    assert not any([scheduler.requests, scheduler._admitted, scheduler._costs, scheduler._users])
    records, written = scheduler.journal.since(0)
    if written == len(records):
        for kind in (Arrival, Departure):
            serials = Counter(record.serial for record in records if isinstance(record, kind))
            assert serials == Counter(caller.request.serial for caller in callers)


@settings(max_examples=15)
@given(st.sampled_from(list(POLICIES.built_in)), st.booleans(), st.integers(0, 100))
def test_a_flood_of_later_listeners_does_not_starve_a_request(policy, realtime, seed):
    machine = windowed(slowness=8)
    flood = [Caller(machine, [60, 60], at_s=n / 2) for n in range(120)]  # 3 times the capacity
    victim = Caller(machine, [60], at_s=3.1, realtime=realtime)
    Simulation([*flood, victim], policy, noise=0.2, seed=seed).run()
    assert victim.ended_s < flood[-1].at_s / 2
