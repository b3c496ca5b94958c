"""What a model family implements. `docs/adding-a-model.md` walks through it.

A `Model` knows its voices and opens a `Stream` for each request. A `Runner` is one set of loaded
weights, and runs one phase on a batch of streams. None of them knows of queues or threads.
"""

import random
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from workbench.audio.chunk import AudioChunk
from workbench.cancellation import KeyedLock
from workbench.errors import WorkbenchError
from workbench.models.footprint import CapturedGraphs, Footprint
from workbench.models.languages import language_code, wrong_language
from workbench.models.options import FASTEST, SLOWEST, FamilyOption, SpeechOptions, describe
from workbench.models.own_thread import in_own_thread
from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.work import BatchLimits, KvPoolSpec, Phase, RunnerSpec
from workbench.sizes import MIB
from workbench.text.segments import Segment, TextRules, primary_language

MAX_SEQUENCES = 32  # in a KV pool, unless a profile says otherwise


@dataclass(frozen=True, slots=True)
class Voice:
    """A voice as it is listed."""

    name: str
    language: str  # such as `en_US`; empty if unknown
    speakers: tuple[str, ...] = ()  # each is a voice too, as `name:speaker`
    download_bytes: int = 0  # still to be fetched
    verified: bool = False  # its real weights have passed this project's tests
    model: str = ""  # the voice bank fills in this and the fields after it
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
    loudness_lufs: float | None = None  # of its raw speech, if `bake` has measured that


@dataclass(frozen=True, slots=True)
class Placement:
    """The device and dtype for a model's weights, by torch's names."""

    device: str
    dtype: str
    backend: str = "native"  # of autoregressive generation
    pool_tokens: int = 0  # the memory plan fills in this and the fields after it
    sequences: int = MAX_SEQUENCES
    buckets: tuple[int, ...] = ()  # the batch sizes of CUDA graphs, if not the usual ones
    limits: tuple[BatchLimits, ...] = ()  # each phase's largest step, to capture graphs up to
    decode_buckets: tuple[int, ...] = ()  # for generation alone, in place of `buckets`

    @property
    def is_cpu(self) -> bool:
        """Whether the device is the CPU."""
        return self.device == "cpu"


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that a request has used so far."""

    input_tokens: int
    output_tokens: int  # a frame counts as one


def choose_seed(seed: int | None) -> int:
    """The request's seed as 64 bits, or a random one if it has none."""
    return secrets.randbits(64) if seed is None else seed % 2**64


class Stream(ABC):
    """The model's state for one request. A runner keeps no request's state on itself."""

    runner: "Runner[Any]"
    text_rules: TextRules
    has_run_on = False  # some of its text met the cap on runaway generation
    is_cut_short = False  # a limit has ended it, so the rest of its text is not wanted
    gain = 1.0  # the engine multiplies its samples by this, to give all voices one loudness
    # If any, `vocode` decodes each segment whole, over steps that give no audio, and needs so many
    # more bytes for each frame. `expect_no_listener` sets it. The engine clears it if it can't fit.
    whole_decode_bytes = 0

    @property
    @abstractmethod
    def to_generate(self) -> int:
        """The frames that `generate` could make from the text so far, or an upper bound."""

    @property
    @abstractmethod
    def to_vocode(self) -> int:
        """The frames that `vocode` could turn into audio now, not counting its lookahead."""

    @property
    @abstractmethod
    def held_bytes(self) -> int:
        """The size of its segment's state. It is 0 between segments and after `close`."""

    # The rest is for autoregressive models.

    @property
    def wants_text(self) -> bool:
        """Whether `condition` would only store the next segment, and so needs no step."""
        return False

    @property
    def to_prefill(self) -> int:
        """The prompt's tokens that `prefill` must take before generation."""
        return 0

    @property
    def kv_needed(self) -> int:
        """The tokens of the KV pool that must be set aside before its next step."""
        return 0

    @property
    def kv_most(self) -> int:
        """The most that `kv_needed` could ever be."""
        return 0

    @property
    def kv_tokens(self) -> int:
        """The tokens of the KV pool that it uses now."""
        return 0

    @property
    def usage(self) -> Usage | None:
        """Its tokens so far, if the model has tokens."""
        return None

    def expect_whole_text(self) -> None:  # noqa: B027
        """Prepare for a text that is one string and not an iterator. It is called first."""

    def expect_no_listener(self) -> None:  # noqa: B027
        """Prefer the best audio to the earliest, since `realtime` is false. It is called first."""

    def flush(self) -> None:  # noqa: B027
        """Stop waiting for more text, since a pause or the end is next. It may be called again."""

    @abstractmethod
    def close(self) -> None:
        """Free its state. It is called once, however the request ends, and never during a step."""


