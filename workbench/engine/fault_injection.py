"""Drives a runner with no scheduler, and makes its calls fail midway, for `check_model`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from workbench.audio.chunk import Samples
from workbench.engine.request import Request
from workbench.errors import RuleError
from workbench.scheduler.work import Phase

PHASES = {
    "condition": Phase.CONDITIONING,
    "prefill": Phase.CONDITIONING,
    "generate": Phase.GENERATION,
    "vocode": Phase.VOCODER,
}
Batch = list[tuple[Any, Any]]
# It is given a method's name and a batch, makes that call, and gives the result.
Caller = Callable[[str, Batch], Any]


class InjectedError(RuntimeError):
    pass


def drive(requests: Sequence[Request], frames: int, call: Caller) -> list[Samples]:
    """Run the requests to their ends in chunks of `frames`, batched where they can be.

    The calls depend on the requests alone, and not on how long steps take.
    """
    audio: dict[Request, list[Samples]] = {request: [] for request in requests}
    while steps := {r: step for r in requests if (step := _next_step(r, frames))}:
        pausing = [r for r, step in steps.items() if step[0] == "pause"]
        for request in pausing:  # the engine makes a pause, and no runner sees it
            request.act_on(request.text.segments[0])
            request.text.take()
            audio[request].append(request.output.take(request.output.frames_left).samples)
        if pausing:
            continue
        first, (method, _) = next(iter(steps.items()))
        most = first.spec.limits[PHASES[method]].max_requests
        members = [request for request, step in steps.items() if step[0] == method][:most]
        result = call(method, [(request.stream, steps[request][1]) for request in members])
        for index, request in enumerate(members):
            if method == "condition":
                request.text.take()
            elif method == "vocode":
                audio[request].append(result[index].samples)
    for request in requests:
        if request.error:
            raise request.error
        request.end()
    return [np.concatenate(pieces) for pieces in audio.values()]


def _next_step(request: Request, frames: int) -> tuple[str, object] | None:
    if not (backlog := request.measure_backlog()):
        return None
    stream, limits = request.stream, request.spec.limits
    if stream.to_prefill:
        return "prefill", min(frames, backlog.to_condition)
    if stream.to_generate and stream.to_vocode < frames:
        most = limits[Phase.GENERATION]
        each = min(frames, most.max_units_each) if most.is_divisible else stream.to_generate
        return "generate", min(each, stream.to_generate)
    if stream.to_vocode:
        if request.spec.is_autoregressive:  # others can decode a whole segment, as a reference
            frames = min(frames, limits[Phase.VOCODER].max_units_each)
        return "vocode", min(frames, stream.to_vocode)
    if not backlog.to_condition:
        return None
    segment = request.text.segments[0]
    return "condition" if segment.words else "pause", segment


class _Broken:
    """In place of a stream or a segment, it raises when it is touched."""

    def __getattr__(self, name: str) -> None:
        raise InjectedError

    def __setattr__(self, name: str, value: object) -> None:
        raise InjectedError


class Allocations(TorchDispatchMode):
    """Counts the torch operations that make a new tensor. The one numbered `failing` raises."""

    def __init__(self, failing: int = 0) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.count, self._failing = 0, failing

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        is_tensor = isinstance(result[0] if isinstance(result, tuple) else result, torch.Tensor)
        if is_tensor and not (func.is_view or func._schema.is_mutable):
            self.count += 1
            if self.count == self._failing:
                raise InjectedError
        return result


def call_with_faults(method: Callable[[Batch], Any], batch: Batch, allocations: int) -> Any:
    """Make a call fail in several ways, see that each leaves no trace, and then make it properly.

    First its last member raises when touched. Then several of its allocations raise, the last too.
    """

    def work_left() -> list[tuple[int, int, int]]:
        return [(stream.to_prefill, stream.to_generate, stream.to_vocode) for stream, _ in batch]

    def call() -> Any:
        if work_left() != before:
            raise RuleError("a stream's to_prefill, to_generate or to_vocode had changed")
        return method(batch)

    before = work_left()
    if len(batch) > 1:
        with suppress(Exception):
            work = batch[-1][1]
            method([*batch[:-1], (_Broken(), work if isinstance(work, int) else _Broken())])
    thirds = {allocations // 3, 2 * allocations // 3}
    for failing in sorted({1, *thirds, allocations - 1, allocations} - {0, -1}):
        with suppress(InjectedError), Allocations(failing):
            return call()  # it made fewer allocations this time
    return call()
