"""On a GPU a full batch costs little more than one request, and the first steps are slow."""

import random
import statistics

import pytest

from tests.scheduler.simulation import (
    CONDITIONING,
    GENERATION,
    VOCODER,
    Caller,
    Simulation,
    autoregressive,
)
from workbench.scheduler.costs import RunnerCosts, StepCost
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.work import BatchLimits


def after_lone_requests(is_gpu, setup_s=0.0):
    """A machine that has served two short requests, one after the other."""
    machine = autoregressive()
    machine.costs, unused = RunnerCosts(machine.spec, is_gpu), {CONDITIONING, GENERATION, VOCODER}
    for phase, units in [(CONDITIONING, 20), *[(GENERATION, 1)] * 6, (VOCODER, 6)] * 2:
        step_s = machine.step_s(phase, units, 1) + setup_s * (phase in unused)
        machine.costs.observe(phase, units, 1, step_s)
        unused.discard(phase)
    return machine


@pytest.mark.parametrize("setup_s", [0, 0.5])
def test_lone_requests_do_not_make_a_full_batch_look_costly(setup_s):
    machine = after_lone_requests(True, setup_s)
    true_s = machine.step_s(VOCODER, 384, 32)
    assert 0.3 < machine.costs.longest_step_s / true_s < 2
    assert not machine.costs.is_too_slow
    assert after_lone_requests(False, setup_s).costs.longest_step_s / true_s > 10


def test_the_first_burst_starts_sooner_than_with_a_cpus_guess_and_is_smooth():
    first_audio_s = {}
    for is_gpu in (False, True):
        machine = after_lone_requests(is_gpu)
        callers = [Caller(machine, [20]) for _ in range(32)]
        Simulation(callers, noise=0.1).run()
        assert max(caller.underrun_s for caller in callers) <= SMOOTH_UNDERRUN_S
        first_audio_s[is_gpu] = statistics.median(caller.first_audio_s for caller in callers)
    assert first_audio_s[True] < 0.6 * first_audio_s[False]


def test_noise_in_small_steps_is_not_taken_for_a_slope():
    def worst_s(is_gpu):
        cost, rng, found = StepCost(BatchLimits(32, 1536, 768), is_gpu), random.Random(0), []
        for units in [10, 40, 20] * 50:
            cost.observe(units, 1, (5e-3 + 1e-5 * units) * rng.lognormvariate(0, 0.2))
            found.append(cost.full_step()[1])
        return max(found[2:])

    assert worst_s(True) < 0.03 < 0.06 < worst_s(False)  # it is really 0.02


def test_a_real_slope_is_learned_and_outlasts_a_quiet_spell():
    cost = StepCost(BatchLimits(32, 32, 1), is_gpu=True)
    for batch in [1, 8, 32] * 10 + [1] * 500:
        cost.observe(batch, batch, 0.01 + 0.002 * batch)
    assert cost.predict_s(32, 32) == pytest.approx(0.074, rel=0.25)
