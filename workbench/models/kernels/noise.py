"""Random numbers from a key and a counter, by SplitMix64.

A number depends on nothing else. So it is the same in any batch, and on a CPU as on a GPU.
"""

import math

import torch
from torch import Tensor

# The generator's increment, and each round's shift and multiplier.
GAMMA = 0x9E3779B97F4A7C15
ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
BITS = 23  # of a number, so that float32 holds it exactly, and it is never 0 or 1


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def make_key(*parts: int) -> int:
    """Mix numbers, such as a seed and a step's number, into a key that fits an int64."""
    key = 0
    for part in parts:
        key = (key + GAMMA * (part + 1)) % 2**64
        for shift, factor in ROUNDS:
            key = (key ^ key >> shift) * factor % 2**64
        key ^= key >> 31
    return _signed(key)


def uniform(keys: Tensor, counters: Tensor) -> Tensor:
    """Give float32 between 0 and 1, from int64 tensors that broadcast together.

    SplitMix64's last shift is left out, since it does not reach the top `BITS`.
    """
    state = keys + counters * _signed(GAMMA)
    for shift, factor in ROUNDS:  # the mask undoes the sign that a shift of an int64 brings in
        state = (state ^ state >> shift & 2 ** (64 - shift) - 1) * _signed(factor)
    top: Tensor = state >> 64 - BITS & 2**BITS - 1
    return (top.float() + 0.5).div_(2**BITS)


def normal(keys: Tensor, counters: Tensor) -> Tensor:
    """Give standard normal float32, by the inverse of the distribution function."""
    return torch.erfinv(2 * uniform(keys, counters) - 1) * math.sqrt(2)


def gumbel(keys: Tensor, counters: Tensor) -> Tensor:
    return -(-uniform(keys, counters).log()).log()
