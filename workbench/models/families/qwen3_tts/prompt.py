"""The prompt's tokens and rows. Each row is the sum of a text row and a codec row."""

from contextlib import suppress
from dataclasses import dataclass

import regex
import torch
from torch import Tensor

from workbench.models.families.qwen3_tts.config import ModelConfig
from workbench.models.families.qwen3_tts.heads import Heads
from workbench.models.layers.causal import CodecState
from workbench.models.loading.configs import read_json
from workbench.models.loading.hub import Locate
from workbench.models.loading.tokenizer import QWEN_PIECE, qwen_encoder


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
        return self.encode("".join(regex.findall(QWEN_PIECE, text)[:-1]))

    def role(self) -> list[int]:
        return [self._start, *self.encode("assistant\n")]

    def instruction(self, text: str) -> list[int]:
        return [self._start, *self.encode(f"user\n{text}"), self._end, *self.encode("\n")]


@dataclass(frozen=True, slots=True)
class ClipReference:
    """A clip that the model continues, in context."""

    tokens: list[int]
    frames: Tensor  # embedded
    primer: CodecState  # the codec's state after those frames


@dataclass(frozen=True, slots=True)
class QwenVoice:
    speaker: Tensor | None = None
    dialect: str = ""
    reference: ClipReference | None = None


@dataclass(frozen=True, slots=True)
class PromptPrefix:
    """What all of a request's passages share."""

    voice: QwenVoice
    lead: list[int]  # the instruction, if any, and the role
    language_id: int | None

    @property
    def reference_tokens(self) -> list[int]:
        return self.voice.reference.tokens if self.voice.reference else []

    @property
    def streamed_rows(self) -> int:
        """How many text tokens the prompt takes when the rest enter one a frame."""
        return 1 + (len(self.voice.reference.frames) if self.voice.reference else 0)

    @property
    def fixed_rows(self) -> int:
        """An upper bound on the prompt's rows, apart from a whole text."""
        return len(self.lead) + 6 + self.streamed_rows


def build_prompt(
    heads: Heads, config: ModelConfig, prefix: PromptPrefix, tokens: list[int], *, is_whole: bool
) -> Tensor:
    """`tokens` starts with the reference's, and has the end token if the passage is closed."""
    ids, voice, pad = heads.config, prefix.voice, config.tts_pad_token_id
    thought = [ids.codec_nothink_id, ids.codec_think_bos_id, ids.codec_think_eos_id]
    if prefix.language_id is not None:
        thought = [ids.codec_think_id, thought[1], prefix.language_id, thought[2]]
    speaker = [] if voice.speaker is None else [voice.speaker[None]]
    controls = torch.cat([heads.codes[thought], *speaker, heads.codes[[ids.codec_pad_id]]])

    if is_whole:
        text = [*tokens, pad]
        codec = [heads.codes[[ids.codec_pad_id] * len(tokens) + [ids.codec_bos_id]]]
    else:
        text = (tokens + [pad] * prefix.streamed_rows)[: prefix.streamed_rows]
        codec = [
            heads.codes[[ids.codec_bos_id]],
            *([voice.reference.frames] if voice.reference else []),
        ]
    rows = heads.embed_text(
        [*prefix.lead, *[pad] * (len(controls) - 1), config.tts_bos_token_id, *text]
    )
    rows[len(prefix.lead) :] += torch.cat([controls, *codec])
    return rows
