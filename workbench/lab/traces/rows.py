"""A trace's requests, kept as columns so that a million of them are cheap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from workbench.defaults import TARGET_S
from workbench.errors import WorkbenchError
from workbench.lab.formatting import counted
from workbench.lab.request_result import RequestResult
from workbench.scheduler.work import CHARS_PER_S

Seconds = NDArray[np.float64]
LAB_ID_PREFIX = "workbench-lab-"  # of the requests that the lab and the page's crowd make
_USUAL_CHARS_PER_S, _LEAST_TIMED_S = (10, 22), 2.0


class Row(NamedTuple):
    """One request. Each default stands for a value that the trace does not give."""

    text: str = ""
    chars: int = 0  # the length of a text that is not given
    voice: str | None = None
    language: str | None = None
    model: str | None = None
    priority: int = 0
    tags: Mapping[str, str] = {}
    hangs_up_s: float | None = None  # after its first audio
    text_s: float = 0.0
    realtime: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    at_s: Seconds  # in order
    columns: Mapping[str, NDArray[np.object_]]  # by the names of `Row`'s fields

    @classmethod
    def in_order(cls, at_s: Seconds, columns: Mapping[str, Any]) -> Self:
        """Sorted by time, from 0. Rows that have the same time keep their order."""
        order = np.argsort(at_s, kind="stable")
        cells = {name: np.asarray(column, dtype=object)[order] for name, column in columns.items()}
        return cls(at_s[order] - (at_s.min() if len(at_s) else 0), cells)

    @classmethod
    def of_requests(cls, requests: Sequence[RequestResult], at_s: Sequence[float]) -> Self:
        columns = {
            "text": [each.text for each in requests],
            "chars": [stand_in_chars(r.chars or 0, r.audio_s, r.outcome) for r in requests],
            "voice": [each.voice or None for each in requests],
            "model": [each.model or None for each in requests],
            "priority": [each.priority for each in requests],
            "tags": [each.tags for each in requests],
            "hangs_up_s": [*map(hangs_up_s, requests)],
            "text_s": [each.text_s for each in requests],
            "realtime": [each.realtime for each in requests],
        }
        return cls.in_order(np.array(at_s, float), columns)

    def __len__(self) -> int:
        return len(self.at_s)

    def row(self, index: int) -> Row:
        return Row(**{name: column[index] for name, column in self.columns.items()})

    def between(self, first: int, end: int, origin_s: float) -> "Rows":
        columns = {name: column[first:end] for name, column in self.columns.items()}
        return Rows(self.at_s[first:end] - origin_s, columns)


def note_left_out(count: int, spoken: int, source: str) -> list[str]:
    """Empty requests and the language model's answers cannot be replayed. Raises if all are."""
    if not spoken:
        raise WorkbenchError(f"{source} has no requests for speech.")
    left_out = counted(count - spoken, "request")
    return [f"It leaves out {left_out} with nothing to speak."] if spoken < count else []


def stand_in_chars(chars: int, audio_s: float, outcome: str) -> int:
    """The length of English that takes about as long as a text that was not kept. At another speed,
    or in a script such as Chinese, that is far from the text's own length."""
    low, high = _USUAL_CHARS_PER_S
    is_timed = chars and outcome == "finished" and audio_s >= _LEAST_TIMED_S
    return round(CHARS_PER_S * audio_s) if is_timed and not low < chars / audio_s < high else chars


def find_callers(ids: Sequence[str]) -> tuple[NDArray[np.bool_], list[str]]:
    """Which requests to replay, and a note. The lab's own are left out, unless it has no others."""
    is_lab = np.array([each.startswith(LAB_ID_PREFIX) for each in ids], bool)
    if not (count := int(is_lab.sum())) or count == sum(map(bool, ids)):
        return np.ones(len(ids), bool), []
    return ~is_lab, [f"It leaves out {counted(count, 'request')} of the lab or the page's crowd."]


def hangs_up_s(request: RequestResult) -> float | None:
    """A listener who gave up on late audio wanted all of it, so is replayed as staying. One who
    left before it was due is replayed as leaving when it comes."""
    if request.left_s is None and request.outcome != "hung up":
        return None
    left_s = request.ended_s if request.left_s is None else request.left_s
    if request.chunks:
        return max(0.0, left_s - request.chunks[0][0])
    return None if left_s - request.planned_s > TARGET_S else 0.0
