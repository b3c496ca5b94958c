"""Launches the Triton kernels.

Block sizes follow from a model's shapes and never from a batch's, so all that is compiled is
compiled while the model loads.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from workbench.models.kernels.attention import Rows
from workbench.models.kernels.fused import MAX_VOCABULARY, paged, rowwise, sampling
from workbench.models.kernels.linear import Linear
from workbench.models.kernels.norm import Norm
from workbench.models.kernels.plain import Kernels
from workbench.models.kernels.snake import Snake

_ELEMENTS = 1024  # for each program of an activation
_LEAST_DOT = 16  # the shortest side that `tl.dot` takes
_NO_WINDOW = 2**30


def _on_grid(kernel: Any, *grid: int) -> Callable[..., object]:
    """Triton 3.9 warns unless it is told whether to fuse multiplications with additions."""
    return partial(kernel[grid], enable_fp_fusion=True)


def _warps(elements: int, each: int) -> int:
    """Enough for a thread to hold `each` elements of a block."""
    return min(max(elements // (32 * each), 1), 16)


def _table_arguments(rows: Rows) -> tuple[Tensor | int, ...]:
    positions, tables = rows.positions, rows.tables
    return positions, *positions.stride(), tables, *tables.stride(), tables.shape[1]


def _flat(*cache: Tensor) -> list[Tensor]:
    """It raises unless they are contiguous."""
    return [tensor.view(-1) for tensor in cache]


def _add_norm(x: Tensor, residual: Tensor | None, norm: Norm, sums: Tensor | None) -> Tensor:
    (count, width), out = x.shape, x.new_empty(x.shape)
    block = next_power_of_2(width)
    _on_grid(rowwise.add_norm, count)(
        x,
        *x.stride(),
        residual,
        *((0, 0) if residual is None else residual.stride()),
        norm.weight.contiguous(),
        None if norm.bias is None else norm.bias.contiguous(),
        float(norm.epsilon),
        sums,
        out,
        WIDTH=width,
        BLOCK=block,
        num_warps=_warps(block, 8),
    )
    return out


class FusedKernels(Kernels):
    is_fused = True

    def norm(self, x: Tensor, norm: Norm) -> Tensor:
        return _add_norm(x, None, norm, None)

    def add_norm(
        self, linear: Linear, x: Tensor, residual: Tensor, norm: Norm
    ) -> tuple[Tensor, Tensor]:
        sums = residual.new_empty(residual.shape)
        return sums, _add_norm(linear(x), residual, norm, sums)

    def gated_silu(self, x: Tensor) -> Tensor:
        out = x.new_empty(len(x), x.shape[1] // 2)
        _on_grid(rowwise.gated_silu, cdiv(out.numel(), _ELEMENTS))(
            x, *x.stride(), out, len(x), WIDTH=out.shape[1], BLOCK=_ELEMENTS
        )
        return out

    def snake(self, x: Tensor, snake: Snake) -> Tensor:
        out = x.new_empty(x.shape)
        _on_grid(rowwise.snake, cdiv(out.numel(), _ELEMENTS))(
            x,
            *x.stride(),
            snake.alpha,
            snake.inverse.contiguous(),
            out,
            len(x),
            WIDTH=x.shape[1],
            BLOCK=_ELEMENTS,
        )
        return out

    def store(
        self,
        heads: Tensor,
        norm: Norm | None,
        frequencies: Tensor | None,
        rows: Rows,
        keys: Tensor,
        values: Tensor,
    ) -> Tensor:
        _, count, size = keys.shape
        group = heads.shape[1] // count - 2
        queries = heads.new_empty(len(heads), count, group, size)
        lanes, members = next_power_of_2(size), next_power_of_2(group + 1)
        _on_grid(paged.store, len(heads), count)(
            heads,
            *heads.stride(),
            norm.weight.contiguous() if norm else None,
            float(norm.epsilon) if norm else 0.0,
            None if frequencies is None else frequencies.contiguous(),
            *_table_arguments(rows),
            rows.owners,
            0 if rows.owners is None else rows.owners.stride(0),
            *_flat(keys, values),
            queries,
            HEADS=count,
            GROUP=group,
            SIZE=size,
            LANES=lanes,
            MEMBERS=members,
            num_warps=_warps(lanes * members, 4),
        )
        return queries

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, rows: Rows, window: int | None
    ) -> Tensor:
        (count, heads, group, size), out = queries.shape, queries.new_empty(queries.shape)
        lanes = max(next_power_of_2(size), _LEAST_DOT)
        window = min(window or _NO_WINDOW, _NO_WINDOW)
        given = queries, *queries.stride(), *_flat(keys, values), out, window
        sizes = {"HEADS": heads, "GROUP": group, "SIZE": size, "LANES": lanes}
        if rows.owners is None:
            block = min(2**15 // (lanes * keys.itemsize), 128)  # 32 registers a thread, of keys
            _on_grid(paged.decode, count * heads * group)(
                *given, *_table_arguments(rows), **sizes, BLOCK=block, num_warps=8
            )
            return out
        # True float32 has no tensor cores, and larger tiles of it overflow the registers.
        is_float32 = keys.dtype == torch.float32
        tile = max(_LEAST_DOT if is_float32 else 64, next_power_of_2(group))
        _on_grid(paged.prefill, cdiv(count, tile // group) + len(rows.tables), heads)(
            *given,
            *_table_arguments(rows),
            rows.owners,
            rows.owners.stride(0),
            count,
            **sizes,
            BLOCK=32 if is_float32 else 64,
            QUERIES=tile,
            num_warps=8 if is_float32 else 4,
            num_stages=1,  # each stage has its own keys and values in shared memory
        )
        return out

    def sample(
        self, logits: Tensor, settings: Tensor, keys: Tensor, first_draw: int, top_p_first: bool
    ) -> Tensor:
        count, draws, vocabulary = logits.shape
        if vocabulary > MAX_VOCABULARY:
            return super().sample(logits, settings, keys, first_draw, top_p_first)
        out, block = keys.new_empty(count, draws), next_power_of_2(vocabulary)
        _on_grid(sampling.sample, count * draws)(
            logits,
            *logits.stride(),
            settings,
            *settings.stride(),
            keys,
            *keys.stride(),
            out,
            draws,
            first_draw,
            VOCABULARY=vocabulary,
            BLOCK=block,
            TOP_P_FIRST=top_p_first,
            num_warps=_warps(block, 8),
        )
        return out
