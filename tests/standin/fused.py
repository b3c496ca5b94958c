"""Takes the place of the Triton kernels: each is one launch, with the plain path's arithmetic.

Triton's interpreter is too slow for whole models. `tests/models/fused` tests the real kernels.
"""

import torch

from tests.standin.cuda import kernel
from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.kernels.fused import MAX_VOCABULARY
from workbench.models.kernels.plain import Kernels

_PLAIN = Kernels()


def _like(x):
    return x.shape, x.dtype


def _row_by_row(positions, tables, owners):
    """New `Rows` for each replay, since they cache what they compute."""
    tables = tables[:, : int(positions.max()) // PAGE + 1]  # or the plain path reads them all
    return Rows(positions, tables if owners is None else tables[owners])


class StandInKernels(Kernels):
    is_fused = True

    def norm(self, x, norm):
        return kernel(lambda x: [norm(x)], x, shapes=[_like(x)])[0]

    def add_norm(self, linear, x, residual, norm):
        def run(y, residual):
            return y + residual, norm(y + residual)

        return kernel(run, linear(x), residual, shapes=[_like(residual)] * 2)

    def gated_silu(self, x):
        shape = (len(x), x.shape[1] // 2), x.dtype
        return kernel(lambda x: [_PLAIN.gated_silu(x)], x, shapes=[shape])[0]

    def snake(self, x, snake):
        return kernel(lambda x: [_PLAIN.snake(x, snake)], x, shapes=[_like(x)])[0]

    def store(self, heads, norm, frequencies, rows, keys, values):
        def run(heads, keys, values, *rows):
            return [_PLAIN.store(heads, norm, frequencies, _row_by_row(*rows), keys, values)]

        _, count, size = keys.shape
        shape = (len(heads), count, heads.shape[1] // count - 2, size), heads.dtype
        given = heads, keys, values, rows.positions, rows.tables, rows.owners
        return kernel(run, *given, shapes=[shape])[0]

    def attend(self, queries, keys, values, rows, window):
        def run(queries, keys, values, *rows):
            return [_PLAIN.attend(queries, keys, values, _row_by_row(*rows), window)]

        given = queries, keys, values, rows.positions, rows.tables, rows.owners
        return kernel(run, *given, shapes=[_like(queries)])[0]

    def sample(self, logits, settings, keys, first_draw, top_p_first):
        def run(*given):
            return [_PLAIN.sample(*given, first_draw, top_p_first)]

        if logits.shape[2] > MAX_VOCABULARY:
            return run(logits, settings, keys)[0]
        return kernel(run, logits, settings, keys, shapes=[(logits.shape[:2], torch.long)])[0]
