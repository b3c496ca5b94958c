"""Calibration: the fit, the file, and whether a simulated stream does what the real one does."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from tests.helpers import run_dry, runner_of
from tests.simulation.machines import BETWEEN, COSTS, toy_machine
from workbench import Load, WorkbenchError
from workbench.lab import search
from workbench.lab.calibrate import fit_target, on_this_machine
from workbench.lab.recorded_calibration import calibrate_from_mixed_run
from workbench.lab.step_costs import fit_model
from workbench.lab.targets import EngineTarget
from workbench.scheduler.work import Phase
from workbench.simulation.costs import LinearCost, StepSize, fit_cost, step_size
from workbench.simulation.device import find_simulated

TEXT = "The boats lay still under a thin grey mist"
_WEIGHT = st.sampled_from([0, 1e-4, 3e-3, 0.2])


@settings(max_examples=15)
@given(weights=st.tuples(st.sampled_from([1e-3, 0.1]), _WEIGHT, _WEIGHT, _WEIGHT, _WEIGHT))
def test_the_fit_finds_a_line_through_noise(weights):
    line, rng = (
        LinearCost(**dict(zip(LinearCost.model_fields, weights, strict=True))),
        np.random.default_rng(0),
    )
    sizes = [StepSize(*size) for size in rng.integers((1, 1, 0, 0), (32, 200, 50, 2), (400, 4))]
    exact = np.array([*map(line.of, sizes)])
    found = fit_cost(sizes, exact * rng.uniform(0.8, 1.2, len(sizes)))
    assert np.median(abs([*map(found.of, sizes)] / exact - 1)) < 0.03


def test_a_graph_is_padded_and_a_plain_step_is_not():
    assert step_size(Phase.VOCODER, [1, 3, 2], 0, [Phase.VOCODER]) == StepSize(4, 16)
    assert step_size(Phase.VOCODER, [1, 3, 2], 0, []) == StepSize(3, 6)
    assert step_size(Phase.CONDITIONING, [30, 3], 0, Phase) == StepSize(2, 48)


@pytest.mark.parametrize("replicas", [None, 2])
def test_a_runs_records_give_back_the_costs_that_made_them(toy_engine, replicas):
    engine = toy_engine(machine := toy_machine(spread=(0.7, 1, 1.3)), replicas=replicas)
    [run] = workbench.bench(engine, Load(rate=1.5, requests=24, burst=3)).runs
    known = machine.models["toy"]
    found = fit_model([run], known.description, known.footprint, (), "plain")
    for phase, size in {Phase.GENERATION: StepSize(4, 4), Phase.VOCODER: StepSize(2, 24)}.items():
        assert found.steps[phase].seconds.of(size) == pytest.approx(COSTS[phase].of(size), rel=0.06)
        assert found.steps[phase].deviation == pytest.approx(0.245, abs=0.03)
    assert found.between_steps.seconds.of(StepSize(3, 3)) == pytest.approx(BETWEEN.step, rel=0.06)
    assert found.description.chars_per_s == pytest.approx(12.5, rel=0.01)
    assert found.request_s == pytest.approx(0.002, abs=2e-4)


def test_pauses_teach_neither_the_scheduler_nor_a_calibration_anything():
    def learn(between):
        engine = workbench.Engine("piper", device="sim:L4", threaded=False)
        prompts = [between.join([f"{TEXT}."] * count) for count in (2, 3, 4)]
        [run] = workbench.bench(engine, Load(rate=40, requests=30, prompts=prompts)).runs
        costs = runner_of(engine.speak("Hi.")).costs
        return calibrate_from_mixed_run(run, {"piper"}).models["piper"], costs.listener_share

    (plain, share), (paused, paused_share) = learn(" [pause 0] "), learn(" [pause 2] ")
    assert paused.description.chars_per_s == pytest.approx(plain.description.chars_per_s, rel=0.01)
    for phase in Phase:
        costs = (each.steps[phase].seconds.of(StepSize(1, 40)) for each in (plain, paused))
        assert next(costs) == pytest.approx(next(costs), rel=0.1)
    assert paused_share == pytest.approx(share, rel=0.25)


def steps_of(engine, text):
    speech = engine.speak(text, realtime=False)
    steps = [(step.phase, step.rows[0].units) for step in run_dry(engine)]
    return steps, speech.result().duration_s


@pytest.mark.parametrize(
    "family",
    ["qwen3_tts"]
    + [
        pytest.param(f, marks=pytest.mark.slow)
        for f in ("voxtral", "moss", "xtts", "chattts", "easymagpie")
    ],
)
def test_a_simulated_stream_takes_the_steps_of_the_real_one(family, tmp_path):
    """The real one has dummy weights, whose passages have a known length."""
    model = import_module(f"tests.models.{family}.tiny").for_rules(tmp_path)
    options = {"device": "cpu", "load_format": "dummy"}
    with workbench.Engine(model, **options) as engine:
        runs = workbench.bench(engine, Load(requests=3, prompts=["Hi there."])).runs
        machine = on_this_machine(engine, {engine.model: fit_target(EngineTarget(engine), runs)})
    with workbench.Engine(model, threaded=False, **options) as engine:
        real, real_s = steps_of(engine, TEXT)
    simulated = workbench.Engine(model, device=machine, threaded=False)
    found, found_s = steps_of(simulated, TEXT)

    def later(steps):
        return [step for step in steps if step[0] is not Phase.CONDITIONING]

    def prompt(steps):
        return sum(units for phase, units in steps if phase is Phase.CONDITIONING)

    assert later(found) == later(real) != later(steps_of(simulated, "The boats")[0])
    assert prompt(found) == pytest.approx(prompt(real), rel=0.15, abs=3)
    assert found_s == pytest.approx(real_s, rel=0.02)


def test_piper_is_calibrated_saved_and_simulated(piper, tmp_path):
    notes = []
    found = workbench.calibrate(piper, seconds=1, progress=lambda share, _: notes.append(share))
    assert notes == sorted(notes)
    assert piper.policy == "deadline"
    path = found.save(tmp_path / "machine, fast.yaml")
    assert path.stat().st_size < 4000
    assert find_simulated(f"sim:{path}").source == found
    engine = workbench.Engine(device=f"sim:{path},raw-voices", threaded=False)
    real_s = piper.speak(TEXT).result().duration_s
    assert engine.speak(TEXT).result().duration_s == pytest.approx(real_s, rel=0.25)
    assert engine.snapshot().memory.kind == "ram"
    with pytest.raises(WorkbenchError, match="another size"):
        engine.speak("Hi.", voice="en_GB-cori-high")
    with pytest.raises(WorkbenchError, match="nothing to measure"):
        workbench.calibrate(engine)
    with pytest.raises(WorkbenchError, match="measured nothing"):
        workbench.calibrate(workbench.bench(engine, Load(requests=2)))


@pytest.mark.slow
def test_the_language_model_is_calibrated_too(piper):
    found = workbench.calibrate(piper, language_model=True, seconds=2)
    engine = workbench.Engine(device=found, threaded=False)
    (real := piper.ask(TEXT, max_tokens=4)).result()
    (answer := engine.ask(TEXT, max_tokens=4)).result()
    assert answer.usage.input_tokens == pytest.approx(real.usage.input_tokens, abs=3)


def test_the_first_format_of_a_calibration_opens():
    device = find_simulated(f"sim:{Path(__file__).with_name('format-1.yaml')}")
    engine = workbench.Engine(device=device, threaded=False)
    assert engine.speak(TEXT).result().duration_s > 2


@pytest.mark.slow
def test_tuning_a_real_device_tries_its_settings_in_simulation(make_toy, monkeypatch):
    trials, trial = [], search.CapacitySearch.trial

    def noted(self, rate, tracker, keeps_details=True):
        trials.append((bool(self.target.simulated), keeps_details))
        return trial(self, min(rate, 20), tracker, keeps_details)

    monkeypatch.setattr(search.CapacitySearch, "trial", noted)
    monkeypatch.setattr(search, "MAX_RATE", 20)
    load = Load(prompts=["Hi there."])
    result = workbench.capacity(make_toy(), load, tune=True, trial_s=1, trials=1)
    assert result.profile
    assert result.basis == "measured"
    assert trials[0] == (False, True)
    assert trials.count((True, False)) > 5
    assert (False, False) not in trials
