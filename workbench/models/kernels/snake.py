"""The Snake activation, `u + sin(alpha * u)² / beta`, of `u = x * scale + shift`."""

import ctypes
from functools import cache, cached_property

import torch
from torch import Tensor

from workbench.models.kernels import native


@cache
def library(instructions: str | None = None) -> ctypes.CDLL | None:
    if loaded := native.library(instructions):
        loaded.snake.argtypes = [*[ctypes.c_void_p] * 6, *[ctypes.c_int64] * 2, ctypes.c_int]
    return native.if_right(loaded, _is_right)


def _is_right(kernel: ctypes.CDLL) -> bool:
    x, (scale, shift, alpha, inverse) = native.case(70, 32), native.case(4, 32)
    tensors = (x, out := torch.zeros_like(x), scale, shift, alpha, inverse)
    kernel.snake(*(t.data_ptr() for t in tensors), *x.shape, torch.get_num_threads())
    u = x * scale + shift
    return native.agrees("Snake", out, u + (alpha * u).sin().square() * inverse)


class Snake:
    def __init__(self, alpha: Tensor, beta: Tensor | None = None) -> None:
        self.alpha, self.inverse = alpha.contiguous(), 1 / (alpha if beta is None else beta)
        self._kernel = library() if alpha.is_cpu and len(alpha) % 16 == 0 else None
        self._unscaled = torch.ones_like(alpha), torch.zeros_like(alpha)

    @cached_property
    def terms(self) -> Tensor:
        """Its part of what `WinogradConv.after_snake` takes."""
        return torch.stack([self.alpha, self.inverse])

    def unscaled(self, x: Tensor) -> Tensor:
        self(x, *self._unscaled, out := torch.empty_like(x))
        return out

    def __call__(self, x: Tensor, scale: Tensor, shift: Tensor, out: Tensor) -> None:
        """`x` and `out` are `[rows, channels]`. It always computes in float32.

        `scale` and `shift` are `[channels]`, or have rows too.
        """
        agree = x.shape[1:] == scale.shape[-1:] == self.alpha.shape
        if not (agree and x.shape == out.shape and scale.shape == shift.shape):
            raise ValueError("an activation's shapes do not agree")
        tensors = (x, out, scale, shift, self.alpha, self.inverse)
        are_plain = (t.dtype == torch.float32 and t.is_contiguous() for t in tensors)
        if self._kernel and scale.ndim == 1 and all(are_plain):
            self._kernel.snake(*(t.data_ptr() for t in tensors), *x.shape, torch.get_num_threads())
        else:
            u = torch.addcmul(shift, x, scale)
            torch.addcmul(u, (u * self.alpha).sin_().square_(), self.inverse, out=out)
