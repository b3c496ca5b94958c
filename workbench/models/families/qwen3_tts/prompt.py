"""The prompt's tokens and rows. Each row is the sum of a text row and a codec row."""

from contextlib import suppress
from dataclasses import dataclass

import regex
from torch import Tensor

from workbench.models.decoder.prompt import NO_ID, Ids, Prompt, id_rows
from workbench.models.families.qwen3_tts.config import ModelConfig
from workbench.models.layers.state_pool import Primer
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
    frames: Ids
    primer: Primer  # the codec's state after those frames


@dataclass(frozen=True, slots=True)
class QwenVoice:
    speaker: Tensor | None = None  # [1, hidden]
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
    config: ModelConfig, prefix: PromptPrefix, tokens: list[int], *, is_whole: bool
) -> Prompt:
    """`tokens` starts with the reference's, and has the end token if the passage is closed."""
    talker, voice, pad = config.talker_config, prefix.voice, config.tts_pad_token_id
    thought = [talker.codec_nothink_id, talker.codec_think_bos_id, talker.codec_think_eos_id]
    if prefix.language_id is not None:
        thought = [talker.codec_think_id, thought[1], prefix.language_id, thought[2]]
    controls = [*thought, *([] if voice.speaker is None else [NO_ID]), talker.codec_pad_id]

    if is_whole:
        text, first_codes = [*tokens, pad], [talker.codec_pad_id] * len(tokens)
    else:
        text, first_codes = (tokens + [pad] * prefix.streamed_rows)[: prefix.streamed_rows], []
    opening = [*prefix.lead, *[pad] * (len(controls) - 1), config.tts_bos_token_id]
    ids = id_rows(1 + talker.num_code_groups, opening + text)
    first_codes = [*[NO_ID] * len(prefix.lead), *controls, *first_codes, talker.codec_bos_id]
    ids[: len(first_codes), 1] = first_codes
    if voice.reference:
        ids[len(first_codes) :, 1:] = voice.reference.frames
    shared_rows = len(opening) + len(prefix.reference_tokens)
    return Prompt(ids, voice.speaker, len(prefix.lead) + len(thought), shared_rows)
