"""Admission by memory. A segment's worst case is set aside before it starts, so none runs out."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from workbench.scheduler.priority import is_heard
from workbench.scheduler.request import RequestState
from workbench.scheduler.work import RunnerSpec

_URGENT_S = 6.0  # a listener with less audio than this is given memory first


class MemoryManager:
    """Counts the bytes set aside for all requests, and the tokens of each runner's KV pool."""

    def __init__(self) -> None:
        self.capacity_bytes = math.inf
        self.claimed_bytes = 0
        self.kv_tokens: Counter[RunnerSpec] = Counter()
        self.kv_sequences: Counter[RunnerSpec] = Counter()

    def must_wait(
        self,
        wanting: Sequence[RequestState],
        everyone: Collection[RequestState],
        now_s: float,
        promoted: Collection[int] = (),
    ) -> set[RequestState]:
        """Those of `wanting` that get no memory yet.

        Memory is granted strictly in turn, so that a large request is not passed over for ever.
        Whole decodes have a queue of their own, or they would take all of it from listeners.
        """
        queued = set[RequestState]()
        if whole := [r for r in wanting if r.backlog.decodes_whole and not r.claimed_bytes]:
            running = sum(1 for r in everyone if r.backlog.decodes_whole and r.claimed_bytes)
            places = max(0, (whole[0].spec.workers or 1) - running)
            queued = set(_in_turn(whole, promoted, now_s)[places:])
            wanting = [request for request in wanting if request not in queued]
        return queued | self._lacking(wanting, everyone, now_s, promoted)

    def _lacking(
        self,
        wanting: Sequence[RequestState],
        everyone: Collection[RequestState],
        now_s: float,
        promoted: Collection[int],
    ) -> set[RequestState]:
        free_bytes = math.inf
        if any(request.missing_bytes for request in wanting):  # else only KV pools are in question
            free_bytes = self.capacity_bytes - self.claimed_bytes - unread_bytes(everyone)
        if not self._not_fitting(wanting, free_bytes):
            return set()
        in_turn = _in_turn(wanting, promoted, now_s)
        held: set[RequestState] = set()
        if sum(r.missing_bytes for r in wanting if not r.spec.pool) > free_bytes:
            # There is no memory for all segments at once. Listeners who started together would
            # all run dry together, so one starts at a time, once the last has enough audio.
            new = [r for r in in_turn if not (r.is_admitted or r.spec.pool)]
            held = set(new if any(_needs_segment_soon(r, now_s) for r in everyone) else new[1:])
        refused = held | self._not_fitting([r for r in in_turn if r not in held], free_bytes)
        is_stuck = len(refused) == len(wanting) and not self.claimed_bytes
        return self._not_fitting(in_turn, free_bytes) if is_stuck else refused

    def _not_fitting(self, wanting: Sequence[RequestState], free_bytes: float) -> set[RequestState]:
        refused, tokens, sequences = set(), self.kv_tokens.copy(), self.kv_sequences.copy()
        # If only unread audio is in the way, one request may go over the limit. The reader of that
        # audio may be waiting for this request first, and both would deadlock.
        may_overdraw = not self.claimed_bytes
        for request in wanting:
            if (pool := request.spec.pool) and request.missing_kv_tokens > 0:
                tokens[request.spec] += request.missing_kv_tokens
                sequences[request.spec] += 1
                if tokens[request.spec] > pool.tokens or sequences[request.spec] > pool.sequences:
                    refused.add(request)
                    continue
            if request.missing_bytes:
                free_bytes -= request.missing_bytes
                if free_bytes < 0 and not (may_overdraw and request.playback.unread_s < 1e-6):
                    refused.add(request)
                else:
                    may_overdraw = False
        return refused

    def grant(self, request: RequestState) -> None:
        self._set(request, request.backlog.needed_bytes, request.backlog.kv_needed)

    def update(self, request: RequestState) -> None:
        """Follow a change in its backlog.

        A request that must wait for more memory releases what it holds. Otherwise all requests
        could deadlock.
        """
        backlog = request.backlog
        tokens = 0 if backlog.kv_needed > request.kv_reserved else backlog.kv_needed
        self._set(request, backlog.needed_bytes if backlog.held_bytes else 0, tokens)

    def release(self, request: RequestState) -> None:
        self._set(request, 0, 0)

    def _set(self, request: RequestState, num_bytes: int, tokens: int) -> None:
        self.claimed_bytes += num_bytes - request.claimed_bytes
        request.claimed_bytes = num_bytes
        if tokens != request.kv_reserved:
            spec = request.spec
            self.kv_tokens[spec] += tokens - request.kv_reserved
            if not (tokens and request.kv_reserved):  # a sequence starts or ends
                self.kv_sequences[spec] += 1 if tokens else -1
            request.kv_reserved = tokens
            if not self.kv_tokens[spec]:
                del self.kv_tokens[spec], self.kv_sequences[spec]


def _in_turn(
    wanting: Sequence[RequestState], promoted: Collection[int], now_s: float
) -> list[RequestState]:
    """Urgent listeners, and then the rest by priority. One with plenty to hear ranks lowest."""
    priorities = {request.priority for request in wanting}
    if len(priorities) == 1:
        return sorted(wanting, key=lambda request: (_deadline_s(request, now_s), request.turn))
    lowest, highest = min(priorities), max(priorities)

    def rank(request: RequestState) -> int:
        if is_heard(request, now_s):
            return lowest
        return highest if request.serial in promoted else request.priority

    return sorted(wanting, key=lambda r: (_deadline_s(r, now_s), -rank(r), r.turn))


def _deadline_s(request: RequestState, now_s: float) -> float:
    buffered_s = request.playback.buffered_s(now_s)
    is_urgent = request.is_admitted and request.has_listener(now_s) and buffered_s < _URGENT_S
    return buffered_s if is_urgent else math.inf


def _needs_segment_soon(request: RequestState, now_s: float) -> bool:
    goes_on = request.backlog.to_condition and not (request.spec.pool or request.is_paused)
    return bool(goes_on) and _deadline_s(request, now_s) < math.inf


def unread_bytes(requests: Iterable[RequestState]) -> int:
    return round(
        sum(r.playback.unread_s * r.rate_ratio * r.spec.audio_bytes_per_s for r in requests)
    )
