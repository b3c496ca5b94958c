"""Why a request waited: its time to first audio and each of its gaps, divided among causes."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from html import escape
from pathlib import PurePath
from typing import Any, NamedTuple

from workbench.defaults import TARGET_S
from workbench.errors import QUEUE_IS_FULL, WorkbenchError
from workbench.lab.formatting import counted, duration
from workbench.lab.request_result import RequestResult
from workbench.lab.run import Run
from workbench.lab.why.causes import RunEvents, Span
from workbench.labels import describe_tags
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S

_AT_ONCE_S = 0.1  # a request that is refused this soon has not waited for anything
_SHOWN_REQUESTS, _SHOWN_STEPS = 200, 200_000  # for a replay, which has no engine to ask


class _Words(NamedTuple):
    label: str
    clause: str  # follows "because"


CAUSES = {
    "late_text": _Words("Its text came late", "its text came late"),
    "capacity": _Words("At capacity", "the machine was at capacity"),
    "other_requests": _Words("Behind others' steps", "it was behind other requests"),
    "memory": _Words("Memory or the KV pool", "it waited for memory or the KV pool"),
    "loading": _Words("A load or a bake", "a model was loading or a voice was being baked"),
    "own_steps": _Words("Its own steps", "of the time that its own steps took"),
    "slow_reader": _Words("A slow reader", "its reader was slow to take audio that was ready"),
    "not_running": _Words("The process was not running", "the process was not running"),
    "host": _Words("Work outside steps", "of the host's work outside the engine's steps"),
    "not_known_yet": _Words("Not known yet", "of a step or other work that has not ended yet"),
    "unrecorded": _Words("Not recorded", "of something that the history no longer holds"),
}


@dataclass(frozen=True, slots=True)
class Wait:
    name: str  # "first audio", "gap", or for a language model "answer"
    start_s: float  # from the start of the run
    seconds: float
    causes: dict[str, float]


@dataclass(frozen=True, repr=False)
class Explanation:
    """`causes` maps each cause to seconds, the largest first. They add up to all of `waits`."""

    id: str
    summary: str
    main_cause: str
    causes: dict[str, float]
    details: dict[str, str]  # for the causes that are steps: how many, and whose
    waits: list[Wait]
    basis: str

    def __repr__(self) -> str:
        return f"<Explanation of {self.id!r}: {self.summary}>"

    def __str__(self) -> str:
        return self.summary

    def rows(self) -> list[tuple[str, str, str]]:
        """Each cause's label, time and detail, for a table."""
        return [
            (CAUSES[cause].label, duration(seconds), self.details.get(cause, ""))
            for cause, seconds in self.causes.items()
        ]

    def _repr_html_(self) -> str:
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in self.rows())
        table = "".join(f"<tr>{row}</tr>" for row in cells)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.summary)}</b></p>'
            f'<table style="margin-left: 0">{table}</table></div>'
        )

    def view(self) -> dict[str, Any]:
        """The JSON of the API and the page."""
        causes = [
            {"cause": c, "label": CAUSES[c].label, "seconds": s, "detail": self.details.get(c, "")}
            for c, s in self.causes.items()
        ]
        return {
            "id": self.id,
            "summary": self.summary,
            "main_cause": self.main_cause,
            "causes": causes,
            "waits": [*map(asdict, self.waits)],
            "basis": self.basis,
        }


def find_request(runs: Sequence[Run], request_id: str | int) -> tuple[Run, RequestResult]:
    """By its id, or by its serial number. If several have it, the latest."""
    for run in reversed(runs):
        for each in sorted(run.everyone, key=lambda each: -each.planned_s):
            if request_id == (each.id if isinstance(request_id, str) else each.serial):
                return run, each
    raise WorkbenchError(
        f"No request here has the id {repr(request_id)[:260]}. `to_dataframe()` lists them all."
    )


def explain(
    run: Run, request: RequestResult, names_others: bool = True, events: RunEvents | None = None
) -> Explanation:
    if "url" in run.settings:
        raise WorkbenchError("That run is of another server, so it has no steps to explain it by.")
    events = events or RunEvents(run)
    divider, made_s = events.divider(request), events.made_s(request)
    waits, spans = [], []
    for name, chunk, start_s, end_s in _waits(request):
        own = list(divider.divide(start_s, end_s, made_s[chunk] if chunk < len(made_s) else None))
        waits.append(Wait(name, start_s, end_s - start_s, _add_up(own)))
        spans += own
    causes = _add_up(spans)
    details = {
        cause: _describe_steps([s for s in spans if s.cause == cause], events, names_others)
        for cause in causes.keys() & {"own_steps", "other_requests", "capacity"}
    }
    main_cause, summary = _summarize(request, waits, details)
    if main_cause == "other_requests" and not request.id:  # as in formats 1 and 2
        summary += " This run is too old to say whether the machine was at capacity."
    if run.simulated:
        summary = f"In simulation ({run.simulated.label}), {summary[0].lower()}{summary[1:]}"
    name = request.id or str(request.serial)
    return Explanation(name, summary, main_cause, causes, details, waits, run.basis)


