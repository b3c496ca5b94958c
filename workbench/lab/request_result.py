"""The result of one request, as its listener saw it. Times are from the start of the run."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from workbench.scheduler.playback import SMOOTH_UNDERRUN_S, Playback


class RequestResult(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    text: str
    voice: str | None
    language: str | None
    serial: int | None
    planned_s: float
    ended_s: float
    left_s: float | None  # when its listener hung up, which may be after all of its audio had come
    outcome: Literal["finished", "hung up", "failed", "running"]
    error: str
    chunks: list[tuple[float, NonNegativeFloat]]  # when each came, and its length
    silence_s: float | None  # at the start of its audio; None if nothing in it is audible
    id: str = ""
    model: str = ""
    priority: int = 0
    tags: dict[str, str] = {}
    chars: int | None = None  # set where `text` was not kept
    text_s: float = 0.0  # how long its text took to come, if that was streamed
    realtime: bool = True
    speaks: bool = True  # false for a language model's answer
    made_s: list[float] = []  # in a history: when the engine had each chunk ready

    @cached_property
    def gaps_s(self) -> list[float]:
        """A player's wait before each chunk, and one more if the request did not finish."""
        if not self.realtime:
            return [0.0] * len(self.chunks)
        playback, gaps = Playback(), []
        for at_s, audio_s in self.chunks:
            gaps.append(playback.add(audio_s, at_s))
            playback.read(audio_s, at_s)
        if self.chunks and self.outcome != "finished":
            gaps.append(playback.add(0, self.ended_s))
        return gaps

    @property
    def is_failed(self) -> bool:
        return self.outcome == "failed" or not self.chunks

    @property
    def num_chars(self) -> int:
        return len(self.text) if self.chars is None else self.chars

    @property
    def audio_s(self) -> float:
        return sum(audio_s for _, audio_s in self.chunks)

    @property
    def heard_s(self) -> float:
        """The seconds of audio that were played before the listener left."""
        if self.left_s is None or not self.chunks:
            return self.audio_s
        return min(self.audio_s, max(0.0, self.left_s - self.chunks[0][0] - self.underrun_s))

    @property
    def underrun_s(self) -> float:
        return sum(self.gaps_s)

    @property
    def is_smooth(self) -> bool:
        return not self.is_failed and self.underrun_s <= SMOOTH_UNDERRUN_S

    @property
    def first_audio_s(self) -> float:
        """Counted from the planned arrival. Infinite for a failed request."""
        return math.inf if self.is_failed else self.chunks[0][0] - self.planned_s

    @property
    def first_audible_s(self) -> float:
        """When its player first makes a sound, gaps in the silence included."""
        if self.silence_s is None:
            return math.inf
        wait_s, played_s = self.first_audio_s + self.silence_s, 0.0
        for (_, audio_s), gap_s in zip(self.chunks, self.gaps_s, strict=False):
            if played_s > self.silence_s + 1e-6:
                break
            wait_s, played_s = wait_s + gap_s, played_s + audio_s
        return wait_s

    @property
    def wait_s(self) -> float:
        """All the time that its listener spent waiting."""
        return self.first_audio_s + self.underrun_s

    @property
    def waited_s(self) -> float:
        """As `wait_s`, but finite: with no audio, it waited until its end."""
        return (
            (self.chunks[0][0] if self.chunks else self.ended_s) - self.planned_s + self.underrun_s
        )

    def spans(self) -> Iterator[tuple[str, float, float]]:
        """The listener's timeline: `waiting`, `playback` or `underrun`, with its start and end."""
        start_s = end_s = self.chunks[0][0] if self.chunks else self.ended_s
        spans = [("waiting", self.planned_s, start_s)]
        for gap_s, (_, audio_s) in zip(self.gaps_s, [*self.chunks, (0.0, 0.0)], strict=False):
            if gap_s:
                spans += [("playback", start_s, end_s), ("underrun", end_s, end_s + gap_s)]
                start_s = end_s = end_s + gap_s
            end_s += audio_s
        until_s = math.inf if self.left_s is None else self.left_s
        for name, begins_s, ends_s in [*spans, ("playback", start_s, end_s)]:
            if begins_s < min(ends_s, until_s):
                yield name, begins_s, min(ends_s, until_s)
