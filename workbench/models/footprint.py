"""What one set of weights needs of its device. A family estimates it, and loading measures it."""

from collections.abc import Mapping
from dataclasses import dataclass

from workbench.scheduler.work import CHARS_PER_S, MAX_UNREAD_S, BatchLimits, Phase

_SLOWEST = 2.0  # times the usual length, for a text full of pauses and long sounds


@dataclass(frozen=True, slots=True)
class KvShape:
    """The sizes of a model's KV cache."""

    token_bytes: int
    usual_tokens: int  # the most that a plain request's sequence can come to
    least_tokens: int  # the smallest pool that accepts a plain request, whatever its text
    most_tokens: int  # with the longest prompt that is allowed
    tokens_per_s: float  # of speech, with those of its text
    state_bytes: int = 0  # of recurrent and codec state, preallocated for each sequence


@dataclass(frozen=True, slots=True)
class CapturedGraphs:
    """The CUDA graphs of a loaded runner."""

    count: int
    memory_bytes: int  # of their one pool and their inputs
    limits: Mapping[Phase, BatchLimits]  # the largest step of each phase that has graphs
    fallbacks: tuple[str, ...]  # why parts of the model have the plain kernels, if any do


@dataclass(frozen=True, slots=True)
class Footprint:
    """Sizes in bytes, for the memory plan. The engine measures the first two after loading."""

    weights: Mapping[Phase, int]
    unit_bytes: Mapping[Phase, int]  # a step's working memory, for each of its units
    limits: Mapping[Phase, BatchLimits]  # with unlimited memory
    frame_s: float
    segment_chars: int  # the most that it takes in at once
    audio_bytes_per_s: int  # 0 where audio is not kept on the device
    frame_bytes: int = 0  # a request's state, for each frame of its segment
    stream_bytes: int = 0  # a request's fixed state, apart from the KV pool
    voices_bytes: int = 0  # for those that are loaded
    loading_bytes: int = 0  # besides the weights, for a moment, while they are read
    head_cache_bytes: int = 0  # for each sequence. Loading measures it as part of the weights
    kv: KvShape | None = None
    graphed: frozenset[Phase] = frozenset()  # the phases that a GPU runs as CUDA graphs
    captured: CapturedGraphs | None = None  # loading fills this in

    def worst_bytes(self, speed: float = 1.0, chars: int | None = None, more_each: int = 0) -> int:
        """The most that a request needs at any point of one segment, with `more_each` a frame."""
        audio_s = (1 + _SLOWEST * (chars or self.segment_chars) / CHARS_PER_S) / speed
        frames = round(audio_s / self.frame_s)
        state = self.stream_bytes + frames * (self.frame_bytes + more_each)
        return state + self.passing_bytes(frames, 0)

    def passing_bytes(self, to_generate: int, to_vocode: int) -> int:
        """What a request needs besides its state: its unread audio, and an oversized step."""
        audio_s = min((to_generate + to_vocode) * self.frame_s, MAX_UNREAD_S)
        total, limits = round(audio_s * self.audio_bytes_per_s), self.limits[Phase.GENERATION]
        if not limits.is_divisible and to_generate:
            total += to_generate * self.frame_bytes
            total += max(0, to_generate - limits.max_units_each) * self.unit_bytes[Phase.GENERATION]
        return total


def by_phase(conditioning: float, generation: float, vocoder: float) -> dict[Phase, int]:
    """Three sizes, as the mapping that `Footprint` takes."""
    return dict(zip(Phase, map(round, (conditioning, generation, vocoder)), strict=True))