StreamT = TypeVar("StreamT", bound=Stream)


class Runner(ABC, Generic[StreamT]):
    """One set of loaded weights, which runs a phase on a batch. Two rules make batches safe:

    - A stream's result never depends on the rest of its batch, nor on how its frames are divided
      among steps.
    - A call that raises leaves its streams as they were. The engine then tries each one alone, so
      that only the one at fault fails.
    """

    footprint: Footprint  # as measured, from when an engine has loaded it
    captured: CapturedGraphs | None = None
    has_stepped = False  # the engine sets it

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
        """Describe the model to the scheduler.

        `model` is the `Model.name`. Chunks have a multiple of `frame_multiple` frames. `limits`
        gives each phase's largest step, as in the `Footprint`. `pool` describes a KV cache.
        """
        self.sample_rate = sample_rate
        self.spec = RunnerSpec(
            model, samples_per_frame / sample_rate, frame_multiple, limits, pool, speaks
        )
        self.costs = RunnerCosts(self.spec)

    def weights(self) -> Mapping[Phase, object]:
        """For each phase, an object that holds its torch tensors, so that they can be counted."""
        return {}

    def dummy_stream(self) -> StreamT | None:
        """A stream in any voice, to measure working memory with. With None, the estimate holds."""
        return None

    def prepare_thread(self) -> None:
        """Build whatever the thread that runs steps keeps for itself, such as cuDNN's plans.

        The engine calls it there before the first step, unless another runner has requests.
        """

    def unload(self) -> None:
        """Drop the weights, even though finished requests may still refer to the runner."""
        kept = ("sample_rate", "spec", "costs", "footprint")
        self.__dict__ = {name: value for name, value in vars(self).items() if name in kept}

    @abstractmethod
    def condition(self, batch: Sequence[tuple[StreamT, Segment]]) -> None:
        """Give each stream its next segment. The stream has no frames left, or it `wants_text`."""

    def prefill(self, batch: Sequence[tuple[StreamT, int]]) -> None:
        """Run that many more tokens of each stream's prompt. It counts as conditioning."""
        raise NotImplementedError

    @abstractmethod
    def generate(self, batch: Sequence[tuple[StreamT, int]]) -> None:
        """Make about that many frames for each stream, and keep them on it in any form."""

    def start_next(self, streams: Sequence[StreamT]) -> None:
        """Start the streams' next `generate` on the device, without waiting or changing them.

        If `spec.starts_early`, the engine calls this when no other step could be next.
        """

    @abstractmethod
    def vocode(self, batch: Sequence[tuple[StreamT, int]]) -> list[AudioChunk]:
        """Turn about that many frames of each stream into a chunk of mono float32 audio."""


RunnerT = TypeVar("RunnerT", bound=Runner[Any])


@dataclass(frozen=True, slots=True)
class Loadable(Generic[RunnerT]):
    """How to get one runner: `estimate` says if it can fit, then `download` and `load` run."""

    model: str
    placement: Placement
    estimate: Callable[[Placement], Footprint]
    load: Callable[[Placement], RunnerT]
    network: str = ""  # in a model that has several
    # Fetches every file that `load` reads. It runs first, and blocks no other load.
    download: Callable[[], object] = lambda: None


class RunnerCache:
    """The loaded runners. An engine has a subclass that holds them to its memory budget."""

    def __init__(self) -> None:
        self._runners: dict[tuple[str, str], Any] = {}
        self._loading = KeyedLock()

    def runner(self, wanted: Loadable[RunnerT]) -> RunnerT:
        """Give that runner, and load it first if need be."""
        key = wanted.model, wanted.network
        with self._loading.holding(key):
            if key not in self._runners:
                wanted.download()
                self._runners[key] = in_own_thread(lambda: wanted.load(wanted.placement))
            runner: RunnerT = self._runners[key]
        return runner

    def using_device(self) -> AbstractContextManager[None]:
        """Wraps work that is not a step, so that an engine learns if its GPU fails there."""
        return nullcontext()

    def clear(self) -> None:
        """Forget every runner."""
        self._runners.clear()


