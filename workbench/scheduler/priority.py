"""The share of starts that goes to requests which higher priorities keep passing over."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain

from workbench.scheduler.request import RequestState
from workbench.scheduler.work import Phase

PRIORITY_PATIENCE_S = 10.0
PASSES_PER_PROMOTION = 4


class Promotions:
    """After every four starts that pass an overdue request, the one that has waited longest is
    promoted: it ranks with the highest priority until it has started.

    If waiting itself raised a priority, every request of a long queue would soon be the highest.
    Work with no listener starts again with each segment, and is counted apart from listeners.
    """

    def __init__(self) -> None:
        self._turns: dict[RequestState, int] = {}  # of the promoted, when they were promoted
        self._passes: Counter[bool] = Counter()  # by whether those passed have listeners

    @property
    def serials(self) -> frozenset[int]:
        """A promotion lasts to the end of a segment, so that its memory is soon free again."""
        if not self._turns:
            return frozenset()
        return frozenset(
            request.serial
            for request, turn in self._turns.items()
            if request.turn == turn or not _is_between_segments(request)
        )

    def remove(self, request: RequestState) -> None:
        self._turns.pop(request, None)

    def note_step(
        self,
        batch: Collection[RequestState],
        ready: Iterable[RequestState],
        waiting: Collection[RequestState],
        now_s: float,
    ) -> None:
        """Call it before the batch is admitted. `waiting` are those that wait for memory."""
        for request in batch:
            if not _is_starting(request, now_s):
                continue
            if self._turns.get(request) == request.turn:
                continue
            self.remove(request)
            has_listener = request.has_listener(now_s)
            passed = [
                other
                for other in chain(ready, waiting)
                if other.priority < request.priority and other.turn < request.turn
                if other not in batch and _is_overdue(other, now_s)
                if other in waiting or other.has_listener(now_s) == has_listener
            ]
            if passed:
                self._count_pass(passed, now_s)

    def _count_pass(self, passed: list[RequestState], now_s: float) -> None:
        promoted, longest = self.serials, dict[bool, RequestState]()
        for request in sorted(passed, key=lambda request: request.turn):
            if request.serial not in promoted:
                longest.setdefault(request.has_listener(now_s), request)
        for has_listener, request in longest.items():
            self._passes[has_listener] += 1
            if self._passes[has_listener] % PASSES_PER_PROMOTION == 0:
                self._turns[request] = request.turn


def is_heard(request: RequestState, now_s: float) -> bool:
    """Whether it has started for a listener. From then on its deadline counts, not its priority."""
    return request.is_admitted and request.has_listener(now_s)


def _is_between_segments(request: RequestState) -> bool:
    holds_memory = request.claimed_bytes or request.kv_reserved
    return request.phase is Phase.CONDITIONING and not holds_memory


def _is_starting(request: RequestState, now_s: float) -> bool:
    return not request.is_admitted or (
        _is_between_segments(request) and not request.has_listener(now_s)
    )


def _is_overdue(request: RequestState, now_s: float) -> bool:
    waited_s = now_s - max(request.submitted_s, request.worked_s)
    return waited_s >= PRIORITY_PATIENCE_S and not is_heard(request, now_s)
