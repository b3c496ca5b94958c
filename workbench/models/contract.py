"""What a model family implements. `docs/adding-a-model.md` walks through it.

A `Model` knows its voices and opens a `Stream` for each request. A `Runner` is one set of loaded
weights, and runs one phase on a batch of streams. None of them knows of queues or threads.
"""

import random
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from workbench.audio.chunk import AudioChunk
from workbench.errors import WorkbenchError
from workbench.models.footprint import Footprint
from workbench.models.runner_cache import RunnerCache
from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.work import BatchLimits, KvPoolSpec, Phase, RunnerSpec
from workbench.sizes import MIB
from workbench.text.segments import Segment, TextRules

MAX_SEQUENCES = 32  # in a KV pool, unless a profile says otherwise


class SpeechOptions(BaseModel):
    """What one request asks of a model. `None` leaves the choice to the model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    language: str | None = None
    speed: Annotated[float, Field(ge=0.25, le=4)] | None = None
    seed: int | None = None
    instructions: str | None = None
    temperature: Annotated[float, Field(ge=0)] | None = None
    top_k: Annotated[int, Field(ge=0)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    repetition_penalty: Annotated[float, Field(gt=0)] | None = None
    max_frames: Annotated[int, Field(ge=1)] | None = None
    refine: bool | None = None


@dataclass(frozen=True, slots=True)
class Voice:
    name: str
    language: str  # such as `en_US`; empty if unknown
    speakers: tuple[str, ...] = ()  # each is a voice too, as `name:speaker`
    download_bytes: int = 0  # still to be fetched
    verified: bool = False  # its real weights have passed this project's tests
    model: str = ""  # the bank fills in the rest
    kind: Literal["built-in", "curated", "saved"] = "built-in"
    description: str = ""
    source: str = ""
    licence: str = ""
    problem: str = ""  # why it cannot be used


@dataclass(frozen=True, slots=True)
class VoiceData:
    """A voice as numbers. Before it is baked, a weighted mean of voices is a voice too."""

    tensors: Mapping[str, NDArray[np.float32]]
    language: str
    network: str = ""  # which weights it needs, in a family that has several


@dataclass(frozen=True, slots=True)
class Placement:
    """Where weights go, by torch's names."""

    device: str
    dtype: str
    backend: str = "native"  # of autoregressive generation
    pool_tokens: int = 0  # the memory plan fills in the rest
    sequences: int = MAX_SEQUENCES
    buckets: tuple[int, ...] = ()  # the batch sizes of CUDA graphs, if not the usual ones

    @property
    def is_cpu(self) -> bool:
        return self.device == "cpu"


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int
    output_tokens: int  # a frame counts as one


def choose_seed(seed: int | None) -> int:
    return secrets.randbits(64) if seed is None else seed % 2**64


class Stream(ABC):
    """All that belongs to one request. A runner keeps nothing of a request on itself."""

    runner: "Runner[Any]"
    text_rules: TextRules
    has_run_on = False  # some of its text met the cap on runaway generation
    is_cut_short = False  # a limit has ended it, so the rest of its text is not wanted

    @property
    @abstractmethod
    def to_generate(self) -> int:
        """Frames that generation could make before it needs more text; a bound if it is unsure."""

    @property
    @abstractmethod
    def to_vocode(self) -> int:
        """Frames that the vocoder could turn into audio now, its lookahead allowed for."""

    @property
    @abstractmethod
    def held_bytes(self) -> int: ...

    # The rest is for autoregressive models.

    @property
    def wants_text(self) -> bool:
        """Whether `condition` would now just note a segment down, and so needs no step."""
        return False

    @property
    def to_prefill(self) -> int:
        """Rows of a prompt that must go in before generation."""
        return 0

    @property
    def kv_needed(self) -> int:
        """Tokens of the runner's pool that must be set aside before it goes on."""
        return 0

    @property
    def kv_most(self) -> int:
        """The most that `kv_needed` could ever be."""
        return 0

    @property
    def kv_tokens(self) -> int:
        return 0

    @property
    def usage(self) -> Usage | None:
        return None

    def expect_whole_text(self) -> None:  # noqa: B027
        """Called first, if the text is one string and not an iterator."""

    def flush(self) -> None:  # noqa: B027
        """A pause or the end comes next, so it must not wait for more text. It may be repeated."""

    @abstractmethod
    def close(self) -> None:
        """Give everything back. Called once, however the request ends, and never during a step."""


StreamT = TypeVar("StreamT", bound=Stream)


