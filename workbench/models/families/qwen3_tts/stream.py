"""One request. A whole text goes in the prompt, and a streamed one enters one token a frame."""

from typing import Any

from workbench.models.autoregressive.passage import Passage
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import SpeechOptions
from workbench.models.decoder.runner import DecoderRunner
from workbench.models.families.qwen3_tts.config import QwenConfig
from workbench.models.families.qwen3_tts.footprint import PASSAGE_TOKENS
from workbench.models.families.qwen3_tts.prompt import PromptPrefix
from workbench.models.families.qwen3_tts.tokenizer import TextTokenizer
from workbench.text.segments import TextRules


class QwenStream(AutoregressiveStream):
    def __init__(
        self,
        runner: DecoderRunner[Any],
        configs: QwenConfig,
        tokenizer: TextTokenizer,
        rules: TextRules,
        prefix: PromptPrefix,
        options: SpeechOptions,
    ) -> None:
        super().__init__(runner, rules, options)
        self.prefix, defaults = prefix, configs.generation
        self.samplings = [
            s.overridden(options) for s in (defaults.sampling(), defaults.inner_sampling())
        ]
        self._configs, self._tokenizer = configs, tokenizer
        self.max_kv_tokens = (
            prefix.fixed_rows + 2 * len(prefix.reference_tokens) + PASSAGE_TOKENS + 1
        )
        self.is_whole = False  # all of a passage's text goes in its prompt

    def expect_whole_text(self) -> None:
        self.is_whole = self._configs.model.tts_model_type != "base"

    def tokenize(self, passage: Passage) -> None:
        tokenizer, reference = self._tokenizer, self.prefix.reference_tokens
        if passage.is_closed:
            tokens = tokenizer.encode(passage.text)
            self.text_tokens += len(tokens)
            passage.tokens = [*reference, *tokens, self._configs.model.tts_eos_token_id]
        elif not self.is_whole:
            passage.tokens = reference + tokenizer.encode_stable(passage.text)

    def next_token(self, passage: Passage) -> int:
        """Give the text token for a step after the first."""
        taken = len(passage.tokens) if self.is_whole else self.prefix.streamed_rows
        index, pad = taken + passage.steps - 1, self._configs.model.tts_pad_token_id
        return passage.tokens[index] if index < len(passage.tokens) else pad

    def cap(self, passage: Passage) -> int:
        cap = super().cap(passage) + len(self.prefix.reference_tokens)
        return min(cap, self._configs.generation.max_new_tokens - 1)

    def can_start(self, passage: Passage) -> bool:
        return passage.is_closed or (
            not self.is_whole and len(passage.tokens) >= self.prefix.streamed_rows
        )

    def steps_with_text(self, passage: Passage) -> int:
        return 1 + len(passage.tokens) - self.prefix.streamed_rows

    def prompt_rows(self, passage: Passage) -> int:
        return self.prefix.fixed_rows + (len(passage.tokens) if self.is_whole else 0)

    def state_bytes(self, passage: Passage) -> int:
        return passage.vocoder.nbytes if passage.vocoder else 0
