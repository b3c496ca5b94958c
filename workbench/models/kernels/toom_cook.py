"""The matrices of Toom-Cook minimal filtering, which evaluates polynomials at a few points."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

# For each span, the points above 1. Each is used with its reciprocal, and both with either sign.
# With 0, infinity and ±1, that keeps the transforms well conditioned.
_REAL = {4: (), 8: (2,), 12: (1.5, 2.5), 16: (1.25, 1.75, 2.75), 24: (1.25, 1.75, 2.75)}
# More real points would lose float32's precision. These are on the unit circle, in degrees. One
# stands for four points, and costs six real products.
_COMPLEX = {24: (55, 78)}
# A complex product's two parts, from the products of the real parts, the imaginary and their sums.
_GAUSS = np.array([[1, -1, 0], [-1, -1, 1]], np.float64)


@cache
def matrices(span: int, taps: int) -> tuple[Tensor, Tensor, Tensor]:
    """Give the transforms of the input, the kernel and the output.

    They are `[points, span]`, `[points, taps]` in float64, and `[span - taps + 1, points]`.
    """
    if span == 1:
        spread = kernel = gather = np.ones((1, 1))
    else:
        real, pairs = 4 + 4 * len(_REAL[span]), len(_COMPLEX.get(span, ()))
        parts = np.eye(span, real + 6 * pairs)
        parts[real:, real:] = np.kron(np.eye(pairs), np.kron(_GAUSS, np.eye(2)))
        spread = np.linalg.solve(_evaluate(span, span, with_sums=False), parts).T
        kernel, gather = _evaluate(span, taps), _evaluate(span, span - taps + 1).T
    # The C reads the output's rows in pairs, so a spare one follows the last.
    padded = np.pad(gather, [(0, 1), (0, 0)]).astype(np.float32, order="C")
    return (
        torch.from_numpy(spread.astype(np.float32, order="C")),
        torch.from_numpy(kernel),
        torch.from_numpy(padded)[:-1],
    )


def _evaluate(span: int, terms: int, with_sums: bool = True) -> np.ndarray:
    """Give the matrix that evaluates a polynomial at each of a span's points."""
    powers = np.arange(terms)
    rows = [np.ones(terms), *(float(p) ** (sign * powers) for p in _REAL[span] for sign in (1, -1))]
    for degrees in _COMPLEX.get(span, ()):
        cos, sin = np.cos(np.radians(degrees) * powers), np.sin(np.radians(degrees) * powers)
        rows += [cos, sin, cos + sin] if with_sums else [cos, sin]
    signed = [row * sign**powers for row in rows for sign in (1, -1)]
    return np.vstack([np.eye(terms)[[0, -1]], *signed])
