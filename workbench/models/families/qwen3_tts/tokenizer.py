"""Text to tokens. A user's text never gives a control token."""

from abc import ABC, abstractmethod
from contextlib import suppress

from workbench.models.autoregressive.dummy import dummy_tokens
from workbench.models.families.qwen3_tts.config import ModelConfig
from workbench.models.loading.configs import read_json
from workbench.models.loading.hub import Locate
from workbench.models.loading.qwen_bpe import PIECES, QwenBpe


class TextTokenizer(ABC):
    def __init__(self, config: ModelConfig) -> None:
        self.start, self.end = config.im_start_token_id, config.im_end_token_id

    @abstractmethod
    def encode(self, text: str) -> list[int]: ...

    def encode_stable(self, text: str) -> list[int]:
        """The tokens that more text cannot change."""
        return self.encode("".join(PIECES.findall(text)[:-1]))

    def role(self) -> list[int]:
        return [self.start, *self.encode("assistant\n")]

    def instruction(self, text: str) -> list[int]:
        return [self.start, *self.encode(f"user\n{text}"), self.end, *self.encode("\n")]


class MakersTokenizer(TextTokenizer):
    def __init__(self, config: ModelConfig, locate: Locate) -> None:
        super().__init__(config)
        self._bpe = QwenBpe(locate)
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            added = read_json(locate("tokenizer_config.json"))["added_tokens_decoder"]
            ids = {token["content"]: int(number) for number, token in added.items()}
            self.start, self.end = ids["<|im_start|>"], ids["<|im_end|>"]

    def encode(self, text: str) -> list[int]:
        return self._bpe.encode(text)


class DummyTokenizer(TextTokenizer):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.start = self.end = config.talker_config.text_vocab_size - 1

    def encode(self, text: str) -> list[int]:
        return dummy_tokens(PIECES.findall(text), self.start)
