"""Text to tokens. A user's text never gives a control token."""

from contextlib import suppress

import regex

from workbench.models.families.qwen3_tts.config import ModelConfig
from workbench.models.loading.configs import read_json
from workbench.models.loading.hub import Locate
from workbench.models.loading.qwen_bpe import PIECE, qwen_encoder


class TextTokenizer:
    def __init__(self, config: ModelConfig, locate: Locate | None) -> None:
        self._start = self._end = last = config.talker_config.text_vocab_size - 1
        self.encode = qwen_encoder(locate, last)
        if locate:
            self._start, self._end = config.im_start_token_id, config.im_end_token_id
            with suppress(AttributeError, KeyError, TypeError, ValueError):
                added = read_json(locate("tokenizer_config.json"))["added_tokens_decoder"]
                ids = {token["content"]: int(number) for number, token in added.items()}
                self._start, self._end = ids["<|im_start|>"], ids["<|im_end|>"]

    def encode_stable(self, text: str) -> list[int]:
        """Give only the tokens that more text cannot change."""
        return self.encode("".join(regex.findall(PIECE, text)[:-1]))

    def role(self) -> list[int]:
        return [self._start, *self.encode("assistant\n")]

    def instruction(self, text: str) -> list[int]:
        return [self._start, *self.encode(f"user\n{text}"), self._end, *self.encode("\n")]
