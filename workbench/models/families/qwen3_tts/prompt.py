"""The rows that start a passage. Each is the sum of a text row and a codec row."""

from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.models.families.qwen3_tts.codec import CodecState
from workbench.models.families.qwen3_tts.config import ModelConfig
from workbench.models.families.qwen3_tts.talker import Talker


@dataclass(frozen=True, slots=True)
class ClipReference:
    """A clip that the model continues, in context."""

    tokens: list[int]
    frames: Tensor  # embedded
    primer: CodecState  # the codec's state after those frames


@dataclass(frozen=True, slots=True)
class QwenVoice:
    language: str  # empty lets the model tell from the text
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
    talker: Talker, config: ModelConfig, prefix: PromptPrefix, tokens: list[int], *, is_whole: bool
) -> Tensor:
    """`tokens` starts with the reference's, and has the end token if the passage is closed."""
    ids, voice, pad = talker.config, prefix.voice, config.tts_pad_token_id
    thought = [ids.codec_nothink_id, ids.codec_think_bos_id, ids.codec_think_eos_id]
    if prefix.language_id is not None:
        thought = [ids.codec_think_id, thought[1], prefix.language_id, thought[2]]
    speaker = [] if voice.speaker is None else [voice.speaker[None]]
    controls = torch.cat([talker.codes[thought], *speaker, talker.codes[[ids.codec_pad_id]]])

    if is_whole:
        text = [*tokens, pad]
        codec = [talker.codes[[ids.codec_pad_id] * len(tokens) + [ids.codec_bos_id]]]
    else:
        text = (tokens + [pad] * prefix.streamed_rows)[: prefix.streamed_rows]
        codec = [
            talker.codes[[ids.codec_bos_id]],
            *([voice.reference.frames] if voice.reference else []),
        ]
    rows = talker.embed_text(
        [*prefix.lead, *[pad] * (len(controls) - 1), config.tts_bos_token_id, *text]
    )
    rows[len(prefix.lead) :] += torch.cat([controls, *codec])
    return rows
