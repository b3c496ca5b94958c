"""One request. Each passage has its own prompt, with the same reference audio."""

from typing import Any

import numpy as np

from workbench.models.autoregressive.passage import MAX_WORD_CHARS, Passage, StepOutput
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.runner import DecoderRunner
from workbench.models.decoder.sampling import Sampling
from workbench.models.families.moss.config import MossConfig
from workbench.models.families.moss.delay import Codes
from workbench.models.families.moss.footprint import OWN_REFERENCE_FRAMES, max_tokens
from workbench.models.families.moss.prompt import PromptBuilder
from workbench.models.families.moss.released import LANGUAGES
from workbench.text.segments import TextRules

_CODES, _SLOT_TEMPERATURE = Sampling(temperature=1.7, top_k=25, top_p=0.8), 1.5


class MossStream(AutoregressiveStream):
    target_length = 200  # nothing is spoken until a passage is closed

    def __init__(
        self,
        runner: DecoderRunner[Any],
        configs: MossConfig,
        prompts: PromptBuilder,
        reference: Codes | None,
        language: str,
        options: SpeechOptions,
    ) -> None:
        rules = TextRules(
            language or "en",
            MAX_WORD_CHARS,
            spells_out=False,
            by_word=True,
            also_reads=tuple(LANGUAGES),
        )
        super().__init__(runner, rules, options)
        self._reference, self._language = reference, LANGUAGES.get(language)
        self._opening: list[list[int]] = []  # the request's first frames
        self._prompts, self._books = prompts, configs.model.n_vq
        self.delay_steps = self._books - 1
        frames = OWN_REFERENCE_FRAMES if reference is None else len(reference)
        self.max_kv_tokens = max_tokens(configs, frames)
        self.sampling = _CODES.overridden(options)
        self.slot_sampling = Sampling(_SLOT_TEMPERATURE if self.sampling.temperature else 0)

    def _reference_frames(self, passage: Passage) -> int:
        if self._reference is not None:
            return len(self._reference)
        return min(self.frames - len(passage.frames), OWN_REFERENCE_FRAMES)

    def reference(self, passage: Passage) -> Codes:
        """Give the voice's codes, or else the request's opening, to keep one made-up speaker."""
        if self._reference is not None:
            return self._reference
        frames = self._opening[: self._reference_frames(passage)]
        return np.array(frames, np.int64).reshape(-1, self._books)

    def accept(self, output: StepOutput) -> None:
        if output.frame is not None and len(self._opening) < OWN_REFERENCE_FRAMES:
            self._opening.append(output.frame)
        super().accept(output)

    def tokenize(self, passage: Passage) -> None:
        if passage.is_closed:
            passage.tokens = self._prompts.request(passage.text, self._language)
            self.text_tokens += len(self._prompts.encode(passage.text))

    def prompt_rows(self, passage: Passage) -> int:
        return self._prompts.count_rows(self._reference_frames(passage), passage.tokens)

    def state_bytes(self, passage: Passage) -> int:
        held = [*passage.vocoder.rings] if passage.vocoder else []
        held += [passage.sequence.prompt] if passage.sequence else []
        return sum(tensor.nbytes for tensor in held)
