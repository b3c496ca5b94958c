"""One request. Each passage is a prompt of its own, with the same example of the voice."""

from typing import TYPE_CHECKING

import numpy as np

from workbench.models.autoregressive.passage import MAX_WORD_CHARS, Passage, StepOutput
from workbench.models.autoregressive.stream import PassageStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.sampling import Sampling
from workbench.models.families.moss.delay import Codes
from workbench.models.families.moss.footprint import OWN_EXAMPLE_FRAMES, most_tokens
from workbench.models.families.moss.released import LANGUAGES
from workbench.text.segments import TextRules

if TYPE_CHECKING:
    from workbench.models.families.moss.runner import MossRunner

_CODES, _SLOT_TEMPERATURE = Sampling(temperature=1.7, top_k=25, top_p=0.8), 1.5


class MossStream(PassageStream):
    runner: "MossRunner"
    enough_weight = 200  # nothing is spoken until a passage is closed

    def __init__(
        self, runner: "MossRunner", example: Codes | None, language: str, options: SpeechOptions
    ) -> None:
        rules = TextRules(
            language or "en",
            MAX_WORD_CHARS,
            spells_out=False,
            by_word=True,
            also_reads=tuple(LANGUAGES),
        )
        super().__init__(runner, rules, options)
        self._example, self._language = example, LANGUAGES.get(language)
        self._opening: list[list[int]] = []  # its own first frames
        self.spare_steps = runner.configs.model.n_vq - 1
        self.sampling = _CODES.overridden(options)
        self.slot_sampling = Sampling(_SLOT_TEMPERATURE if self.sampling.temperature else 0)

    def _example_frames(self, passage: Passage) -> int:
        if self._example is not None:
            return len(self._example)
        return min(self.frames - len(passage.frames), OWN_EXAMPLE_FRAMES)

    def example(self, passage: Passage) -> Codes:
        """With none the model makes up a speaker, so later passages are given the earlier ones."""
        if self._example is not None:
            return self._example
        frames = self._opening[: self._example_frames(passage)]
        return np.array(frames, np.int64).reshape(-1, self.runner.configs.model.n_vq)

    def accept(self, made: StepOutput) -> None:
        if made.frame is not None and len(self._opening) < OWN_EXAMPLE_FRAMES:
            self._opening.append(made.frame)
        super().accept(made)

    def tokenise(self, passage: Passage) -> None:
        if passage.is_closed:
            passage.tokens = self.runner.prompter.request(passage.text, self._language)
            self.text_tokens += len(self.runner.prompter.encode(passage.text))

    def prompt_rows(self, passage: Passage) -> int:
        return self.runner.prompter.count_rows(self._example_frames(passage), passage.tokens)

    @property
    def kv_most(self) -> int:
        frames = OWN_EXAMPLE_FRAMES if self._example is None else len(self._example)
        return self.runner.backend.reservation(most_tokens(self.runner.configs, frames))

    def state_bytes(self, passage: Passage) -> int:
        held = [*passage.vocoder.rings] if passage.vocoder else []
        held += [passage.sequence.prompt] if passage.sequence else []
        return sum(tensor.nbytes for tensor in held)
