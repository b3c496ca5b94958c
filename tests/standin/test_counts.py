"""The counts that estimates rest on are those of today's code."""

import pytest
import torch
import torch.nn.functional as F

from tests.standin import cuda, make_counts
from workbench.simulation.counts import shipped_counts

pytestmark = pytest.mark.standin
QUICK = ("qwen3-tts-1.7b", "")


def shipped(model, voice):
    return next(each for each in shipped_counts() if (each.model, each.voice) == (model, voice))


def test_every_model_has_counts_in_both_dtypes():
    assert [(each.model, each.voice) for each in shipped_counts()] == make_counts.MODELS
    assert all(set(each.steps) == set(make_counts.DTYPES) for each in shipped_counts())


@pytest.mark.parametrize(
    "key",
    [
        pytest.param(key, id=" ".join(key), marks=() if key == QUICK else pytest.mark.slow)
        for key in make_counts.MODELS
    ],
)
def test_the_shipped_counts_are_not_stale(key):
    found = make_counts.count_model(*key, ["bfloat16"])
    assert not [*make_counts.differences(found, shipped(*key))], "Run `make counts`."
    other = shipped("qwen3-tts", "") if key[0] != "qwen3-tts" and "base" not in key[0] else None
    if other and found.description.text:
        assert [*make_counts.differences(found, other)]


def test_the_large_qwens_counts_agree_with_its_config():
    """A frame reads the talker's 1.41 billion weights, and 15 times the predictor's 79 million."""
    step = shipped(*QUICK).steps["bfloat16"]
    weights = 1.41e9 + 15 * 79e6
    assert step["generation"].bytes.step == pytest.approx(2 * weights, rel=0.05)
    flops = step["generation"].bfloat16_flops
    assert flops.request + flops.unit == pytest.approx(2 * weights, rel=0.07)
    assert step["conditioning"].bfloat16_flops.unit == pytest.approx(2 * 1.41e9, rel=0.05)


@pytest.mark.parametrize(
    ("run", "flops"),
    [
        (lambda new: F.linear(new(3, 5), new(7, 5)), 2 * 3 * 5 * 7),
        (lambda new: torch.addmm(new(7), new(3, 5), new(5, 7)), 2 * 3 * 5 * 7),
        (lambda new: F.conv1d(new(1, 4, 10), new(6, 4, 3)), 2 * 8 * 6 * 4 * 3),
        (lambda new: F.conv_transpose1d(new(1, 4, 10), new(4, 6, 2), stride=2), 2 * 10 * 4 * 6 * 2),
        (lambda new: new(3, 5) + new(5), 0),
    ],
)
def test_flops_are_counted(run, flops):
    before = cuda.counts["float32_flops"]
    with torch.inference_mode():
        run(lambda *shape: torch.ones(shape, device="cuda"))
    assert cuda.counts["float32_flops"] - before == flops
