"""Gives a part of a model the fused kernels, once they have matched the plain ones on its GPU."""

import logging
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from workbench.errors import one_line
from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.kernels.plain import Kernels

_log = logging.getLogger(__name__)
# The most that a row may differ, as a share of its size. Rounding gives under a fifth of it.
_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 5e-2}
_MOST_OTHER_TOKENS = 0.02  # of those drawn. A near tie can go either way, but is rare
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
        if (reason := _reason(error)) not in (reasons := _reasons.get([])):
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


def _reason(error: BaseException) -> str:
    """An error of Triton's compiler starts with a place in the source, and has its text apart."""
    while hasattr(error, "error_message") and error.__cause__:
        error = error.__cause__
    text = getattr(error, "error_message", None)
    return one_line(ValueError(text) if text else error)


def _compare(name: str, plain: Tensor, fused: Tensor) -> None:
    if (plain.shape, plain.dtype) != (fused.shape, fused.dtype):
        raise ValueError(f"the fused kernel `{name}` gives another shape or dtype")
    if plain.is_floating_point():  # row by row, or large rows would hide a wrong one
        expected, given = plain.float().flatten(1), fused.float().flatten(1)
        errors = (given - expected).norm(dim=1) / expected.norm(dim=1).clamp(min=1e-20)
        error, most = float(errors.max()), _TOLERANCES[plain.dtype]
    else:
        error, most = float((fused != plain).float().mean()), _MOST_OTHER_TOKENS
    if not error <= most:
        raise ValueError(f"the fused kernel `{name}` is {error:.1%} from the plain one")


def _long_passes(queries: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor, Rows]]:
    """Give a prefill and a step for heads like those of `queries`, with NaN in unwritten slots.

    A trial's own sequences fit one block of a kernel, and any window.
    """
    (_, heads, _, size), pages, generator = queries.shape, 20, torch.Generator().manual_seed(0)
    times = [*range(260, 300), 0, 1, 2]
    tables = torch.randperm(2 * pages, generator=generator).view(2, pages)
    cache = torch.full((2, 2 * pages * PAGE, heads, size), torch.nan)
    for table, length in zip(tables, (300, 3), strict=True):
        slots = Rows(torch.arange(length), table.expand(length, -1)).slots
        cache[:, slots] = torch.randn(2, length, heads, size, generator=generator)
    keys, values = cache.to(queries).unbind()
    x = torch.randn(len(times), *queries.shape[1:], generator=generator).to(queries)
    new, tables = partial(torch.tensor, device=queries.device), tables.to(queries.device)
    yield x, keys, values, Rows(new(times), tables, new([0] * 40 + [1] * 3), 40)
    yield x[:2], keys, values, Rows(new([299, 2]), tables)


class _Comparing(Kernels):
    """Runs each operation both ways on the same input, so that rounding does not add up."""

    def __init__(self, fused: Kernels) -> None:
        self._fused, self._plain, self._has_attended = fused, Kernels(), False
        for name in ("norm", "add_norm", "gated_silu", "snake"):
            setattr(self, name, partial(self._both, name))

    def _both(self, name: str, *arguments: Any) -> Any:
        plain, fused = (getattr(k, name)(*arguments) for k in (self._plain, self._fused))
        for pair in zip(plain, fused, strict=True) if name == "add_norm" else [(plain, fused)]:
            _compare(name, *pair)
        return plain

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, rows: Rows, window: int | None
    ) -> Tensor:
        if not self._has_attended:
            self._has_attended = True
            for arguments in _long_passes(queries):
                self._both("attend", *arguments, window)
        seen: Tensor = self._both("attend", queries, keys, values, rows, window)
        return seen

    def sample(
        self, logits: Tensor, settings: Tensor, keys: Tensor, first_draw: int, top_p_first: bool
    ) -> Tensor:
        """It also tries a low top p, since a usual one changes too few draws to show a mistake."""
        narrow = settings.clone()
        narrow[:, 2].fill_(0.3)
        self._both("sample", logits, narrow, keys, first_draw, top_p_first)
        tokens: Tensor = self._both("sample", logits, settings, keys, first_draw, top_p_first)
        return tokens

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
