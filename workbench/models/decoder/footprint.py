"""Estimates a backbone's memory from its shape."""

from collections.abc import Callable

import torch

from workbench.models.contract import Placement
from workbench.models.decoder.shape import Shape
from workbench.models.footprint import Footprint, KvShape
from workbench.models.kernels import winograd
from workbench.models.kernels.attention import PAGE
from workbench.models.layers.packing import round_up
from workbench.models.runtime.memory import read_memory

_DUMMY_SHARE = 0.25  # of RAM, which leaves room for the pool, for loading, and for other models


def value_bytes(placement: Placement) -> int:
    """Give the size of one value in the placement's dtype."""
    size: int = getattr(torch, placement.dtype).itemsize
    return size


def matrix_bytes(placement: Placement) -> int:
    """Give the bytes per matrix weight. The fast CPU kernel keeps bfloat16 weights in 16 bits."""
    is_packed = placement.is_cpu and placement.backend == "native" and winograd.library()
    return 2 if is_packed else value_bytes(placement)


def parameters(shape: Shape) -> int:
    attention = 2 * (shape.heads + shape.kv_heads) * shape.head_size
    return shape.layers * shape.hidden * (attention + (3 if shape.rope else 2) * shape.inner)


def token_bytes(shape: Shape, placement: Placement) -> int:
    """Give the size of one position's keys and values, in all layers."""
    return 2 * shape.layers * shape.kv_heads * shape.head_size * value_bytes(placement)


def head_cache_bytes(shape: Shape, codes: int, placement: Placement) -> int:
    """Give one sequence's KV cache in a head that predicts a step's codes one after another."""
    return round_up(codes, PAGE) * token_bytes(shape, placement)


def ring_tokens(shape: Shape, chunk_rows: int) -> int:
    """Size a sliding window's cache so that a chunk overwrites nothing that its retry reads."""
    assert shape.window
    return round_up(shape.window + chunk_rows, PAGE)


def kv_shape(
    shape: Shape,
    placement: Placement,
    usual: int,
    most: int,
    tokens_per_s: float,
    least: int = 0,
    *,
    state_bytes: int = 0,
) -> KvShape:
    """`least` is the `kv_most` of a plain request's stream, if that is above `usual`."""
    size = token_bytes(shape, placement)
    usual, least, most = (round_up(tokens, PAGE) for tokens in (usual, max(usual, least), most))
    return KvShape(size, usual, least, most, tokens_per_s, state_bytes)


def row_bytes(shape: Shape, placement: Placement) -> int:
    """Working memory for each row of a pass."""
    return 12 * (shape.hidden + shape.inner) * value_bytes(placement)


def dummy_depth(layers: int, estimate: Callable[[int], Footprint], placement: Placement) -> int:
    """Give the most layers that fit, from 1 to `layers`. `estimate` takes a number of layers."""
    once, twice = (sum(estimate(n).weights.values()) for n in (layers, 2 * layers))
    layer_bytes, other_bytes = (twice - once) / layers, 2 * once - twice
    share = _DUMMY_SHARE if placement.is_cpu else 3 * _DUMMY_SHARE
    available = share * read_memory(placement.device).total_bytes - other_bytes
    return max(1, min(layers, int(available // layer_bytes)))
