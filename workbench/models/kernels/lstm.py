"""A bidirectional LSTM on a CPU, in `lstm.c`."""

import ctypes
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn

from workbench.models.kernels import native, winograd
from workbench.models.kernels.arguments import checked_spans

_MAX_SIZE = 512


@cache
def library(instructions: str | None = None) -> ctypes.CDLL | None:
    if loaded := winograd.library(instructions):
        loaded.lstm.argtypes = [*[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 2, ctypes.c_int]
    return native.if_right(loaded, _is_right)


def _is_right(kernel: ctypes.CDLL) -> bool:
    module, x = nn.LSTM(16, 32, bidirectional=True, device="meta"), native.case(5, 16)
    shapes = enumerate(module.state_dict().items())
    state = {name: native.case(n + 1, *value.shape)[n] / 4 for n, (name, value) in shapes}
    module.load_state_dict(state, assign=True)
    with torch.no_grad():
        return native.agrees("LSTM", NativeLstm(kernel, module)(x, [range(5)]), module(x)[0])


def make_lstm(module: nn.LSTM) -> "NativeLstm | None":
    """From one bidirectional layer. None if it does not suit the kernel."""
    fits = module.hidden_size % 32 == 0 and module.hidden_size <= _MAX_SIZE
    if fits and winograd.suits(_both(module, "weight_ih")[:, :, None]) and (kernel := library()):
        return NativeLstm(kernel, module)
    return None


def _both(module: nn.LSTM, name: str) -> Tensor:
    return torch.cat([getattr(module, f"{name}_l0{way}").detach() for way in ("", "_reverse")])


class NativeLstm:
    def __init__(self, kernel: ctypes.CDLL, module: nn.LSTM) -> None:
        self._kernel, self._size = kernel, module.hidden_size
        bias = _both(module, "bias_ih") + _both(module, "bias_hh")
        self._inputs = winograd.WinogradConv(
            kernel, _both(module, "weight_ih")[:, :, None], bias, 1
        )
        panels = _both(module, "weight_hh").view(-1, kernel.panel_width(), self._size)
        self._weights = panels.mT.contiguous()

    def __call__(self, x: Tensor, spans: Sequence[range]) -> Tensor:
        """Each span of the rows is a sequence. Other rows give zeros."""
        inputs, y = self._inputs(x), x.new_zeros(len(x), 2 * self._size)
        pointers = self._weights.data_ptr(), inputs.data_ptr(), y.data_ptr()
        edges = checked_spans(spans, len(x))
        self._kernel.lstm(*pointers, edges, len(spans), self._size, torch.get_num_threads())
        return y
