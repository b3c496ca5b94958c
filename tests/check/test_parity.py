"""Each comparison passes as the code is, and fails with a planted fault."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from workbench.check import parity, run
from workbench.check.small_models import LANGUAGE_MODEL, WRITERS
from workbench.models.catalog import CATALOG
from workbench.models.decoder.runner import DecoderRunner
from workbench.models.kernels import winograd
from workbench.models.kernels.plain import Kernels

slow = pytest.mark.slow
SPEAKING = [family for family in WRITERS if family != LANGUAGE_MODEL]
DECODERS = [family for family in WRITERS if family not in ("piper", "kokoro")]


def quick(families, *chosen):
    return [pytest.param(f, marks=() if f in chosen else slow) for f in families]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    @cache
    def make(family):
        [outputs] = parity.make_reference(family, folder := tmp_path_factory.mktemp("m") / "small")
        return folder, outputs

    return make


def compared(family, made, dtype="float32"):
    [found] = parity.compare_family(family, made[0], "cpu", dtype, made[1])
    return found


def test_every_family_of_the_catalog_has_a_small_model():
    assert {entry.family_name for entry in CATALOG.built_in.values()} == set(SPEAKING)


@pytest.mark.parametrize("family", quick(WRITERS, "piper", LANGUAGE_MODEL))
@pytest.mark.parametrize("dtype", ["float32", pytest.param("bfloat16", marks=slow)])
def test_it_passes_as_the_code_is(reference, family, dtype):
    found = compared(family, reference(family), dtype)
    assert (found.status, found.reason) == ("passed", "")


@pytest.mark.parametrize("family", quick(SPEAKING, "piper"))
def test_another_requests_audio_fails_even_in_bfloat16(reference, family):
    """So the weights' biases do not drown what the text and the codes make."""
    first, second, _ = reference(family)[1]
    length = min(len(first.samples), len(second.samples))
    wanted, other = (replace(first, samples=each.samples[:length]) for each in (first, second))
    assert parity.compare([wanted], [wanted], "bfloat16")[1] == ""
    assert "audio" in parity.compare([wanted], [other], "bfloat16")[1]


@pytest.mark.parametrize("family", quick(DECODERS, LANGUAGE_MODEL))
@pytest.mark.parametrize("dtype", ["float32", pytest.param("bfloat16", marks=slow)])
def test_wrong_attention_fails(reference, family, dtype, monkeypatch):
    made, attend = reference(family), Kernels.attend
    monkeypatch.setattr(Kernels, "attend", lambda *given: attend(*given).flip(-1))
    found = compared(family, made, dtype)
    assert found.status == "failed"
    assert "Alone" in found.reason
    assert "steps gave other codes" in found.reason or "hidden states" in found.reason


def test_a_fault_of_batches_alone_fails(reference, monkeypatch):
    made, run_step = reference(LANGUAGE_MODEL), DecoderRunner.run_step
    monkeypatch.setattr(DecoderRunner, "run_step", lambda *given: run_step(*given)[::-1])
    found = compared(LANGUAGE_MODEL, made)
    assert (found.status, found.alone.same_codes) == ("failed", 1)
    assert found.reason.startswith("In a batch")


@slow
@pytest.mark.skipif(not winograd.library(), reason="needs the C kernels")
@pytest.mark.parametrize("error", [0, 0.003])
def test_the_reference_has_none_of_the_c_kernels(machine, in_workers, error):
    in_workers(f"""
from workbench.models.kernels.winograd import WinogradConv as Conv, library
library()  # its own test case would find the fault first
call = Conv.__call__
Conv.__call__ = lambda *given, **named: call(*given, **named).mul_(1 + {error})""")
    rows = run.check_parity(["piper", "qwen3-tts"], machine, 280, print)
    assert [row.status for row in rows] == ["failed" if error else "passed"] * 2
    assert all(row.kernels.kind == "C" for row in rows)


def _output(ties=0, hidden_error=0.0, **changes):
    rng = np.random.default_rng(0)
    steps = [(np.arange(4) + (n < ties), rng.normal(size=8) + hidden_error) for n in range(20)]
    return replace(parity.Output(rng.normal(size=100).astype(np.float32), steps), **changes)


@pytest.mark.parametrize(
    ("found", "in_float32", "in_bfloat16"),
    [
        (_output(ties=1), "", ""),
        (_output(ties=2), "2 steps gave other codes", ""),
        (_output(ties=10), "10 steps", "10 steps"),
        (_output(hidden_error=0.01), "hidden states", ""),
        (_output(hidden_error=0.5), "hidden states", "hidden states"),
        (_output(samples=_output().samples * 1.01), "audio", ""),
        (_output(samples=_output().samples * 0.5), "audio", "audio"),
        (_output(samples=_output().samples * np.nan), "audio", "audio"),
        (_output(samples=_output().samples[1:]), "99 samples in place of 100", "99 samples"),
        (_output(steps=_output().steps[1:]), "19 steps in place of 20", "19 steps"),
    ],
)
def test_the_limits(found, in_float32, in_bfloat16):
    for dtype, expected in {"float32": in_float32, "bfloat16": in_bfloat16}.items():
        _, problem = parity.compare([_output()], [found], dtype)
        assert expected in problem if expected else not problem


def test_silence_is_no_proof():
    silent = _output(samples=np.zeros(100, np.float32))
    assert "audio" in parity.compare([silent], [silent], "float32")[1]
