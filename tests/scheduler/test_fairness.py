"""Long texts, idle texts and short ones on one machine, on a fake clock."""

from itertools import pairwise

import pytest

from tests.scheduler.simulation import Caller, Simulation, autoregressive, segmented, windowed
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.policies import BACKGROUND_PATIENCE_S, SHORT_TEXT_PATIENCE_S, Reason


def books(machine, count, hangs_up_s=60, at_s=0):
    """Half an hour of audio each."""
    return [Caller(machine, [40] + [150] * 180, at_s, hangs_up_s=hangs_up_s) for _ in range(count)]


def test_idle_text_holds_no_share_of_the_machine():
    machine = windowed(4)
    idle = [Caller(machine, [1200, 1], text_gap_s=999, hangs_up_s=99) for _ in range(9)]
    newcomers = books(machine, 3, hangs_up_s=10, at_s=72)
    Simulation([*idle, *newcomers]).run()
    assert min(caller.request.playback.dry_at_s for caller in idle) > 75
    assert max(caller.first_audio_s for caller in newcomers) < 2


@pytest.mark.parametrize(("make", "slowness"), [(windowed, 4), (segmented, 1)])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_short_text_passes_long_ones_and_nobody_stutters(make, slowness, is_streamed):
    machine = make(slowness)
    long = books(machine, round(2 / machine.costs.listener_share))
    short = [Caller(machine, [30, 20], at_s, text_gap_s=is_streamed) for at_s in (15, 30, 45)]
    steps = Simulation([*long, *short], noise=0.1).run().steps
    assert not long[-1].request.is_playing
    assert max(caller.first_audio_s for caller in short) < SHORT_TEXT_PATIENCE_S + 2
    since = [row for step in steps if step.start_s > short[0].at_s for row in step.rows]
    assert sum(row.underrun_s for row in since) <= SMOOTH_UNDERRUN_S
    assert Reason.SHORT_TEXT in {step.reason for step in steps}


def test_a_short_text_starts_although_long_ones_need_more_than_the_machine():
    machine = windowed(60)
    [long], short = books(machine, 1, hangs_up_s=200), Caller(machine, [30], at_s=20)
    Simulation([long, short]).run()
    assert long.underrun_s > 10
    assert short.outcome == "finished"
    assert short.first_audio_s < SHORT_TEXT_PATIENCE_S + 4


def test_a_flood_of_short_texts_does_not_starve_a_long_one():
    machine = windowed(4)
    playing = books(machine, int(0.8 / machine.costs.listener_share), hangs_up_s=30)
    [waiting] = books(machine, 1, at_s=1, hangs_up_s=80)
    flood = [Caller(machine, [60], at_s=2 + n / 4, hangs_up_s=20) for n in range(300)]
    Simulation([*playing, waiting, *flood], noise=0.1).run()
    assert 1 < waiting.first_audio_s < 32
    assert max(caller.underrun_s for caller in playing) <= SMOOTH_UNDERRUN_S


@pytest.mark.parametrize(
    ("make", "slowness", "gap_s"),
    [(windowed, 8, 0.5), (segmented, 1, 0.5), (autoregressive, 2, 0.1)],
)
def test_work_with_no_listener_waits_about_3_s_in_an_overload(make, slowness, gap_s):
    machine = make(slowness)
    flood = [Caller(machine, [60, 60], at_s=n * gap_s) for n in range(round(15 / gap_s))]
    book = Caller(machine, [100] * 10, at_s=3, realtime=False)
    steps = Simulation([*flood, book], noise=0.1).run().steps
    own = [step for step in steps if book.request.serial in (row.serial for row in step.rows)]
    longest_s = max(after.start_s - before.end_s for before, after in pairwise(own))
    assert BACKGROUND_PATIENCE_S < longest_s < 4
