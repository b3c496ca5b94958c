"""The CPU kernels' share of Piper's time, and what 16-bit products would cost in precision."""

import time
from collections import defaultdict
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.device import describe
from benchmarks.ours import Workbench
from workbench.lab.prompts import PROMPTS
from workbench.models.kernels.chain import ResidualChain
from workbench.models.kernels.toom_cook import matrices
from workbench.models.kernels.winograd import WinogradConv
from workbench.models.layers.hifigan import HifiGan

_AT_ONCE = 32
# Channels, taps and the tile's span, as in Piper's and Kokoro's layers.
_LAYERS = (32, 3, 8), (32, 5, 12), (64, 7, 16), (192, 5, 12), (128, 11, 24)


def shares_of_time() -> dict[str, float]:
    seconds: dict[tuple[type, ...], float] = defaultdict(float)
    open_calls: list[type] = []

    def timed(kind: type) -> Any:
        call = vars(kind)["__call__"]

        def run(*arguments: Any, **named: Any) -> Any:
            open_calls.append(kind)
            start_s = time.perf_counter()
            result = call(*arguments, **named)
            seconds[*open_calls] += time.perf_counter() - start_s
            open_calls.pop()
            return result

        return patch.object(kind, "__call__", run)

    ours, prompts = Workbench("piper"), [PROMPTS[n % 8] for n in range(_AT_ONCE)]
    ours.serve(prompts)
    with ExitStack() as patches:
        for kind in (HifiGan, ResidualChain, WinogradConv):
            patches.enter_context(timed(kind))
        start_s = time.perf_counter()
        ours.serve(prompts)
        wall_s = time.perf_counter() - start_s
    return {
        "the vocoder's residual blocks": seconds[HifiGan, ResidualChain] / wall_s,
        "its other convolutions": seconds[HifiGan, WinogradConv] / wall_s,
        "those of the flow and the encoder": seconds[WinogradConv,] / wall_s,
    }


def rounding_db(channels: int, taps: int, span: int) -> tuple[float, float]:
    """How far down the error is on a random layer, with int16 factors and with bfloat16 ones."""
    to_points, of_weights, to_outputs = (m.double() for m in matrices(span, taps))
    x, weight = torch.randn(300, span, channels).double(), torch.randn(taps, channels, 32).double()
    exact = torch.stack([x[:, n : n + len(to_outputs)] @ weight[n] for n in range(taps)]).sum(0)
    points = (to_points @ x).transpose(0, 1)
    factors = torch.einsum("pt,tio->pio", of_weights, weight)

    def down_db(products: Tensor) -> float:
        error = exact - to_outputs @ products.transpose(0, 1)
        return float(20 * torch.log10(exact.norm() / error.norm()))

    # The two norms multiply to under 2**31, so that no 32-bit sum can overflow.
    integers = _rounded(points, 2, 2**15 - 1) @ _rounded(factors, 1, 2**16 - 1)
    return down_db(integers), down_db(points.bfloat16().double() @ factors.bfloat16().double())


def _rounded(x: Tensor, dim: int, norm: int) -> Tensor:
    scale: Tensor = norm / x.norm(dim=dim, keepdim=True)
    return (x * scale).round() / scale


def main() -> None:
    print(f"{describe('cpu')}\nOf Piper's time with {_AT_ONCE} at once:")
    for part, share in shares_of_time().items():
        print(f"{share:6.0%}  {part}")
    torch.manual_seed(0)
    print("Channels  Taps  int16, dB  bfloat16, dB")
    for channels, taps, span in _LAYERS:
        int16, bfloat16 = rounding_db(channels, taps, span)
        print(f"{channels:8}{taps:6}{int16:11.0f}{bfloat16:14.0f}")


if __name__ == "__main__":
    main()
