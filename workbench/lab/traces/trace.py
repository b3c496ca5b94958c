"""A stretch of real traffic, and the arrivals of some multiple of it."""

import math
import random
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, InstanceOf, NonNegativeFloat, NonNegativeInt

from workbench.errors import WorkbenchError
from workbench.lab.formatting import counted, time_span
from workbench.lab.traces.rows import Rows, Seconds

_LEAST_SPAN_S = 1.0  # for the rate of requests that all come at once, and for their copies
LEAST_BURST = 8  # fewer requests that come together are taken to do so by chance
_NEIGHBOURS = LEAST_BURST // 2


@dataclass(frozen=True)
class Trace:
    """A saved run has all of this but the rows, since it has the requests themselves."""

    source: str
    count: NonNegativeInt
    span_s: NonNegativeFloat
    start_s: NonNegativeFloat | None = None  # in the source, if this is only a stretch of it
    is_busiest: bool = False
    lead_in: NonNegativeInt = 0  # further rows before the stretch, which are its warm-up
    lead_in_s: NonNegativeFloat = 0.0
    notes: tuple[str, ...] = ()  # where it departs from the source
    has_one_model: bool = False  # if so, the model under test takes that one's place
    may_be_cut: bool = False  # true if nobody has chosen its length
    rows: Annotated[InstanceOf[Rows] | None, Field(exclude=True)] = field(
        default=None, compare=False, repr=False
    )

    @classmethod
    def of(cls, rows: Rows, source: str, notes: tuple[str, ...] = ()) -> Self:
        span_s = float(rows.at_s[-1]) if len(rows) else 0.0
        return cls(source, len(rows), span_s, notes=notes, rows=rows)

    @property
    def rate(self) -> float:
        return self.count / max(self.span_s, _LEAST_SPAN_S)

    def describe(self) -> str:
        if self.start_s is None:
            return f"{counted(self.count, 'request')} in {time_span(self.span_s)} of {self.source}"
        stretch = f"{'the busiest ' * self.is_busiest}{time_span(self.span_s)} of {self.source}"
        return f"{counted(self.count, 'request')} in {stretch}, from {time_span(self.start_s)} in"

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def need_rows(self) -> Rows:
        if self.rows is None:
            raise WorkbenchError(
                f"A saved run only describes its trace, {self.source!r}. "
                "Give the .wbrun file or that trace to Load.from_file."
            )
        if not self.count:
            raise WorkbenchError(f"{self.source} has no requests to replay.")
        return self.rows

    def stretch(self, start_s: float, duration_s: float = math.inf, lead_in_s: float = 0) -> Self:
        """The rows from `start_s` on, for `duration_s`. Those just before are its warm-up."""
        rows, start_s = self.need_rows(), start_s + self.lead_in_s
        whole_s, lead_in_s = self.lead_in_s + self.span_s, min(lead_in_s, start_s)
        edges_s = [start_s - lead_in_s, start_s, start_s + duration_s]
        first, scored, end = map(int, np.searchsorted(rows.at_s, edges_s))
        if scored == end:
            raise WorkbenchError(
                f"{self.source} has no requests in that stretch. "
                f"It lasts {self.span_s:,.6g} s from its first request."
            )
        if end - scored == self.count and not self.lead_in:
            return self
        return replace(
            self,
            count=end - scored,
            span_s=min(duration_s, whole_s - start_s),
            start_s=(self.start_s or 0) + start_s - self.lead_in_s,
            is_busiest=False,
            lead_in=scored - first,
            lead_in_s=lead_in_s,
            rows=rows.between(first, end, edges_s[0]),
        )

    def busiest(self, duration_s: float, lead_in_s: float = 0) -> Self:
        """The stretch of that length with the most requests."""
        at_s = self._scored_s()
        counts = np.searchsorted(at_s, at_s + duration_s) - np.arange(len(at_s))
        start_s = float(at_s[np.argmax(counts)])
        # One that ran past the last request would be shorter, and its rate too high.
        start_s = min(start_s, max(0.0, self.span_s - duration_s + 1e-6))
        found = self.stretch(start_s, duration_s, lead_in_s)
        return found if found is self else replace(found, is_busiest=True)

    def peak(self, least_s: float, lead_in_share: float) -> Self:
        """The busiest stretch of at least that length that has enough requests to show a rate."""
        duration_s = max(least_s, 1.001 * self.least_s(LEAST_BURST))
        return self.busiest(duration_s, lead_in_share * duration_s)

    def least_s(self, count: int) -> float:
        """The shortest time in which that many requests come, or all of them if it has fewer."""
        at_s = self._scored_s()
        count = min(count, len(at_s))
        return float((at_s[count - 1 :] - at_s[: len(at_s) - count + 1]).min())

    def _scored_s(self) -> Seconds:
        return self.need_rows().at_s[self.lead_in :] - self.lead_in_s

    def counts(self, copies: float) -> tuple[int, int]:
        """How many requests that many copies have: in the warm-up, and scored."""
        return round(self.lead_in * copies), max(min(1, self.count), round(self.count * copies))

    def arrivals(self, copies: float, seed: int) -> tuple[NDArray[np.intp], Seconds]:
        """The row and the time of each request, in order of time. The warm-up is first."""
        rng = np.random.default_rng(random.Random(f"copies {seed}").getrandbits(64))
        warm_up, scored = self.counts(copies)
        lead_in_s = self.need_rows().at_s[: self.lead_in]
        early, early_s = _copied(lead_in_s, warm_up, self.lead_in_s, rng)
        rows, at_s = _copied(self._scored_s(), scored, max(self.span_s, _LEAST_SPAN_S), rng)
        return np.r_[early, rows + self.lead_in], np.r_[early_s, at_s + self.lead_in_s]


def _copied(
    at_s: Seconds, count: int, span_s: float, rng: np.random.Generator
) -> tuple[NDArray[np.intp], Seconds]:
    """`count` arrivals. A row's first copy keeps its time, and the rest land at random near it."""
    if not count:
        return np.empty(0, np.intp), np.empty(0)
    whole, extra = divmod(count, len(at_s))
    chosen = np.sort(rng.permutation(len(at_s))[:extra])
    rows = np.r_[np.tile(np.arange(len(at_s)), whole), chosen]
    moves_s = rng.uniform(-1, 1, count) * _reach_s(at_s, span_s)[rows]
    moved_s = span_s - np.abs(span_s - np.abs(at_s[rows] + moves_s))  # reflected at both ends
    moved_s[: len(at_s)] = at_s[rows[: len(at_s)]]
    order = np.argsort(moved_s, kind="stable")
    return rows[order], moved_s[order]


def _reach_s(at_s: Seconds, span_s: float) -> Seconds:
    """How far each row's copies may move: less in dense traffic, so that a burst stays one."""
    padded = np.pad(at_s, _NEIGHBOURS, constant_values=(-np.inf, np.inf))
    nearer_s = np.minimum(at_s - padded[: len(at_s)], padded[2 * _NEIGHBOURS :] - at_s)
    reach_s: Seconds = np.clip(nearer_s, _LEAST_SPAN_S / 2, span_s)
    return reach_s
