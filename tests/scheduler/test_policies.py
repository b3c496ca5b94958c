import itertools

import pytest

from tests.scheduler.simulation import (
    CONDITIONING,
    VOCODER,
    Caller,
    Simulation,
    autoregressive,
    segmented,
    windowed,
    writer,
)
from workbench.errors import QueueFullError, WorkbenchError
from workbench.lab.load import Load
from workbench.scheduler.costs import StepCost
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S, Playback
from workbench.scheduler.policies import POLICIES, Reason, find_policy
from workbench.scheduler.records import Journal
from workbench.scheduler.request import RequestState
from workbench.scheduler.scheduler import Scheduler
from workbench.scheduler.work import Backlog, BatchLimits


def burst(machine, count, policy="deadline", segments=(40, 120, 120)):
    callers = [Caller(machine, list(segments)) for _ in range(count)]
    return callers, Simulation(callers, policy, noise=0.1).run()


def smooth_share(callers):
    return sum(caller.underrun_s <= SMOOTH_UNDERRUN_S for caller in callers) / len(callers)


@pytest.mark.parametrize(("make", "slowness"), [(windowed, 4), (segmented, 1), (autoregressive, 2)])
def test_under_overload_playing_streams_stay_smooth_and_new_ones_wait(make, slowness):
    callers, simulation = burst(make(slowness), 100)
    assert smooth_share(callers) >= 0.97
    assert max(caller.first_audio_s for caller in callers) > 10
    assert Reason.DEADLINE in {step.reason for step in simulation.steps}
    assert smooth_share(burst(make(slowness), 100, "round-robin")[0]) < 0.5


@pytest.mark.parametrize("slowness", [3, 4])
def test_a_late_listener_does_not_shrink_an_autoregressive_models_batches(slowness):
    """A frame's step takes about half of the frame, so small batches never catch up."""
    callers, _ = burst(autoregressive(slowness), 60)
    assert smooth_share(callers) >= 0.9
    assert max(caller.underrun_s for caller in callers) < 0.3


def test_requests_that_join_a_first_chunk_are_prefilled_together():
    steps = burst(autoregressive(2), 16)[1].steps
    before = itertools.takewhile(lambda step: step.phase is CONDITIONING, steps)
    assert [len(step.rows) for step in before] == [8, 8]


def test_deadline_starts_a_burst_far_sooner_than_fcfs():
    worst = {
        policy: max(caller.first_audio_s for caller in burst(windowed(), 20, policy)[0])
        for policy in ("deadline", "fcfs")
    }
    assert worst["deadline"] < worst["fcfs"] / 5


@pytest.mark.parametrize(
    ("make", "rate", "target_s"),
    [
        *((windowed, rate, 0.5) for rate in (2.5, 4.4, 5.2, 7)),
        *((segmented, rate, 2) for rate in (0.3, 0.7)),
        *((autoregressive, rate, 0.5) for rate in (10, 14, 18)),
    ],
)
def test_deadline_serves_as_many_listeners_well_as_any_policy_at_any_load(make, rate, target_s):
    served_well = {}
    for policy in POLICIES:
        machine, arrivals = make(), Load(rate=rate, requests=max(60, round(15 * rate))).arrivals_s()
        callers = [Caller(machine, [60 + n % 30, 45], at_s) for n, at_s in enumerate(arrivals)]
        if policy == "fcfs" and make is autoregressive:
            del callers[20:]  # it is far beyond its capacity by then, and slow to simulate
        Simulation(callers, policy, noise=0.25).run()
        served_well[policy] = sum(
            c.first_audio_s <= target_s and c.underrun_s <= SMOOTH_UNDERRUN_S for c in callers
        ) / len(callers)
    assert served_well["deadline"] == max(served_well.values()) > served_well["fcfs"]


def test_fcfs_runs_each_request_to_completion():
    steps = burst(windowed(), 4, "fcfs")[1].steps
    order = [row.serial for step in steps for row in step.rows]
    assert [serial for serial, _ in itertools.groupby(order)] == [1, 2, 3, 4]
    assert {step.reason for step in steps} == {Reason.OLDEST}


def test_round_robin_conditions_everyone_before_any_audio():
    steps = burst(windowed(), 20, "round-robin")[1].steps
    before = itertools.takewhile(lambda step: step.phase is CONDITIONING, steps)
    assert sorted(row.serial for step in before for row in step.rows) == list(range(1, 21))


@pytest.mark.parametrize(("make", "slow"), [(windowed, 10), (autoregressive, 3)])
def test_the_first_chunk_is_small_and_chunks_grow_with_no_gap(make, slow):
    first_s = []
    for slowness in (0.1, 1, slow):
        machine = make(slowness)
        [caller], _ = burst(machine, 1, segments=[250])
        assert caller.underrun_s == 0
        assert caller.chunks[:-2] == sorted(caller.chunks[:-2])
        assert max(caller.chunks) == machine.spec.limits[VOCODER].max_units_each
        first_s.append(caller.chunks[0] * machine.spec.frame_s)
    assert first_s[0] < 0.1
    assert first_s[0] < first_s[2]


def test_background_work_yields_to_a_listener():
    machine = windowed()
    listener = Caller(machine, [40, 200], at_s=0.5)
    Simulation([*(Caller(machine, [300] * 3, realtime=False) for _ in range(20)), listener]).run()
    assert listener.first_audio_s < 0.2
    assert listener.underrun_s == 0


