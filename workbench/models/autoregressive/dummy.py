"""Chooses how many layers of dummy weights the machine can hold."""

from collections.abc import Callable

from workbench.models.contract import Placement
from workbench.models.footprint import Footprint
from workbench.models.runtime.memory import read_memory

_SHARE = 0.25  # of RAM, which leaves room for the pool, for loading, and for other models


def dummy_depth(layers: int, estimate: Callable[[int], Footprint], placement: Placement) -> int:
    """Give the most layers that fit, from 1 to `layers`. `estimate` takes a number of layers."""
    once, twice = (sum(estimate(n).weights.values()) for n in (layers, 2 * layers))
    layer_bytes, other_bytes = (twice - once) / layers, 2 * once - twice
    share = _SHARE if placement.is_cpu else 3 * _SHARE
    available = share * read_memory(placement.device).total_bytes - other_bytes
    return max(1, min(layers, int(available // layer_bytes)))
