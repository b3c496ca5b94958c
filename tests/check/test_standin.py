"""The check's branches for CUDA, with each of its workers on the stand-in."""

import pytest

from workbench.check import run
from workbench.check.markdown import to_markdown
from workbench.check.small_models import ONNX_FAMILIES, WRITERS

pytestmark = [pytest.mark.standin, pytest.mark.slow, pytest.mark.timeout(1800)]
ON_THE_STAND_IN = """
import os
from tests import standin
if os.environ.get("WORKBENCH_NATIVE_KERNELS") != "0":
    standin.install()
"""
# The goal's model has its real size and no arithmetic, so that its memory can be set by the plan's.
DRY = """
from tests.standin import counts
from workbench.check import serving
measure, load = serving.measure_model, serving.Load
def measure_dry(*given):
    standin.cuda.card.is_dry = True
    counts.DummyCheckpoint.take, counts.selection._compare = counts._take, lambda *_: None
    yield from measure(*given)
serving.measure_model, serving._ARRIVALS_S = measure_dry, 1
serving.Load = lambda **given: load(prompts=["Hi there."], **given)
"""


@pytest.fixture
def card(machine):
    return machine.model_copy(update={"device": "cuda:0", "dtype": "bfloat16"})


def test_the_whole_check(in_workers, monkeypatch):
    in_workers(ON_THE_STAND_IN + DRY)
    monkeypatch.setattr(run, "WRITERS", {"qwen3-tts": None})
    report = run.run_check(time_s=1700)
    print(text := to_markdown(report))
    assert (report.failed, report.skipped) == ([], ["listening"])
    assert [row.dtype for row in report.parity] == ["float32", "bfloat16"]
    assert (report.speed.model, report.speed.kernels.kind) == ("qwen3-tts-1.7b", "fused")
    assert [(t.rate, bool(t.goal)) for t in report.speed.trials] == [
        (1, False),
        (8, True),
        (20, True),
    ]
    assert {"KV pool", "CUDA graphs"} <= {part.name for part in report.memory.parts}
    for words in ("stand-in (cuda:0), capability 9.0", "## GPU memory", "noise and not speech"):
        assert words in text


@pytest.mark.parametrize("family", [family for family in WRITERS if family != "qwen3-tts"])
def test_each_family_agrees(card, in_workers, family):
    in_workers(ON_THE_STAND_IN)
    for row in run.check_parity([family], card, 1700, print):
        assert (row.status, row.reason, row.kernels.graph_misses) == ("passed", "", 0)
        assert family in ONNX_FAMILIES or (row.kernels.kind == "fused" and row.kernels.graphs)


def test_a_kernel_that_disagrees_at_load_is_reported(card, in_workers):
    in_workers(f"{ON_THE_STAND_IN}standin.fused.StandInKernels.norm = lambda self, x, norm: x")
    for row in run.check_parity(["language model"], card, 1700, print):
        assert (row.status, row.kernels.kind) == ("passed", "plain")
        assert "`norm`" in row.kernels.reason


def test_graphs_that_do_not_run_fail(card, in_workers):
    in_workers(f"{ON_THE_STAND_IN}standin.api.Graph.replay = lambda self: None")
    for row in run.check_parity(["language model"], card, 1700, print):
        assert (row.status, "other codes" in row.reason) == ("failed", True)
