"""The record of one load on one target. These fields are the format of a saved run."""

from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from workbench.audio.chunk import AudioChunk
from workbench.lab.frame_types import FRAME_S, Frame
from workbench.lab.load import Load
from workbench.lab.request_result import RequestResult
from workbench.lab.run_audio import as_heard, from_flac
from workbench.lab.scoring import listeners, score_engine, score_requests

_PROMPTS: dict[str, Any] = {"prompts": True, "classes": {"__all__": {"prompts"}}}


class ListeningCheck(BaseModel):
    model: str
    errors: int
    words: int
    transcripts: dict[int, str]  # by request index

    @property
    def rate(self) -> float:
        return self.errors / (self.words or 1)


class RangeEnd(BaseModel):
    """The main figures of the same load, under the hopeful or the cautious assumptions."""

    first_audio_s: dict[str, float | None]
    smooth_share: float
    x_realtime: float
    requests_per_s: float


class SimulatedOn(BaseModel):
    basis: Literal["calibrated", "estimated"]
    device: str
    switches: list[str] = []
    hopeful: RangeEnd | None = None
    cautious: RangeEnd | None = None

    @property
    def label(self) -> str:
        return ", ".join([self.device, self.basis, *self.switches])


class Run(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    started: str
    load: Load = Field(repr=False)
    settings: dict[str, JsonValue]
    hardware: dict[str, str | int]
    is_noise: bool  # its weights were dummies
    simulated: SimulatedOn | None = None  # if so, `hardware` is only where the simulation ran
    is_cancelled: bool
    unfinished_s: list[float] = Field(repr=False)  # the ages of requests cut off by a cancel
    warm_up: list[RequestResult] = Field(repr=False)
    requests: list[RequestResult] = Field(repr=False)
    # In a history: those with no listener, those still running, and those dropped at once.
    unscored: list[RequestResult] = Field(default=[], repr=False)
    frames: list[Frame] = Field(repr=False)  # empty for another server
    # In a history: the stretches of time whose steps are in `frames`.
    recorded: list[tuple[float, float]] | None = Field(default=None, repr=False)
    peak_bytes: int | None
    listening: ListeningCheck | None = Field(default=None, repr=False)
    clips: dict[int, bytes] = Field(default={}, repr=False, exclude=True)  # FLAC, by request index

    @cached_property
    def _scores(self) -> dict[str, Any]:
        scores = score_requests(self.requests, self.load.rate)
        if self.is_history:  # it has no audio to find the first sound in
            scores["first_audible_s"] = None
        if self.frames and self.requests:
            scores |= score_engine(self.frames, self.requests, self.warm_up)
            kind = self.frames[0]["memory"]["kind"]
            scores["peak_memory"] = {"kind": kind, "bytes": self.peak_bytes}
        return scores

    @property
    def everyone(self) -> list[RequestResult]:
        return [*self.warm_up, *self.requests, *self.unscored]

    @property
    def is_history(self) -> bool:
        return self.recorded is not None

    @cached_property
    def epoch(self) -> float:
        """When it started, in seconds since 1970."""
        return datetime.fromisoformat(self.started).timestamp()

    @property
    def recorded_spans(self) -> list[tuple[float, float]]:
        if self.recorded is not None:
            return self.recorded
        return [(0.0, self.frames[-1]["now_s"])] if self.frames else []

    def has_steps_of(self, request: RequestResult) -> bool:
        last_s = max([request.planned_s, *request.made_s[-1:]])
        return any(
            a - FRAME_S <= request.planned_s and last_s <= b + FRAME_S
            for a, b in self.recorded_spans
        )

    @property
    def basis(self) -> str:
        """Whether its figures are measured, calibrated or estimated."""
        return self.simulated.basis if self.simulated else "measured"

    @property
    def figures(self) -> dict[str, Any]:
        """Plain data. A percentile is None if it falls on a failed request."""
        return {
            "name": self.name,
            "phases": None,
            "peak_memory": None,
            **self._scores,
            "word_error_rate": self.listening.rate if self.listening else None,
            "is_noise": self.is_noise,
            "basis": self.basis,
            "is_simulated": bool(self.simulated),
            "simulated": self.simulated and self.simulated.model_dump(),
            "is_cancelled": self.is_cancelled,
            "unfinished": len(self.unfinished_s),
            "load": self.load.model_dump(mode="json", exclude=_PROMPTS),
            "settings": self.settings,
            "hardware": self.hardware,
        }

    def served_well(self, target_s: float) -> float:
        """The share of its listeners whose audio came in time and was smooth."""
        heard = listeners(self.requests)
        well = sum(each.is_smooth and each.first_audio_s <= target_s for each in heard)
        return well / (len(heard) or 1)

    @property
    def worst(self) -> int | None:
        """The index of the request with the longest total wait, among those with a clip."""
        return max(self.clips, key=lambda index: self.requests[index].wait_s, default=None)

    def worst_audio(self) -> AudioChunk | None:
        """The worst request as its listener heard it, with the wait at the start and every gap."""
        if (index := self.worst) is None:
            return None
        return as_heard(self.requests[index], from_flac(self.clips[index]))
