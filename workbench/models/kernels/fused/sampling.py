"""Draws a token from a vocabulary that fits one block, with no sort."""

import triton
import triton.language as tl

from workbench.models.kernels import noise

_GAMMA, _BITS = tl.constexpr(noise.GAMMA), tl.constexpr(noise.BITS)
_SHIFT_1, _FACTOR_1 = map(tl.constexpr, noise.ROUNDS[0])
_SHIFT_2, _FACTOR_2 = map(tl.constexpr, noise.ROUNDS[1])


@triton.jit
def _gumbel(key: tl.tensor, counters: tl.tensor) -> tl.tensor:
    """As `noise.gumbel`."""
    state = key.to(tl.uint64) + counters.to(tl.uint64) * _GAMMA
    state = (state ^ (state >> _SHIFT_1)) * _FACTOR_1
    state = (state ^ (state >> _SHIFT_2)) * _FACTOR_2
    top = (state >> (64 - _BITS)).to(tl.int32)
    return -tl.log(-tl.log((top.to(tl.float32) + 0.5) * 0.5**_BITS))


@triton.jit
def _first_with(x: tl.tensor, value: tl.tensor, tokens: tl.tensor, last: tl.tensor) -> tl.tensor:
    """With NaN there may be none, and then it is the `last` token."""
    return tl.min(tl.where(x == value, tokens, last), 0)


@triton.jit
def _to_order(x: tl.tensor) -> tl.tensor:
    """Give unsigned integers that are in the same order as the floats."""
    bits = x.to(tl.int32, bitcast=True)
    return (bits ^ ((bits >> 31) | -(2**31))).to(tl.uint32, bitcast=True)


@triton.jit
def _leading(order: tl.tensor, weights: tl.tensor, budget: tl.tensor) -> tl.tensor:
    """Mark each token whose betters weigh less than `budget`. Of equals, the first is better.

    It finds, bit by bit, the highest threshold at or above which the tokens use up the budget.
    """
    threshold, bit = tl.full([], 0, tl.uint32), tl.full([], 2**31, tl.uint32)
    while bit != 0:
        weight = tl.sum(tl.where(order >= (threshold | bit), weights, 0.0), 0)
        threshold = tl.where(weight >= budget, threshold | bit, threshold)
        bit = tl.where(weight == budget, 0, bit >> 1)
    above = tl.sum(tl.where(order > threshold, weights, 0.0), 0)
    tied = tl.where(order == threshold, weights, 0.0)
    fits = above + (tl.cumsum(tied, 0) - tied) < budget
    return (order > threshold) | ((order == threshold) & fits)


@triton.jit(
    do_not_specialize=(
        "logits row_stride draw_stride settings settings_stride field_stride keys key_stride out "
        "draws first_draw"
    ).split()
)
def sample(
    logits: tl.tensor,
    row_stride: tl.tensor,
    draw_stride: tl.tensor,
    token_stride: tl.tensor,
    settings: tl.tensor,
    settings_stride: tl.tensor,
    field_stride: tl.tensor,
    keys: tl.tensor,
    key_stride: tl.tensor,
    out: tl.tensor,
    draws: tl.tensor,
    first_draw: tl.tensor,
    VOCABULARY: tl.constexpr,
    BLOCK: tl.constexpr,
    TOP_P_FIRST: tl.constexpr,
) -> None:
    """A program for each draw of each row. `Kernels.sample` says what it does."""
    index = tl.program_id(0).to(tl.int64)
    row, draw, tokens = index // draws, index % draws, tl.arange(0, BLOCK)
    settings += row * settings_stride
    temperature, top_k = tl.load(settings), tl.load(settings + field_stride)
    top_p, key = tl.load(settings + 2 * field_stride), tl.load(keys + row * key_stride)
    kept = tokens < VOCABULARY
    logits += row * row_stride + draw * draw_stride
    x = tl.load(logits + tokens * token_stride, kept, -float("inf")).to(tl.float32)
    best = tl.max(x, 0)
    token = _first_with(x, best, tokens, VOCABULARY - 1)
    if top_k > 1:
        order, scores, ones = _to_order(x), (x - best) / temperature, kept.to(tl.float32)
        if top_k < VOCABULARY:
            kept &= _leading(order, ones, top_k)
        if top_p < 1:
            chances = tl.exp(scores) if TOP_P_FIRST else tl.where(kept, tl.exp(scores), 0.0)
            likely = _leading(order, chances, top_p * tl.sum(chances, 0))
            if TOP_P_FIRST:
                likely |= _leading(order, ones, 3.0)
            kept &= likely | (tokens == token)
        noisy = scores + _gumbel(key, ((first_draw + draw) << 32) + tokens)
        noisy = tl.where(kept, noisy, -float("inf"))
        token = _first_with(noisy, tl.max(noisy, 0), tokens, VOCABULARY - 1)
    tl.store(out + index, token)
