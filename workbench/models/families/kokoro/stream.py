"""One request's state: parts that wait for generation, and the one that is being vocoded."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from workbench.models.contract import Runner
from workbench.models.families.kokoro.moments import MomentEstimator
from workbench.models.families.kokoro.phonemes import PhonemeIds
from workbench.models.families.kokoro.vocoder import VocoderInput
from workbench.models.non_autoregressive.stream import SegmentStream
from workbench.text.segments import Segment, TextRules


@dataclass(frozen=True, slots=True)
class KokoroVoice:
    table: Tensor  # a style for each number of phonemes
    estimator: MomentEstimator
    language: str


@dataclass(frozen=True, slots=True)
class EncodedSegment:
    """A conditioned segment, or a part of one that has too many phonemes."""

    segment: Segment
    phonemes: PhonemeIds
    timbre: Tensor  # the two halves of its style
    manner: Tensor
    prosody: Tensor  # a row for each phoneme, as are the next two
    content: Tensor
    frames: Tensor  # on the CPU
    num_frames: int


class KokoroStream(SegmentStream):
    def __init__(
        self,
        runner: Runner[Any],
        text_rules: TextRules,
        voice: KokoroVoice,
        speed: float | None,
        seed: int | None,
    ) -> None:
        super().__init__(runner, text_rules, speed, seed)
        self.voice = voice
        self.waiting: deque[EncodedSegment] = deque()
        self.vocoder_input: VocoderInput | None = None
        self.position = self.stop = 0  # in frames of `vocoder_input`

    def advance(self, frames: int) -> None:
        self.position += frames
        if self.position == self.stop:
            self.vocoder_input = None

    @property
    def to_generate(self) -> int:
        return self.waiting[0].num_frames if self.waiting and self.vocoder_input is None else 0

    @property
    def to_vocode(self) -> int:
        return self.stop - self.position

    @property
    def held_bytes(self) -> int:
        waiting = sum(part.prosody.nbytes + part.content.nbytes for part in self.waiting)
        return waiting + (self.vocoder_input.nbytes if self.vocoder_input else 0)

    def close(self) -> None:
        self.waiting.clear()
        self.vocoder_input, self.position, self.stop = None, 0, 0