def explain_worst(run: Run) -> dict[int, dict[str, Any]]:
    """By serial, the views of those that waited longest, as far as a second or so of work goes."""
    if not run.frames:
        return {}
    events, views = RunEvents(run), {}
    for request in heapq.nlargest(_SHOWN_REQUESTS, run.everyone, key=lambda r: r.waited_s):
        if request.serial is not None and events.steps_visited < _SHOWN_STEPS:
            views[request.serial] = explain(run, request, events=events).view()
    return views


def _waits(request: RequestResult) -> Iterator[tuple[str, int, float, float]]:
    """Each one's name, the chunk that it was for, and its start and end."""
    ends_s = [*(at_s for at_s, _ in request.chunks), request.ended_s]
    yield "first audio" if request.speaks else "answer", 0, request.planned_s, ends_s[0]
    for chunk, gap_s in enumerate(request.gaps_s):
        if gap_s > 0:
            yield "gap", chunk, ends_s[chunk] - gap_s, ends_s[chunk]


def _add_up(spans: Sequence[Span]) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for span in spans:
        seconds[span.cause] = seconds.get(span.cause, 0.0) + span.end_s - span.start_s
    return dict(sorted(seconds.items(), key=lambda item: -item[1]))


def _describe_steps(spans: Sequence[Span], events: RunEvents, names_others: bool) -> str:
    """A step is put down to the request that the policy chose it for."""
    steps = counted(len({id(span.step) for span in spans}), "step")
    owners: dict[str, float] = defaultdict(float)
    for span in spans:
        assert span.step
        owner: str = span.step["phase"] if span.cause == "own_steps" else ""
        if not owner and names_others and (other := events.by_serial.get(span.step["rows"][0][0])):
            tags = f"tagged {describe_tags(other.tags)}" if other.tags else ""
            owner = " ".join(filter(None, [PurePath(other.model).name, tags]))
        owners[owner] += span.end_s - span.start_s
    if not (owner := max(owners, key=owners.__getitem__)):
        return steps
    return f"{steps}{', mostly' if len(owners) > 1 else ''} of {owner}"


def _summarize(
    request: RequestResult, waits: Sequence[Wait], details: dict[str, str]
) -> tuple[str, str]:
    """The main cause of what went wrong, or if nothing did, of all its waiting."""
    first, *gaps = waits
    late = [first] if first.seconds > TARGET_S else []
    has_stuttered = request.underrun_s > SMOOTH_UNDERRUN_S
    seconds: Counter[str] = Counter()
    for wait in [*late, *(gaps if has_stuttered else ())] or waits:
        seconds.update(wait.causes)
    cause = max(seconds, key=seconds.__getitem__, default="host")
    if (request.serial or 0) < 0:
        what = f"It was refused after {duration(first.seconds)}: {request.error}"
        if request.error.startswith(QUEUE_IS_FULL):
            return "capacity", what
        return "refused" if first.seconds < _AT_ONCE_S else cause, what
    what = _what_happened(request, first, gaps)
    if cause == "unrecorded":
        return cause, f"{what}; the steps of that time are no longer kept."
    why = CAUSES[cause].clause + (f" ({details[cause]})" if cause in details else "")
    return cause, f"{what}, mainly because {why}."


def _what_happened(request: RequestResult, first: Wait, gaps: Sequence[Wait]) -> str:
    waited, failure = duration(first.seconds), request.error.partition(". ")[0].rstrip(".")
    failed = f"It failed ({failure[:1].lower()}{failure[1:]})" if failure else "It failed"
    if not request.speaks:
        what = f"the answer took {waited}"
    elif not request.chunks:
        verb = "has waited" if request.outcome == "running" else "waited"
        what = f"it {verb} {waited} with no audio"
    elif gaps:
        silence = duration(sum(gap.seconds for gap in gaps))
        what = f"first audio took {waited} and {counted(len(gaps), 'gap')} took {silence}"
    else:
        what = f"{'it had no gaps and ' if request.realtime else ''}first audio took {waited}"
    return f"{failed}; {what}" if request.outcome == "failed" else what[0].upper() + what[1:]
