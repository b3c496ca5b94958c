"""The six rules of docs/architecture.md, for every built-in family and for the toy."""

from importlib import import_module

import pytest

import workbench
from tests import toy
from tests.helpers import TEXT, assert_empty, cut_snr_db, run_dry, runner_of
from workbench.engine.model_checks import CHECKS, METHODS, SAME_DB, RuleChecks
from workbench.models.catalog import CATALOG

FAMILIES = [*dict.fromkeys(entry.family_name for entry in CATALOG.built_in.values()), "toy"]


@pytest.fixture(
    scope="module",
    params=[pytest.param(f, marks=pytest.mark.slow) if f == "kokoro" else f for f in FAMILIES],
)
def engine(request, tmp_path_factory):
    model, options = request.param, {"device": "cpu", "dtype": "float32", "threaded": False}
    if model == "toy":
        model = toy.Toy
    elif model == "kokoro":
        options["voices_dir"] = request.getfixturevalue("voices_dir")
    elif model != "piper":
        folder = CATALOG[model].implementation.split(".")[3]
        tiny = import_module(f"tests.models.{folder}.tiny")
        model = tiny.for_rules(tmp_path_factory.mktemp(folder))
    with workbench.Engine(model, **options) as engine:
        yield engine


@pytest.fixture(scope="module")
def checks(engine):
    return RuleChecks(engine)


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: f"{CHECKS[check]}-{check.__name__}")
def test_rule(engine, checks, check):
    checks.run(check)
    assert_empty(engine)


def test_another_seed_gives_other_audio(engine, checks):
    assert cut_snr_db(checks.alone, engine.speak(TEXT, seed=2).result().samples) < SAME_DB - 40


@pytest.mark.parametrize(("policy", "is_batched"), [("round-robin", True), ("fcfs", False)])
def test_requests_share_steps_if_the_policy_says_so(engine, policy, is_batched):
    engine.policy = policy
    speeches = [engine.speak(TEXT[:30], seed=seed) for seed in range(2)]
    assert any(len(step.rows) > 1 for step in run_dry(engine)) == is_batched
    assert all(speech.finish_reason in ("finished", "length") for speech in speeches)
    engine.policy = "deadline"


@pytest.mark.parametrize(("phase", "method"), METHODS.items())
def test_a_failure_names_its_phase(engine, phase, method, monkeypatch):
    speech = engine.speak(TEXT)
    with monkeypatch.context() as patch:
        patch.setitem(vars(runner_of(speech)), method, lambda batch: 1 / 0)
        with pytest.raises(workbench.WorkbenchError, match=f"{phase}: division by zero"):
            speech.result()
    assert_empty(engine)
