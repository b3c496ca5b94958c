"""A user's policy and model, as a notebook would define them, on real replicas."""

import threading

import numpy as np
import pytest

import workbench
from tests.helpers import TEXT
from tests.replicas.helpers import replicas_of
from workbench.plugins import Choice
from workbench.scheduler.records import StepRecord


def test_functions_run_on_every_replica():
    def level(value):
        return workbench.from_function(lambda text: np.full(800, value), sample_rate=8000)

    def mine(state):
        return Choice("by my rule", state.ready[-1])

    with workbench.Engine(level(0.5), policy=mine, replicas=2, device="cpu") as engine:
        later = level(0.25)
        speeches = [engine.speak(TEXT, model=model) for model in (None, None, later, later)]
        assert [set(speech.result().samples) for speech in speeches] == [{0.5}] * 2 + [{0.25}] * 2
        assert set().union(*(replicas_of(engine, speech) for speech in speeches)) == {0, 1}
        steps = [record for record in engine.records()[0] if isinstance(record, StepRecord)]
        assert {(step.policy, step.reason) for step in steps} == {("mine", "by my rule")}

        lock = threading.Lock()
        with pytest.raises(workbench.WorkbenchError, match="cannot be sent to the replicas"):
            engine.policy = lambda state: lock and mine(state)
        assert engine.policy == "mine"

        engine.policy = lambda state: 1 / 0
        assert engine.speak(TEXT).result().duration_s > 0
        assert (engine.policy, "division by zero" in engine.policy_error) == ("deadline", True)