class Runner(ABC, Generic[StreamT]):
    """Runs phases. Two rules make batches safe:

    - A stream's result never depends on the rest of its batch, nor on how its frames are divided
      among steps.
    - A call that raises leaves its streams as they were. The engine then tries each one alone, so
      that only the one at fault fails.
    """

    footprint: Footprint  # as measured, from when an engine has loaded it

    def __init__(
        self,
        model: str,
        sample_rate: int,
        samples_per_frame: float,
        frame_multiple: int,
        limits: Mapping[Phase, BatchLimits],
        pool: KvPoolSpec | None = None,
        *,
        speaks: bool = True,
    ) -> None:
        self.sample_rate = sample_rate
        self.spec = RunnerSpec(
            model, samples_per_frame / sample_rate, frame_multiple, limits, pool, speaks
        )
        self.costs = RunnerCosts(self.spec)

    @abstractmethod
    def weights(self) -> Mapping[Phase, object]:
        """Whatever holds each stage's tensors, so that they can be counted."""

    @abstractmethod
    def dummy_stream(self) -> StreamT:
        """A stream in no particular voice, with which working memory is measured."""

    def unload(self) -> None:
        """Let the weights go, though finished requests may still refer to it."""
        kept = ("sample_rate", "spec", "costs", "footprint")
        self.__dict__ = {name: value for name, value in vars(self).items() if name in kept}

    @abstractmethod
    def condition(self, batch: Sequence[tuple[StreamT, Segment]]) -> None:
        """Take in one more segment for each stream. It has no frames left, or it `wants_text`."""

    def prefill(self, batch: Sequence[tuple[StreamT, int]]) -> None:
        """Take in that many more rows of each prompt. This is conditioning too."""
        raise NotImplementedError

    @abstractmethod
    def generate(self, batch: Sequence[tuple[StreamT, int]]) -> None:
        """Make about that many frames for each stream. What a frame holds is the model's affair."""

    @abstractmethod
    def vocode(self, batch: Sequence[tuple[StreamT, int]]) -> list[AudioChunk]:
        """Turn about that many frames of each stream into audio."""


class Model(ABC):
    """A family's front door. Its methods may be called from any thread."""

    options: frozenset[str]  # the fields of `SpeechOptions` that it honours
    bake_version: ClassVar[int] = 0  # raised when `bake` changes; 0 if it computes nothing
    default_voice: str
    network = ""  # set if all its voices need one set of weights; saved voices are filed under it
    runners: RunnerCache  # the catalog sets it
    voices_bytes: ClassVar[int] = MIB  # its loaded voices are kept up to here
    dummy_caveat = (
        ""  # how its dummy weights differ in size from the real ones, once they are loaded
    )
    blends = True  # false where a voice is a recording, so that the mean of two is no voice
    takes_clips = False  # whether `embed` clones a `Clip`
    takes_any_name = False  # whether `read_voice` makes one up for a name that it does not have

    @abstractmethod
    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        """Find the voices, and load nothing. `source` is None for the catalog's own weights."""

    @classmethod
    @abstractmethod
    def claims(cls, source: str) -> bool:
        """Whether a path, hub id or other name is one of this family's."""

    def use_dummy_weights(self) -> bool:
        """Called before anything is loaded. False if this family cannot."""
        return False

    @classmethod
    @abstractmethod
    def estimate(cls, source: str, placement: Placement, voice: str = "") -> Footprint:
        """For a hub id or a path, without reading any weights."""

    @abstractmethod
    def voices(self) -> list[Voice]:
        """The makers' own."""

    @abstractmethod
    def has_voice(self, name: str) -> bool: ...

    @abstractmethod
    def read_voice(self, name: str) -> VoiceData:
        """One of the makers' own, not yet baked."""

    def embed(self, given: object) -> VoiceData:
        """A voice from a raw embedding, or from the `Path` of a file."""
        raise WorkbenchError(f"This model takes a voice's name, not a {type(given).__name__}.")

    def draw(self, rng: random.Random) -> list[str]:
        """The voices that a seed may blend."""
        raise WorkbenchError("This model has no speaker space to draw a voice from. Name a voice.")

    def bake(self, data: VoiceData, placement: Placement) -> VoiceData:
        """Add whatever is slow to compute and the same for every request."""
        return data

    def unbake(self, baked: VoiceData) -> VoiceData:
        """Undo `bake`. It raises `WorkbenchError`, with a clause, if the tensors do not fit."""
        return baked

    @abstractmethod
    def check_language(self, voice_language: str, asked: str) -> str:
        """The language in which a voice will answer that wish, or a `WorkbenchError`."""

    @abstractmethod
    def load_voice(self, baked: VoiceData, placement: Placement) -> object:
        """Put it on the device. The bank keeps the result, and hands it to `open`."""

    @abstractmethod
    def open(self, voice: object, options: SpeechOptions, placement: Placement) -> Stream:
        """Start a request, loading weights if need be. Bad options raise `WorkbenchError`."""
