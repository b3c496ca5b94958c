"""Each of the page's experiments shows its effect, on a virtual clock."""

import asyncio

import pytest

import workbench
from workbench.errors import DoesNotFitError
from workbench.lab.crowd import Crowd
from workbench.lab.experiments import EXPERIMENTS, Scorecard
from workbench.lab.frame_types import FRAME_S, steps_in
from workbench.lab.frames import FrameMaker
from workbench.lab.simulated import event_loop
from workbench.scheduler.records import StepRecord
from workbench.ui.backend.live_frames import MergingFrameMaker


def score(experiment, setup):
    async def run():
        crowd, make_frame, scorecard = Crowd(engine), MergingFrameMaker(engine), Scorecard()
        crowd.resize(experiment.listeners)
        while scorecard.figures["share_done"] < 1:
            await asyncio.sleep(FRAME_S)
            scorecard.add(make_frame())
        return scorecard.figures

    device = ",".join([f"sim:{experiment.card}", *setup.switches])
    with (
        workbench.Engine(
            experiment.model, profile=setup.profile, device=device, threaded=False
        ) as engine,
        asyncio.Runner(loop_factory=lambda: event_loop(engine)) as runner,
    ):
        return runner.run(run())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "times_longer"),
    [("batching", 50), ("first-chunk", 2), ("graphs", 2), ("voice", 1.5), ("pool", 10)],
)
def test_the_first_setup_makes_listeners_wait_longer(name, times_longer):
    worse, better = (score(EXPERIMENTS[name], setup) for setup in EXPERIMENTS[name].setups)
    assert worse["first_audio_s"]["p50"] > times_longer * better["first_audio_s"]["p50"]
    assert better["smooth"] == better["heard"] >= EXPERIMENTS[name].listeners
    if name in ("batching", "pool"):
        assert worse["batches"]["vocoder"] == 1
        assert better["batches"]["vocoder"] > 8


def test_the_first_chunks_have_the_sizes_on_their_labels():
    def first_frames(setup):
        options = {"profile": setup.profile, "device": f"sim:{experiment.card}", "threaded": False}
        engine = workbench.Engine(experiment.model, **options)
        engine.speak("The boats lay still under a thin grey mist.").result()
        steps = (record for record in engine.records()[0] if isinstance(record, StepRecord))
        return next(step.rows[0].units for step in steps if step.rows[0].audio_s)

    experiment = EXPERIMENTS["first-chunk"]
    assert [*map(first_frames, experiment.setups)] == [25, 1]


def test_the_pools_first_setup_is_the_largest_that_starts():
    pool = EXPERIMENTS["pool"]

    def start(more):
        fraction = pool.setups[0].profile["stages"]["generation"]["engine"]["mem_fraction_static"]
        profile = {"stages": {"generation": {"engine": {"mem_fraction_static": fraction + more}}}}
        workbench.Engine(pool.model, profile=profile, device=f"sim:{pool.card}").close()

    start(0)
    with pytest.raises(DoesNotFitError):
        start(0.01)


def test_merged_steps_keep_each_requests_frames_and_chunks():
    def totals(frame):
        rows = [(step["phase"], *row) for step in steps_in([frame]) for row in step["rows"]]
        units = {row[:2]: sum(r[2] for r in rows if r[:2] == row[:2]) for row in rows}
        return units, [row for row in rows if row[0] == "vocoder"], len(rows)

    with workbench.Engine("qwen3-tts-1.7b", device="sim:H100", threaded=False) as engine:
        plain, merging = FrameMaker(engine), MergingFrameMaker(engine)
        for speech in [engine.speak(text) for text in ("Hello there.", "A longer text, this one.")]:
            speech.result()
        (*whole, num_rows), (*merged, num_merged) = totals(plain()), totals(merging())
    assert merged == whole
    assert num_merged < num_rows / 2
