"""Gives a part of a model the fused kernels, once they have matched the plain ones on its GPU."""

import logging
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from workbench.errors import one_line
from workbench.models.kernels.attention import Rows
from workbench.models.kernels.plain import Kernels

_log = logging.getLogger(__name__)
# The most that results may differ, as a share of their size. Rounding gives under a fifth of it.
_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 5e-2}
_reasons: ContextVar[list[str]] = ContextVar("reasons")


def load_fused() -> Kernels:
    if not find_spec("triton"):
        raise ImportError("Triton is not installed")
    kernels: Kernels = pkgutil.resolve_name("workbench.models.kernels.fused.launch:FusedKernels")()
    return kernels


def choose_kernels(device: torch.device, trial: Callable[[Kernels], object]) -> Kernels:
    """`trial` runs a step of the part, with its own weights, on the kernels that it is given."""
    if device.type == "cpu":
        return Kernels()
    try:
        trial(_Comparing(fused := load_fused()))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        if (reason := one_line(error)) not in (reasons := _reasons.get([])):
            reasons.append(reason)
        return Kernels()
    return fused


@contextmanager
def reporting_fallbacks(model: str) -> Iterator[list[str]]:
    """Collect why parts that load in this block keep the plain kernels, and log it once."""
    token = _reasons.set(reasons := list[str]())
    try:
        yield reasons
    finally:
        _reasons.reset(token)
    if reasons:
        _log.warning(
            "%s runs on torch's plain kernels, which are slower than the fused ones: %s.",
            model,
            "; ".join(reasons),
        )


def _compare(name: str, plain: Tensor, fused: Tensor) -> None:
    if plain.is_floating_point():
        error = (fused.float() - plain.float()).norm() / plain.float().norm().clamp(min=1e-20)
        most = _TOLERANCES[plain.dtype]
    else:  # a near tie can go either way
        error, most = (fused != plain).float().mean(), 0.05
    if not float(error) <= most:
        raise ValueError(f"the fused kernel `{name}` is {float(error):.1%} from the plain one")


class _Comparing(Kernels):
    """Runs each operation both ways on the same input, so that rounding does not add up."""

    def __init__(self, fused: Kernels) -> None:
        self._fused, self._plain = fused, Kernels()
        for name in ("norm", "add_norm", "gated_silu", "snake", "attend", "sample"):
            setattr(self, name, self._both(name))

    def _both(self, name: str) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            plain, fused = (getattr(k, name)(*arguments) for k in (self._plain, self._fused))
            for pair in zip(plain, fused, strict=True) if name == "add_norm" else [(plain, fused)]:
                _compare(name, *pair)
            return plain

        return run

    def store(
        self, heads: Tensor, norm: Any, frequencies: Any, rows: Rows, keys: Tensor, values: Tensor
    ) -> Tensor:
        results = []
        for kernels in (self._fused, self._plain):
            keys[rows.slots] = values[rows.slots] = keys.new_zeros(())
            queries = kernels.store(heads, norm, frequencies, rows, keys, values)
            results.append((queries, keys[rows.slots], values[rows.slots]))
        for fused, plain in zip(*results, strict=True):
            _compare("store", plain, fused)
        return queries
