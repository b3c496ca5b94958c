"""A calibration with round numbers, so that a simulation's times can be worked out by hand."""

from tests.toy import MAX_CHARS, SAMPLE_RATE, Toy
from workbench.scheduler.work import Phase
from workbench.simulation.calibration import CalibratedModel, Calibration, MeasuredCost
from workbench.simulation.costs import LinearCost
from workbench.simulation.description import ModelDescription
from workbench.sizes import GIB
from workbench.text.segments import TextRules

COSTS = {
    Phase.CONDITIONING: LinearCost(step=0.004, unit=0.0001),
    Phase.GENERATION: LinearCost(step=0.01, request=0.001),
    Phase.VOCODER: LinearCost(step=0.005, unit=0.001),
}
BETWEEN = LinearCost(step=0.001)


def toy_machine(spread=(1,), slower=1):
    def measured(line):
        line = LinearCost(**{key: slower * value for key, value in line})
        return MeasuredCost(seconds=line, spread=spread, steps=9, largest_batch=9)

    model = CalibratedModel(
        voice="plain",
        description=ModelDescription(
            sample_rate=SAMPLE_RATE, text=TextRules("en", MAX_CHARS), chars_per_s=12.5
        ),
        footprint=Toy.estimate("", None),
        steps={phase: measured(line) for phase, line in COSTS.items()},
        between_steps=measured(BETWEEN),
        text_s=0,
        request_s=0.002,
    )
    return Calibration(
        machine="a toy machine",
        is_gpu=False,
        dtype="float32",
        memory_bytes=4 * GIB,
        runtime_bytes=GIB,
        workbench="0",
        models={"toy": model},
    )
