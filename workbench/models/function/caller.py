"""Runs a user's function in one thread of its own, and never starts a call inside another.

A streaming model often keeps its state on itself, or holds a lock or a torch mode across a `yield`.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from workbench.audio.chunk import Samples
from workbench.errors import FaultError
from workbench.models.function.samples import to_samples

MAX_DRAINED_S = 120  # of one segment's audio, made at once so that another call can start
_END = object()


@dataclass(eq=False)
class FunctionCall:
    """The function's call for one segment."""

    start: Callable[[], object]
    iterator: Iterator[object] | None = None
    pieces: deque[Samples] = field(default_factory=deque)  # made, and not yet taken
    piece_bytes: int = 0
    is_done: bool = False
    error: Exception | None = None  # it stays, or a retry would take the call for finished


class FunctionCaller:
    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._thread = ThreadPoolExecutor(1, "workbench-function")
        self._open: FunctionCall | None = None

    def take_piece(self, call: FunctionCall) -> Samples | None:
        """The call's next piece of audio, or None at its end. It raises what the function did."""
        if not (call.pieces or call.is_done):
            self._thread.submit(self._resume, call).result()
        if call.pieces:
            call.piece_bytes -= call.pieces[0].nbytes
            return call.pieces.popleft()
        if call.error:
            raise call.error
        return None

    def abandon(self, call: FunctionCall) -> None:
        """Close its generator, without waiting for that."""
        with suppress(RuntimeError):  # the interpreter is shutting down
            self._thread.submit(self._finish, call)

    def _resume(self, call: FunctionCall) -> None:
        while (other := self._open) and other is not call:
            if other.piece_bytes < MAX_DRAINED_S * self._sample_rate * 4:
                self._advance(other)
            else:
                problem = f"The model's function made over {MAX_DRAINED_S} s for one sentence."
                self._finish(other, FaultError(f"{problem} Have its generator end sooner."))
        if not call.is_done:
            self._advance(call)

    def _advance(self, call: FunctionCall) -> None:
        try:
            if call.iterator is None:
                result = call.start()
                if not isinstance(result, Iterator):
                    self._keep(call, result)
                    self._finish(call)
                    return
                self._open, call.iterator = call, result
            if (piece := next(call.iterator, _END)) is _END:
                self._finish(call)
            else:
                self._keep(call, piece)
        except Exception as error:
            self._finish(call, error)
        except BaseException as error:  # such as SystemExit, which must not stop the engine
            self._finish(call, RuntimeError(f"the function raised {error!r}"))

    def _keep(self, call: FunctionCall, piece: object) -> None:
        samples = to_samples(piece, self._sample_rate)
        call.piece_bytes += samples.nbytes
        call.pieces.append(samples)

    def _finish(self, call: FunctionCall, error: Exception | None = None) -> None:
        iterator, call.iterator = call.iterator, None
        call.error, call.is_done = error, True
        if self._open is call:
            self._open = None
        if isinstance(iterator, Generator):
            with suppress(BaseException):  # its request has ended, or has an error already
                iterator.close()
