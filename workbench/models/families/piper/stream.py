"""One request's state: the segment that it is speaking, and how far each phase has come."""

from typing import Any

import torch
from torch import Tensor

from workbench.models.contract import Runner
from workbench.models.non_autoregressive.stream import SegmentStream
from workbench.text.segments import TextRules

_NOTHING = torch.empty(0)


class PiperStream(SegmentStream):
    def __init__(
        self,
        runner: Runner[Any],
        text_rules: TextRules,
        lookahead_frames: int,
        speaker: Tensor | None,
        speed: float | None,
        seed: int | None,
    ) -> None:
        super().__init__(runner, text_rules, speed, seed)
        self._lookahead_frames, self.speaker = lookahead_frames, speaker
        self.latents = _NOTHING  # [frames, channels]: the prior's sample, flowed up to `generated`
        self.generated = 0
        self.vocoded = 0

    def advance(self, frames: int) -> None:
        self.vocoded += frames
        if self.vocoded == len(self.latents):
            self.close()

    @property
    def to_generate(self) -> int:
        return self.latents.shape[0] - self.generated

    @property
    def to_vocode(self) -> int:
        lookahead = self._lookahead_frames if self.to_generate else 0
        return max(0, self.generated - lookahead - self.vocoded)

    @property
    def held_bytes(self) -> int:
        return self.latents.nbytes

    def close(self) -> None:
        self.latents = _NOTHING
        self.generated = self.vocoded = 0
