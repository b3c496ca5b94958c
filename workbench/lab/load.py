"""Traffic: the requests and their arrival times, from settings and a seed, or from a trace."""

import math
import os
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, cycle
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from workbench.errors import WorkbenchError, unknown_name
from workbench.lab.classes import MAX_CLASSES, TrafficClass
from workbench.lab.formatting import counted, times
from workbench.lab.prompts import PROMPTS, Prompts, text_of_length
from workbench.lab.request_result import RequestResult
from workbench.lab.traces.files import read_trace
from workbench.lab.traces.rows import Row, Rows
from workbench.lab.traces.times import DateOrder
from workbench.lab.traces.trace import Trace

MAX_REQUESTS = 100_000
MIN_RATE, MAX_RATE = 0.001, 10_000
_HANG_UP_WITHIN_S = 2.0
_REPLAY_S, _SIMULATED_REQUESTS = 600, 10_000  # beyond which a trace is cut, unless told otherwise
_TOKEN = re.compile(r"\s*\S{1,4}|\s+")  # about as long as a language model's
_Multiple = Annotated[float, Field(ge=1e-9, le=1e9)]


@dataclass(frozen=True, slots=True)
class RequestSpec:
    """What one listener asks for, and how it behaves."""

    text: str
    voice: str | None
    language: str | None
    seed: int
    tokens_per_s: float | None
    hangs_up_s: float | None  # how long after its first audio the listener leaves
    timeout_s: float
    model: str | None = None
    priority: int = 0
    tags: Mapping[str, str] = field(default_factory=dict)
    text_s: float = 0.0  # how long its text takes to come, where it has no `tokens_per_s`
    realtime: bool = True

    @property
    def is_streamed(self) -> bool:
        return bool(self.tokens_per_s or self.text_s)

    def tokens(self) -> list[tuple[float, str]]:
        """Each piece of the text, and how long after the arrival it is written."""
        if not self.is_streamed:
            return [(0.0, self.text)]
        tokens = _TOKEN.findall(self.text)
        if self.tokens_per_s:
            return [(n / self.tokens_per_s, each) for n, each in enumerate(tokens)]
        last = len(tokens) - 1
        return [(self.text_s * (n / last if last else 1), each) for n, each in enumerate(tokens)]


