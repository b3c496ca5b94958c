"""One request. Each segment is a passage, whose prompt has the voice and all of its text."""

from typing import Any

from torch import Tensor

from workbench.models.autoregressive.passage import Passage
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.runner import DecoderRunner
from workbench.models.families.voxtral.footprint import MAX_CHARS, MAX_FRAMES, PASSAGE_TOKENS
from workbench.models.families.voxtral.released import LANGUAGES
from workbench.models.families.voxtral.tokenizer import MARKER_ROWS, TextTokenizer
from workbench.text.segments import TextRules


class VoxtralStream(AutoregressiveStream):
    max_passage_frames = MAX_FRAMES

    def __init__(
        self,
        runner: DecoderRunner[Any],
        tokenizer: TextTokenizer,
        voice: Tensor,
        language: str,
        options: SpeechOptions,
    ) -> None:
        rules = TextRules(language, MAX_CHARS, spells_out=False, also_reads=LANGUAGES)
        super().__init__(runner, rules, options)
        self._tokenizer, self.voice = tokenizer, voice
        self.max_kv_tokens = len(voice) + PASSAGE_TOKENS

    def tokenize(self, passage: Passage) -> None:
        passage.tokens = self._tokenizer.encode(passage.text)
        self.text_tokens += len(passage.tokens)

    def prompt_rows(self, passage: Passage) -> int:
        return MARKER_ROWS + len(self.voice) + len(passage.tokens)

    def state_bytes(self, passage: Passage) -> int:
        return passage.vocoder.nbytes if passage.vocoder else 0