class Model(ABC):
    """A family of models: it lists voices, loads runners, and opens a `Stream` for each request.

    Its methods may be called from any thread. The first line of its docstring describes it in
    `workbench models` and on the page.
    """

    options: frozenset[str] = frozenset()  # the fields of `SpeechOptions` that it honours
    options_type: ClassVar[type[SpeechOptions]] = SpeechOptions  # a subclass adds its own
    speed_range: ClassVar[tuple[float, float]] = SLOWEST, FASTEST  # the engine stretches beyond it
    default_voice: str  # the first of `voices` if it is not set
    licence: ClassVar[str] = "not stated"  # of a plugin's weights
    runners: RunnerCache  # set after `__init__`. Ask it for the runner each time, and keep none
    bake_version: ClassVar[int] = 0  # raise it when `bake` changes; 0 if that computes nothing
    network = ""  # names the weights that all its voices need; saved voices are filed under it
    voices_bytes: ClassVar[int] = MIB  # the most that its loaded voices may take
    dummy_caveat = ""  # how its loaded dummy weights differ in size from the real ones
    blends = True  # false if a voice is a recording, so that two cannot be averaged
    takes_clips = False  # whether `embed` clones a `Clip`
    takes_safetensors = False  # whether `embed` reads its makers' own voice files of that kind
    takes_any_name = False  # whether `read_voice` makes up a voice for an unknown name

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        """Find the voices, and load no weights.

        `source` is the path or hub id that `claims` accepted, or None for the default weights.
        `voices_dir` is the user's folder of more voices, if any.
        """
        self.name = name

    @classmethod
    def claims(cls, source: str) -> bool:
        """Whether a path or hub id is this family's. It is asked about every unknown name."""
        return False

    @classmethod
    def family_options(cls) -> dict[str, FamilyOption]:
        """The options that `options_type` adds to those of all models."""
        fields = cls.options_type.model_fields.items()
        return {k: describe(k, field) for k, field in fields if k not in SpeechOptions.model_fields}

    def use_dummy_weights(self) -> bool:
        """Switch to random weights, before anything is loaded. Return False if it has none."""
        return False

    @classmethod
    @abstractmethod
    def estimate(cls, source: str, placement: Placement, voice: str = "") -> Footprint:
        """Estimate the memory for the weights at `source`, without reading them."""

    @abstractmethod
    def voices(self) -> list[Voice]:
        """List the voices that ship with the model's weights."""

    def has_voice(self, name: str) -> bool:
        """Whether `read_voice` knows that name."""
        return any(voice.name == name for voice in self.voices())

    def read_voice(self, name: str) -> VoiceData:
        """Read a voice that ships with the weights, unbaked.

        By default it has no tensors, and its `network` is its name.
        """
        [language] = [voice.language for voice in self.voices() if voice.name == name]
        return VoiceData({}, language, network=name)

    def embed(self, given: object) -> VoiceData:
        """Make a voice from a raw embedding, or from the `Path` of a file."""
        raise WorkbenchError(f"This model takes a voice's name, not a {type(given).__name__}.")

    def draw(self, rng: random.Random) -> list[str]:
        """Choose the voices that `seed:N` blends."""
        raise WorkbenchError("This model has no speaker space to draw a voice from. Name a voice.")

    def bake(self, data: VoiceData, placement: Placement) -> VoiceData:
        """Add to a voice whatever is slow to compute and the same for every request."""
        return data

    def unbake(self, baked: VoiceData) -> VoiceData:
        """Undo `bake`. If the tensors do not fit, raise a `WorkbenchError` that says how."""
        return baked

    def check_language(self, voice_language: str, asked: str) -> str:
        """Give the language that a voice will speak when asked for one, or raise if it cannot."""
        if primary_language(asked := language_code(asked)) != primary_language(voice_language):
            raise wrong_language("", voice_language, asked, [])
        return voice_language

    def load_voice(self, baked: VoiceData, placement: Placement) -> object:
        """Put a voice on the device. The result is cached, and passed to `open`."""
        return baked

    @abstractmethod
    def open(self, voice: object, options: SpeechOptions, placement: Placement) -> Stream:
        """Start a request, with a runner from `runners`. Raise `WorkbenchError` for bad options."""