class Load(BaseModel):
    """Traffic for the lab: an open loop if it has a `rate`, a replay, or else a closed loop.

    docs/lab.md describes each field. An unknown or bad setting raises `WorkbenchError`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    requests: int = 32
    concurrency: Annotated[int, Field(ge=1, le=4096)] | None = None
    rate: Annotated[float, Field(ge=MIN_RATE, le=MAX_RATE)] | None = None
    burst: Annotated[int, Field(ge=1, le=MAX_REQUESTS)] = 1
    seed: int = 0
    tokens_per_s: Annotated[float, Field(ge=0.1)] | None = None
    voices: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    language: Annotated[str, Field(min_length=1)] | None = None
    hang_up: Annotated[float, Field(ge=0, le=1)] = 0
    prompts: Prompts = PROMPTS
    warm_up: Annotated[int, Field(ge=0)] = 0
    timeout_s: Annotated[float, Field(gt=0, le=3600)] = 60
    classes: Annotated[tuple[TrafficClass, ...], Field(max_length=MAX_CLASSES)] = ()
    trace: Trace | None = None
    speed: _Multiple = 1
    copies: _Multiple = 1

    def __init__(self, /, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            first = error.errors()[0]
            names = [part for part in first["loc"] if isinstance(part, str)]
            name = names[-1] if names else ""
            if first["type"] == "extra_forbidden":
                if len(names) > 1:
                    known = TrafficClass.model_fields
                    raise unknown_name("setting of a class", name, known) from None
                raise unknown_name("setting of a load", name, Load.model_fields) from None
            problem = "it is blank" if "pattern" in first["type"] else first["msg"].lower()
            raise WorkbenchError(f"Bad {name} {repr(first['input'])[:60]}: {problem}.") from None

    @model_validator(mode="after")
    def _is_one_loop(self) -> Self:
        if self.rate and self.concurrency:
            raise WorkbenchError(
                "A load has a concurrency (a closed loop) or a rate (an open one). Give only one."
            )
        if self.concurrency or self.replayed:
            self.check_burst()
        return self

    @model_validator(mode="after")
    def _count_requests(self) -> Self:
        """A replay has as many as its trace, and only a stretch of that need be sent."""
        if trace := self.replayed:
            warm_up, requests = trace.counts(self.copies)
            vars(self).update(warm_up=warm_up, requests=requests)
            return self
        if self.speed != 1 or self.copies != 1:
            raise WorkbenchError(
                "Speed and copies are for a trace at its own times, with no rate or concurrency."
            )
        for name, least in (("requests", 1), ("warm_up", 0)):
            if not least <= (count := getattr(self, name)) <= MAX_REQUESTS:
                raise WorkbenchError(f"Bad {name} {count}. Give from {least} to {MAX_REQUESTS:,}.")
        return self

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        start_s: float | None = None,
        duration_s: float | None = None,
        date_order: DateOrder | None = None,
        **settings: Any,
    ) -> "Load":
        """Replay a `.wbrun` file, or a log in CSV or JSON Lines. `settings` are a load's.

        `start_s` and `duration_s` choose a stretch. A duration alone chooses the busiest one.
        `date_order` is "dmy", "mdy" or "ymd", for dates that do not show it.
        Raises `WorkbenchError`, which names the row, for a file that it cannot be sure of.
        """
        for name, value, least in (("start_s", start_s, 0), ("duration_s", duration_s, 0.001)):
            if not (value is None or (isinstance(value, int | float) and value >= least)):
                raise WorkbenchError(f"Bad {name} {repr(value)[:60]}. Give {least} s or more.")
        trace = replace(read_trace(path, date_order), may_be_cut=duration_s is None)
        if start_s is not None:
            trace = trace.stretch(start_s, duration_s or math.inf)
        elif duration_s:
            trace = trace.busiest(duration_s)
        return cls(trace=trace).changed(**settings)

    @classmethod
    def from_requests(cls, requests: Sequence[RequestResult], source: str) -> Self:
        """Replay these requests. If they are in order of time, so are the run's `requests`."""
        rows = Rows.of_requests(requests, [each.planned_s for each in requests])
        return cls(trace=Trace.of(rows, source))

    @property
    def replayed(self) -> Trace | None:
        """Its trace, unless a rate or a concurrency takes the place of the trace's times."""
        return None if self.rate or self.concurrency else self.trace

    @property
    def multiple(self) -> float:
        """How many times its trace's traffic it is."""
        return self.speed * self.copies

    @property
    def offered_rate(self) -> float | None:
        """Arrivals a second, on average. None for a closed loop."""
        return float(f"{self.replayed.rate * self.multiple:.9g}") if self.replayed else self.rate

    def check_burst(self) -> None:
        """Not checked on creation, since a capacity search gives the load its rate later."""
        if self.burst > 1 and not self.rate:
            raise WorkbenchError("A burst is for an open loop. Give a rate, or no burst.")

    def changed(self, **given: Any) -> "Load":
        counts = {"requests", "warm_up"}
        own = {name: value for name, value in self if not (self.replayed and name in counts)}
        load = Load(**own | given)
        if load.replayed and counts & given.keys():
            raise WorkbenchError(
                "A trace has its own requests. To send fewer, give a duration or copies below 1."
            )
        return load

    def cut_to_fit(self, is_virtual: bool) -> "Load":
        """A long trace's busiest ten minutes. A virtual clock passes idle time for nothing."""
        if not (whole := self.replayed):
            return self
        whole.need_rows()
        trace = whole
        if trace.may_be_cut and not (is_virtual and self.requests <= _SIMULATED_REQUESTS):
            trace = trace.busiest(_REPLAY_S * self.speed)
            most = int(MAX_REQUESTS / self.copies)
            if trace.count > most > 0 and (duration_s := trace.least_s(most)):
                trace = trace.busiest(duration_s)
        if trace is not whole:
            trace = trace.noting(
                f"That is a part of {whole.describe()}. --duration-s sets how much is sent."
            )
        if (load := self.changed(trace=trace)).requests > MAX_REQUESTS:
            raise WorkbenchError(
                f"That is {load.requests:,} requests, and a run may have {MAX_REQUESTS:,}. "
                "Give a shorter duration, or fewer copies."
            )
        return load

    def describe(self) -> str:
        if trace := self.replayed:
            parts = [trace.describe()]
            parts += [f"at {times(self.speed)}× speed"] if self.speed != 1 else []
            parts += [f"{times(self.copies)} copies ({self.requests:,} in all)"] * (
                self.copies != 1
            )
        else:
            source = f" from {self.trace.source}" if self.trace else ""
            parts = [counted(self.requests, "request") + source, self._describe_pace()]
        parts += [f"{self.tokens_per_s:g} tokens a second"] if self.tokens_per_s else []
        parts += [f"{len(self.voices)} voices"] if len(self.voices) > 1 else []
        parts += [f"{self.hang_up:.0%} hang up"] if self.hang_up else []
        parts += [f"{len(self.classes)} classes"] if len(self.classes) > 1 else []
        return ", ".join([*parts, f"seed {self.seed}"])

    def _describe_pace(self) -> str:
        if self.rate is None:
            return f"{min(self.concurrency or 1, self.requests)} at a time"
        groups = f"in bursts of {self.burst}" if self.burst > 1 else "Poisson"
        return f"{self.rate:.3g} a second, {groups}"

    def request_specs(self) -> Iterator[RequestSpec]:
        """The requests in order of arrival. They are endless, except in a replay."""
        specs = self._synthetic_specs()
        if self.trace:
            specs = map(self._from_row, specs, self._rows(self.trace))
        return map(_in_class, specs, self._dealt_classes()) if self.classes else specs

    def _rows(self, trace: Trace) -> Iterator[Row]:
        rows = trace.need_rows()
        if self.replayed:
            return map(rows.row, trace.arrivals(self.copies, self.seed)[0])
        count = min(len(rows), self.warm_up + self.requests)
        chosen = random.Random(f"rows {self.seed}").sample(range(len(rows)), count)
        return map(rows.row, cycle(chosen))

    def _from_row(self, spec: RequestSpec, row: Row) -> RequestSpec:
        """The load's voices and language replace a row's. Its other settings fill in."""
        if not row.text.strip() and row.chars:
            row = row._replace(text=text_of_length(row.chars, self.prompts, spec.seed))
        return replace(
            spec,
            text=row.text if row.text.strip() else spec.text,
            voice=spec.voice or row.voice,
            language=spec.language or row.language,
            tokens_per_s=None if row.text_s else spec.tokens_per_s,
            hangs_up_s=spec.hangs_up_s if row.hangs_up_s is None else row.hangs_up_s,
            model=row.model,
            priority=row.priority,
            tags=row.tags,
            text_s=row.text_s,
            realtime=row.realtime,
        )

    def _dealt_classes(self) -> Iterator[TrafficClass]:
        """The class that is furthest behind its share comes next, give or take a request."""
        rng, total = random.Random(f"classes {self.seed}"), sum(c.share for c in self.classes)
        due = [0.0] * len(self.classes)
        while True:
            due = [n + each.share / total for n, each in zip(due, self.classes, strict=True)]
            chosen = max(range(len(due)), key=lambda index: due[index] + rng.random())
            due[chosen] -= 1
            yield self.classes[chosen]

    def _synthetic_specs(self) -> Iterator[RequestSpec]:
        """No prompt repeats until all are used, so short runs mix alike."""
        rng, hang_ups_due = random.Random(f"asks {self.seed}"), 0.5
        while True:
            for text in rng.sample(self.prompts, len(self.prompts)):
                seed, voice, stay = rng.getrandbits(32), rng.random(), rng.random()
                leaves, hang_ups_due = divmod(hang_ups_due + self.hang_up, 1)
                yield RequestSpec(
                    text,
                    self.voices[int(voice * len(self.voices))] if self.voices else None,
                    self.language,
                    seed,
                    self.tokens_per_s,
                    stay * _HANG_UP_WITHIN_S if leaves else None,
                    self.timeout_s,
                )

    def arrivals_s(self) -> list[float]:
        """An open loop's arrival times. Gaps are scaled so that any seed meets the rate exactly."""
        if trace := self.replayed:
            return [*map(float, trace.arrivals(self.copies, self.seed)[1] / self.speed)]
        assert self.rate
        rng = random.Random(f"arrivals {self.seed}")

        def spread(count: int) -> list[float]:
            groups = math.ceil(count / self.burst)
            starts = list(accumulate((rng.expovariate(1) for _ in range(groups)), initial=0.0))
            return [starts[n // self.burst] / starts[-1] * count for n in range(count)]

        scored = [self.warm_up + at for at in spread(self.requests)]
        return [at / self.rate for at in (*spread(self.warm_up), *scored)]


def _in_class(spec: RequestSpec, kind: TrafficClass) -> RequestSpec:
    return replace(
        spec,
        text=kind.prompts[spec.seed % len(kind.prompts)] if kind.prompts else spec.text,
        voice=kind.voice or spec.voice,
        model=kind.model or spec.model,
        priority=kind.priority,
        tags=kind.request_tags,
    )
