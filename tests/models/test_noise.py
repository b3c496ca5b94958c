"""The counter-based generator, which draws all sampling noise."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.models import splitmix
from workbench.models.kernels import noise

COUNT = 200_000


def test_the_oracle_gives_the_published_outputs():
    assert splitmix.output(0, 1) == 0xE220A8397B1DCDAF
    assert splitmix.output(1234567, 2) == 3203168211198807973


@given(st.integers(0, 2**64 - 1), st.integers(0, 10**6))
def test_it_is_splitmix64(seed, step):
    counters = (torch.arange(3)[:, None] << 32) + torch.arange(20)
    found = noise.uniform(torch.tensor(noise.make_key(seed, step)), counters)
    assert found.tolist() == splitmix.uniform(seed, step, 3, 20).tolist()
    assert found.tolist() != splitmix.uniform(seed, step + 1, 3, 20).tolist()


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [(noise.uniform, 0.5, 12**-0.5), (noise.normal, 0, 1), (noise.gumbel, 0.5772, 1.2825)],
)
def test_each_kind_has_its_distribution(draw, mean, deviation):
    values = draw(torch.tensor(noise.make_key(0)), torch.arange(COUNT)).double()
    assert values.isfinite().all()
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), abs=0.01)


def test_neighbouring_seeds_steps_and_counters_are_unrelated():
    keys = torch.tensor([noise.make_key(*parts) for parts in [(0, 0), (0, 1), (1, 0), (1, 1)]])
    rows = noise.uniform(keys[:, None], torch.arange(COUNT + 1)).numpy()
    related = np.corrcoef([*rows[:, :-1], *rows[:, 1:]]) - np.eye(8)
    assert abs(related).max() < 0.01
