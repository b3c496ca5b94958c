"""One request. With refinement, a passage is two sequences: one rewrites it, and one speaks it."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.runner import DecoderRunner
from workbench.models.decoder.sampling import Sampling
from workbench.models.families.chattts.footprint import (
    MAX_FRAMES,
    MAX_PASSAGE_LENGTH,
    MAX_REFINED_TOKENS,
    MAX_TOKENS,
)
from workbench.models.families.chattts.options import ChatTtsOptions
from workbench.models.families.chattts.text import (
    FRAMING_TOKENS,
    SPEED_LEVELS,
    PromptBuilder,
    simplify,
)
from workbench.models.families.chattts.vocoder import LOOKAHEAD_FRAMES, Tails
from workbench.text.segments import TextRules

LANGUAGES = ("en", "zh")
_SPEAKING, _REFINING = Sampling(0.3, 20, 0.7, 1.05), Sampling(0.7, 20, 0.7)
_USUAL_LEVEL = 5
_SPARE_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Refinement:
    """A passage's `state` while it is refined. Afterwards `state` holds its latest codes."""

    limit: int  # of tokens
    written: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class VocoderState:
    """What a passage keeps between two chunks."""

    samples: Tensor  # decoded, and not yet returned
    fed: int = 0  # frames
    tails: Tails = ()
    is_flushed: bool = False


def speed_level(speed: float) -> int:
    if not 0.5 <= speed <= 2:
        raise WorkbenchError(f"ChatTTS has no speed {speed:g}. Give one from 0.5 to 2.")
    return min(SPEED_LEVELS - 1, round(_USUAL_LEVEL * (1 + math.log2(speed))))


class ChatTtsStream(AutoregressiveStream):
    max_length, target_length = MAX_PASSAGE_LENGTH, 40
    max_kv_tokens, max_passage_frames = MAX_TOKENS, MAX_FRAMES
    lookahead_frames = LOOKAHEAD_FRAMES

    def __init__(
        self,
        runner: DecoderRunner[Any],
        prompts: PromptBuilder,
        speaker: Tensor,
        language: str,
        options: ChatTtsOptions,
    ) -> None:
        rules = TextRules(language, MAX_PASSAGE_LENGTH // 3, by_word=True, also_reads=LANGUAGES)
        super().__init__(runner, rules, options)
        self._prompts = prompts
        self.speaker, self._level = speaker, speed_level(options.speed or 1)
        self._refines = bool(options.refine)
        self._speaking, self._refining = (s.overridden(options) for s in (_SPEAKING, _REFINING))

    @property
    def is_refining(self) -> bool:
        return isinstance(self.passages[0].state, Refinement)

    @property
    def sampling(self) -> Sampling:
        return self._refining if self.is_refining else self._speaking

    def tokenize(self, passage: Passage) -> None:
        if not passage.is_closed:
            return
        text = simplify(passage.text, self.text_rules.language)
        passage.tokens, passage.state = self._prompts.encode(text), ()
        count = len(passage.tokens)
        self.text_tokens += count
        if not count:  # with no text, the model would invent speech
            self.passages.remove(passage)
        elif self._refines:
            limit = count if self.runner.is_dummy else 2 * count + _SPARE_TOKENS
            # Refinement's steps count against the cap on frames until it ends.
            passage.state = Refinement(min(limit, MAX_REFINED_TOKENS, self.cap(passage) - 1))

    def prompt_tokens(self, passage: Passage) -> list[int]:
        if isinstance(passage.state, Refinement):
            return self._prompts.for_refinement(passage.tokens)
        return self._prompts.for_speech(passage.tokens, self._level)

    def prompt_rows(self, passage: Passage) -> int:
        return len(self.prompt_tokens(passage))

    def accept(self, output: StepOutput) -> None:
        passage, draft = self.passages[0], output.state
        if not isinstance(draft, Refinement) or not (
            output.is_last or len(draft.written) > draft.limit
        ):
            super().accept(output)
            return
        # An empty or overlong rewrite would lose words, so the original text is then kept.
        if output.is_last and 0 < len(draft.written) <= draft.limit:
            passage.tokens = [*draft.written]
        assert passage.sequence
        self.runner.backend.release(passage.sequence)
        passage.sequence, passage.next_row, passage.state, passage.steps = None, None, (), 0
        self.steps += 1

    @property
    def kv_needed(self) -> int:
        """Reserve the speech's tokens during refinement, so that it never queues a second time."""
        if not (self.passages and self.is_refining):
            return super().kv_needed
        passage = self.passages[0]
        rows = FRAMING_TOKENS + max(len(passage.tokens), passage.state.limit)
        return self.runner.backend.reservation(rows + self.cap(passage))

    def state_bytes(self, passage: Passage) -> int:
        state = passage.vocoder
        held = [state.samples, *state.tails] if state else []
        return len(passage.frames) * self.speaker.nbytes + sum(tensor.nbytes for tensor in held)
