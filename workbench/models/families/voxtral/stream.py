"""One request. Each segment is a passage, whose prompt has the voice and all of its text."""

from typing import TYPE_CHECKING

from torch import Tensor

from workbench.models.autoregressive.passage import Passage
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.families.voxtral.footprint import MAX_CHARS, MAX_FRAMES, PASSAGE_TOKENS
from workbench.models.families.voxtral.released import LANGUAGES
from workbench.models.families.voxtral.tokenizer import MARKER_ROWS
from workbench.text.segments import TextRules

if TYPE_CHECKING:
    from workbench.models.families.voxtral.runner import VoxtralRunner


class VoxtralStream(AutoregressiveStream):
    runner: "VoxtralRunner"

    def __init__(
        self, runner: "VoxtralRunner", voice: Tensor, language: str, options: SpeechOptions
    ) -> None:
        rules = TextRules(language, MAX_CHARS, spells_out=False, also_reads=LANGUAGES)
        super().__init__(runner, rules, options)
        self.voice = voice

    def tokenize(self, passage: Passage) -> None:
        passage.tokens = self.runner.tokenizer.encode(passage.text)
        self.text_tokens += len(passage.tokens)

    def prompt_rows(self, passage: Passage) -> int:
        return MARKER_ROWS + len(self.voice) + len(passage.tokens)

    def cap(self, passage: Passage) -> int:
        return min(super().cap(passage), MAX_FRAMES)

    @property
    def kv_most(self) -> int:
        return self.runner.backend.reservation(len(self.voice) + PASSAGE_TOKENS)

    def state_bytes(self, passage: Passage) -> int:
        return passage.vocoder.nbytes if passage.vocoder else 0