@pytest.mark.parametrize("policy", ["deadline", "fcfs"])
def test_a_language_model_yields_to_audio_deadlines(policy):
    language, voice = writer(), windowed(4)
    answers = [Caller(language, [300, 300]) for _ in range(16)]
    listeners = [Caller(voice, [40, 200, 200], at_s=1 + n / 2) for n in range(5)]
    steps = Simulation([*answers, *listeners], policy, noise=0.1).run().steps
    is_prompt = max(listener.first_audio_s for listener in listeners) < 1
    assert (is_prompt and smooth_share(listeners) == 1) == (policy == "deadline")
    assert all(answer.outcome == "finished" for answer in answers)
    if policy == "deadline":  # and it still writes, in full batches, while they play
        during = [s for s in steps if s.model == "writer" and 4 < s.start_s < 8]
        assert {(step.reason, len(step.rows)) for step in during} == {(Reason.WRITING, 16)}


def test_a_model_that_cannot_keep_up_runs_full_batches():
    _, simulation = burst(autoregressive(slowness=20), 8, segments=[60])
    sizes = [len(step.rows) for step in simulation.steps if step.phase == "generation"]
    assert sum(sizes) / len(sizes) > 7
    assert {step.reason for step in simulation.steps} == {Reason.TOO_SLOW}


def test_room_in_a_pool_goes_in_turn_so_a_large_request_is_not_passed_over():
    machine = autoregressive(pool_tokens=260)
    small = [Caller(machine, [60], at_s=n / 5) for n in range(60)]
    large = Caller(machine, [300], at_s=1.1)
    Simulation([*small, large]).run()
    assert large.first_audio_s < 1.5


@pytest.mark.parametrize(("slowness", "chars"), [(1, 300), (2, 120), (4, 120)])
def test_when_memory_is_short_playing_streams_stay_smooth(slowness, chars):
    machine = windowed(slowness)
    callers = [Caller(machine, [40, chars, chars]) for _ in range(60)]
    simulation = Simulation(callers, noise=0.1)
    simulation.scheduler.memory.capacity_bytes, waiting = 175_000, []
    simulation.run(lambda _: waiting.append(len(simulation.scheduler.waiting)))
    assert max(waiting) > 40
    assert smooth_share(callers) >= 0.97


def test_stalled_readers_take_no_listeners_place():
    machine = windowed(4)
    listener = Caller(machine, [40, 200], at_s=12)
    Simulation([*(Caller(machine, [300] * 9, reads=False) for _ in range(8)), listener]).run()
    assert listener.first_audio_s < 1
    assert listener.underrun_s == 0


def test_waiting_for_text_is_no_underrun():
    caller = Caller(windowed(), [10, 10], text_gap_s=5)
    Simulation([caller]).run()
    assert caller.underrun_s < SMOOTH_UNDERRUN_S


def test_two_steps_in_flight_share_no_request():
    scheduler, machine = Scheduler(), windowed()
    scheduler.set_policy(*find_policy("fcfs"))
    for serial in (1, 2):
        scheduler.add(request := RequestState(serial, True, 0), machine.spec, machine.costs)
        scheduler.update(request, Backlog(to_condition=10), 0)
    first, second = scheduler.plan(0), scheduler.plan(0)
    assert [[r.serial for r in plan.batch] for plan in (first, second)] == [[1], [2]]
    assert scheduler.plan(0) is None


def test_the_queue_holds_1024_by_default():
    scheduler, machine = Scheduler(), windowed()
    for serial in range(1024):
        scheduler.add(RequestState(serial, True, 0), machine.spec, machine.costs)
    with pytest.raises(QueueFullError, match="1,024"):
        scheduler.add(RequestState(1024, True, 0), machine.spec, machine.costs)


def test_an_unknown_policy_names_the_known_ones():
    with pytest.raises(WorkbenchError, match="deadline, round-robin, fcfs"):
        find_policy("fifo")


def test_an_underrun_is_the_time_that_a_player_waits():
    playback = Playback()
    waits = []
    for audio_s, at_s in [(0.5, 10), (0.5, 10.4), (0.5, 11.25)]:
        waits.append(playback.add(audio_s, at_s))
        playback.read(audio_s, at_s)
    assert waits == [0, 0, 0.25]
    assert playback.buffered_s(11.5) == 0.25


def test_step_costs_are_learned_and_follow_a_change():
    cost = StepCost(BatchLimits(8, 128, 128))
    for scale in (1, 2):
        for units in [8, 128, 32] * 40:
            cost.observe(units, 1, scale * (0.002 + 0.0001 * units))
        assert cost.predict_s(64) == pytest.approx(scale * 0.0084, rel=0.03)


@pytest.mark.parametrize("stalled", range(8))
def test_one_stall_among_the_first_steps_does_not_skew_the_costs(stalled):
    cost = StepCost(BatchLimits(8, 128, 128))
    for number, units in enumerate([8, 16, 32, 64, 128, 8, 16, 32]):
        cost.observe(units, 1, 0.002 + 0.0001 * units + (2.0 if number == stalled else 0))
    for units in (8, 128):
        assert 0.5 < cost.predict_s(units) / (0.002 + 0.0001 * units) < 3


def test_the_journal_keeps_the_latest_records():
    journal = Journal(capacity=3)
    for number in range(5):
        journal.append(number)
    assert [journal.since(cursor) for cursor in (0, 4, 5)] == [([2, 3, 4], 5), ([4], 5), ([], 5)]
