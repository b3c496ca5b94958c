"""The six rules of docs/architecture.md, for every family."""

import gc
import itertools
import random
from importlib import import_module

import numpy as np
import pytest

import workbench
from tests import toy
from tests.helpers import TEXT, assert_empty, cut_snr_db, run_dry, runner_of, snr_db, wait_until
from workbench.lab.prompts import PROMPTS
from workbench.models.catalog import CATALOG
from workbench.scheduler.policies import POLICIES
from workbench.scheduler.work import MAX_UNREAD_S, Phase

SAME_DB = 70
METHODS = dict(zip(Phase, ["condition", "generate", "vocode"], strict=True))


FAMILIES = [*dict.fromkeys(entry.family_name for entry in CATALOG.values()), "toy"]


@pytest.fixture(scope="module", params=FAMILIES)
def engine(request, tmp_path_factory):
    model, options = request.param, {"device": "cpu", "dtype": "float32", "threaded": False}
    if model == "kokoro":
        options["voices_dir"] = request.getfixturevalue("voices_dir")
    elif model in CATALOG and model != "piper":
        folder = CATALOG[model].implementation.split(".")[3]
        model = import_module(f"tests.models.{folder}.tiny").for_rules(
            tmp_path_factory.mktemp(folder)
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(CATALOG, "toy", toy.ENTRY)
        engine = workbench.Engine(model, **options)
    with engine:
        yield engine


@pytest.fixture(scope="module")
def alone(engine):
    return engine.speak(TEXT, seed=1).result().samples


@pytest.fixture(autouse=True)
def _leaves_nothing_behind(engine):
    engine.policy = "deadline"
    yield
    assert_empty(engine)


def test_the_least_pool_that_the_planner_allows_takes_a_plain_request(engine):
    speech = engine.speak(TEXT)
    kv = runner_of(speech).footprint.kv
    assert speech._job.stream.kv_most <= (kv.least_tokens if kv else 0)
    speech.abort()


def step_until(engine, speech, phase):
    """Stop when `phase` is the request's next step."""
    while speech._job.request.phase is not phase:
        assert engine.step()


@pytest.mark.parametrize("policy", POLICIES)
def test_1_a_seed_gives_the_same_audio_in_any_batch(engine, alone, policy):
    engine.policy = policy
    others = [engine.speak(PROMPTS[0][:30], seed=2)]
    speech = engine.speak(TEXT, seed=1)
    steps = [engine.step() for _ in range(3)]
    others += [engine.speak(prompt[:40], realtime=n > 0) for n, prompt in enumerate(PROMPTS[1:4])]
    steps += run_dry(engine)
    assert snr_db(alone, speech.result().samples) > SAME_DB
    assert all(other.finish_reason in ("finished", "length") for other in others)
    shared = [s for s in steps if len(s.rows) > 1 and speech.serial in (r.serial for r in s.rows)]
    if policy != "deadline":  # which batches only if this machine is fast enough
        assert bool(shared) == (policy == "round-robin")


def test_1_another_seed_gives_other_audio(engine, alone):
    assert cut_snr_db(alone, engine.speak(TEXT, seed=2).result().samples) < SAME_DB - 40


@pytest.mark.parametrize("frames", [5, 23, 10**6])
def test_2_audio_is_the_same_in_chunks_of_any_size(engine, alone, frames):
    job = engine.speak(TEXT, seed=1)._job
    stream, runner, pieces = job.stream, job.stream.runner, []
    each = min(frames, runner.spec.limits[Phase.GENERATION].max_units_each)
    most = runner.spec.limits[Phase.VOCODER].max_units_each if runner.spec.pool else frames
    while job.backlog().to_condition:
        if stream.to_prefill:
            runner.prefill([(stream, min(frames, stream.to_prefill))])
        else:
            runner.condition([(stream, job.feed.segments[0])])
            job.feed.take()
            job.backlog()
        while stream.to_generate or stream.to_vocode:
            while stream.to_generate and stream.to_vocode < frames:
                runner.generate([(stream, each)])
            pieces += runner.vocode([(stream, min(frames, most, stream.to_vocode))])
    engine.abort(job.id)
    joined = np.concatenate([piece.samples for piece in pieces])
    assert snr_db(alone, joined) > SAME_DB
    assert np.abs(alone - joined).max() < 1e-3  # a click is too short to move the ratio


def test_3_the_cutting_of_the_text_changes_nothing(engine, alone):
    cuts = [0, *sorted(random.Random(0).sample(range(len(TEXT)), 25)), len(TEXT)]
    for pieces in (list(TEXT), [TEXT[a:b] for a, b in itertools.pairwise(cuts)]):
        assert snr_db(alone, engine.speak(iter(pieces), seed=1).result().samples) > SAME_DB


@pytest.mark.parametrize("phase", Phase)
def test_4_an_abort_in_any_phase_gives_everything_back(engine, phase):
    speech = engine.speak(TEXT)
    step_until(engine, speech, phase)
    assert (engine.snapshot().reserved_bytes > 0) == (phase is not Phase.CONDITIONING)
    assert engine.abort(speech.id).name == "DONE"
    assert speech._job.stream.held_bytes == 0
    assert list(speech) == []


@pytest.mark.parametrize("phase", Phase)
def test_4_an_abort_during_a_step_gives_everything_back(engine, phase, monkeypatch):
    speech = engine.speak(TEXT)
    step_until(engine, speech, phase)
    run = getattr(runner_of(speech), METHODS[phase])
    monkeypatch.setattr(
        runner_of(speech), METHODS[phase], lambda batch: engine.abort(speech.id) and run(batch)
    )
    engine.step()
    assert speech.finish_reason == "aborted"
    assert speech._job.stream.held_bytes == 0


@pytest.mark.parametrize("phase", Phase)
def test_5_a_failure_ends_one_request(engine, alone, phase, monkeypatch):
    engine.policy = "round-robin"
    good, bad = engine.speak(TEXT, seed=1), engine.speak(TEXT, seed=3)
    run, sizes = getattr(runner_of(bad), METHODS[phase]), []

    def poisoned(batch):
        if any(stream is bad._job.stream for stream, _ in batch):
            sizes.append(len(batch))
            raise RuntimeError("poisoned")
        return run(batch)

    monkeypatch.setattr(runner_of(bad), METHODS[phase], poisoned)
    assert snr_db(alone, good.result().samples) > SAME_DB
    with pytest.raises(workbench.WorkbenchError, match=f"{phase}: poisoned"):
        bad.result()
    assert sizes[-1] == 1
    assert bad._job.stream.held_bytes == 0


def test_6_a_request_holds_no_more_than_was_set_aside_for_it(engine):
    job, claims = (speech := engine.speak(TEXT, seed=1))._job, []
    while engine.step() or next(speech, None):
        if not job.stream.runner.spec.pool:
            assert job.stream.held_bytes <= job.request.claimed_bytes
        assert job.stream.kv_tokens <= job.request.kv_reserved <= job.stream.kv_most
        claims.append(job.request.claimed_bytes)
    assert 0 < max(claims) <= job.worst_bytes
    assert speech.finish_reason


def test_6_an_unread_request_stops_at_a_bound_and_goes_when_its_reader_does(engine):
    pulled = itertools.count()
    speech = engine.speak(f"{TEXT} " for _ in pulled)
    wait_until(lambda: run_dry(engine) and speech.metrics.audio_s >= MAX_UNREAD_S)
    assert engine.step() is None
    assert speech.metrics.audio_s < MAX_UNREAD_S + 5
    assert engine.snapshot().reserved_bytes < 10e6
    assert next(pulled) < 1000
    speech = None
    gc.collect()
    engine.step()
