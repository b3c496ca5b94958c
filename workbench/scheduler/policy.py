"""What a scheduling policy is given, and what it returns. `docs/policies.md` has examples."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from workbench.scheduler.admission import Demand, demand
from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.request import RequestState
from workbench.scheduler.work import Phase


class RequestView:
    """One unfinished request, read-only. It is valid until the policy returns."""

    __slots__ = ("_costs", "_now_s", "_state")

    def __init__(self, state: RequestState, costs: RunnerCosts, now_s: float) -> None:
        self._state, self._costs, self._now_s = state, costs, now_s

    def __repr__(self) -> str:
        return f"<request {self.serial} of {self.model}: {self.phase or 'waiting for text'}>"

    @property
    def serial(self) -> int:
        """Its number, in order of arrival. Records and lanes carry the same."""
        return self._state.serial

    @property
    def model(self) -> str:
        """The name of its model."""
        return self._state.spec.model

    @property
    def priority(self) -> int:
        """What its caller gave, or 0. A higher one is meant to start first."""
        return self._state.priority

    @property
    def tags(self) -> Mapping[str, str]:
        """The labels that its caller gave."""
        return MappingProxyType(self._state.tags)

    @property
    def phase(self) -> Phase | None:
        """The phase of its next step, or None while it waits for text."""
        return self._state.phase

    @property
    def age_s(self) -> float:
        """The time since it was submitted."""
        return self._now_s - self._state.submitted_s

    @property
    def turn(self) -> int:
        """Its place in line. The lowest has waited longest for a step."""
        return self._state.turn

    @property
    def remaining_s(self) -> float:
        """An estimate of the audio still to be made from the text that has arrived."""
        return self._state.backlog.remaining_s

    @property
    def is_text_open(self) -> bool:
        """Whether more text may arrive."""
        return self._state.backlog.is_text_open

    @property
    def is_admitted(self) -> bool:
        """Whether it has taken a step."""
        return self._state.is_admitted

    @property
    def is_playing(self) -> bool:
        """Whether its first audio has been made."""
        return self._state.is_playing

    @property
    def buffered_s(self) -> float:
        """The audio that its listener has left to play. Negative once that has run out."""
        return self._state.playback.dry_at_s - self._now_s if self._state.is_playing else 0.0

    @property
    def has_listener(self) -> bool:
        """False for `realtime=False`, for a reader that has stalled, and for a language model."""
        return self._state.has_listener(self._now_s)

    @property
    def is_language_model(self) -> bool:
        """Whether it makes text, for `Engine.ask`, and no audio."""
        return not self._state.spec.speaks

    @property
    def is_autoregressive(self) -> bool:
        """Whether its model generates one frame in each step."""
        return self._state.spec.is_autoregressive

    @property
    def is_too_slow(self) -> bool:
        """Whether its model is autoregressive, and slower than real time here even alone."""
        return self._costs.is_too_slow

    @property
    def step_cost_s(self) -> float:
        """The predicted time of its next step, if it takes that alone."""
        phase = self._state.phase
        return self._costs.phases[phase].predict_s(self._state.units) if phase else 0.0

    @property
    def chunk_cost_s(self) -> float:
        """The predicted time of all the steps up to its next chunk."""
        return self._state.chunk_cost_s

    @property
    def chunk_load_s(self) -> float:
        """Its own part of `chunk_cost_s`, since others can share those steps."""
        return self._state.chunk_load_s

    @property
    def machine_share(self) -> float:
        """The fraction of the machine that keeps its listener supplied, with full batches."""
        return self._costs.listener_share * self._state.stretch

    @property
    def demand(self) -> list[Demand]:
        """The work that its listener will need, and when. `fits` tests a list of these."""
        return demand(self._state, self._costs, self._now_s)


@dataclass(frozen=True, slots=True)
class PolicyInput:
    """All that a policy knows when it chooses a step."""

    ready: tuple[RequestView, ...]
    """The requests that can take a step now, oldest first. There is at least one."""
    admitted: tuple[RequestView, ...]
    """The requests that have taken a step, whether or not they are ready."""
    longest_step_s: float
    """The predicted time of the largest step that any of their models can take."""
    background_waited_s: float
    """The time since a step was last chosen for speech with no listener."""
    may_overtake: bool
    """Whether requests that start out of turn have some of their share of the machine left."""
    promoted: frozenset[int] = frozenset()
    """The serials of those that higher priorities have passed over so long that they are due."""


@dataclass(frozen=True, slots=True)
class Choice:
    """The next step: `first` takes it, and requests of the same model and phase may join.

    All must be from `PolicyInput.ready`. Those of another model or phase are passed over, and so
    are repeats, so a policy need not filter them.
    """

    reason: str
    """Why, in a few words. It is recorded, and shown in the live view."""
    first: RequestView
    """One of `PolicyInput.ready`."""
    required: Iterable[RequestView] = ()
    """These join in order, until the batch is full or the step would exceed `budget_s`."""
    optional: Iterable[RequestView] = ()
    """These join after those, but only while they add at most a quarter to the step's time."""
    budget_s: float = math.inf
    """The longest that `required` may make the step."""
    is_overtaking: bool = False
    """Whether `first` starts out of turn. Its work then counts against `may_overtake`."""


Policy = Callable[[PolicyInput], Choice]
