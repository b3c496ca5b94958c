"""Synthetic traffic: the requests and their arrival times, from settings and a seed."""

import math
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from workbench.errors import WorkbenchError, unknown_name
from workbench.lab.formatting import counted
from workbench.lab.prompts import MAX_PROMPT_CHARS, PROMPTS

MAX_REQUESTS = 100_000
MIN_RATE, MAX_RATE = 0.001, 10_000
_HANG_UP_WITHIN_S = 2.0
_TOKEN = re.compile(r"\s*\S{1,4}|\s+")  # about as long as a language model's

_NumRequests = Annotated[int, Field(ge=1, le=MAX_REQUESTS)]
_Prompt = Annotated[str, Field(max_length=MAX_PROMPT_CHARS, pattern=r"\S")]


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

    def tokens(self) -> list[tuple[float, str]]:
        """Each piece of the text, and how long after the arrival it is written."""
        if self.tokens_per_s is None:
            return [(0.0, self.text)]
        return [(n / self.tokens_per_s, each) for n, each in enumerate(_TOKEN.findall(self.text))]


class Load(BaseModel):
    """Traffic for the lab: an open loop if it has a `rate`, and otherwise a closed one.

    docs/lab.md describes each field. An unknown or bad setting raises `WorkbenchError`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    requests: _NumRequests = 32
    concurrency: Annotated[int, Field(ge=1, le=4096)] | None = None
    rate: Annotated[float, Field(ge=MIN_RATE, le=MAX_RATE)] | None = None
    burst: _NumRequests = 1
    seed: int = 0
    tokens_per_s: Annotated[float, Field(ge=0.1)] | None = None
    voices: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    language: Annotated[str, Field(min_length=1)] | None = None
    hang_up: Annotated[float, Field(ge=0, le=1)] = 0
    prompts: Annotated[tuple[_Prompt, ...], Field(min_length=1)] = PROMPTS
    warm_up: Annotated[int, Field(ge=0, le=MAX_REQUESTS)] = 0
    timeout_s: Annotated[float, Field(gt=0, le=3600)] = 60

    def __init__(self, /, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else ""
            if first["type"] == "extra_forbidden":
                raise unknown_name("setting of a load", name, Load.model_fields) from None
            problem = "it is blank" if "pattern" in first["type"] else first["msg"].lower()
            raise WorkbenchError(f"Bad {name} {repr(first['input'])[:60]}: {problem}.") from None

    @model_validator(mode="after")
    def _is_one_loop(self) -> Self:
        if self.rate and self.concurrency:
            raise WorkbenchError(
                "A load has a concurrency (a closed loop) or a rate (an open one). Give only one."
            )
        if self.concurrency:
            self.check_burst()
        return self

    def check_burst(self) -> None:
        """Not checked on creation, since a capacity search gives the load its rate later."""
        if self.burst > 1 and not self.rate:
            raise WorkbenchError("A burst is for an open loop. Give a rate, or no burst.")

    def changed(self, **given: Any) -> "Load":
        return Load(**dict(self) | given)

    def describe(self) -> str:
        if self.rate is None:
            pace = f"{min(self.concurrency or 1, self.requests)} at a time"
        else:
            groups = f"in bursts of {self.burst}" if self.burst > 1 else "Poisson"
            pace = f"{self.rate:.3g} a second, {groups}"
        parts = [counted(self.requests, "request"), pace]
        parts += [f"{self.tokens_per_s:g} tokens a second"] if self.tokens_per_s else []
        parts += [f"{len(self.voices)} voices"] if len(self.voices) > 1 else []
        parts += [f"{self.hang_up:.0%} hang up"] if self.hang_up else []
        return ", ".join([*parts, f"seed {self.seed}"])

    def request_specs(self) -> Iterator[RequestSpec]:
        """Endless requests. No prompt repeats until all are used, so short runs mix alike."""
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
        assert self.rate
        rng = random.Random(f"arrivals {self.seed}")

        def spread(count: int) -> list[float]:
            groups = math.ceil(count / self.burst)
            starts = list(accumulate((rng.expovariate(1) for _ in range(groups)), initial=0.0))
            return [starts[n // self.burst] / starts[-1] * count for n in range(count)]

        scored = [self.warm_up + at for at in spread(self.requests)]
        return [at / self.rate for at in (*spread(self.warm_up), *scored)]
