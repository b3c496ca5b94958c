"""ChatTTS's own options, and its backbone's config, the only one that comes with the weights."""

from typing import Literal

from pydantic import Field, field_validator

from workbench.models.decoder.shape import DecoderConfig
from workbench.models.families.chattts.text import SPEED_LEVELS
from workbench.models.loading.configs import Size
from workbench.models.options import SpeechOptions

HUB_ID = "2Noise/ChatTTS"
CONFIG_FILE = "asset/gpt/config.json"
DOWNLOAD_BYTES = 1_160_000_000  # about


class ChatTtsOptions(SpeechOptions):
    refine: bool = Field(
        default=False,
        title="Add pauses and fillers first",
        description="Let ChatTTS add pauses and fillers to the text first.",
    )
    pace: int = Field(
        default=5,
        ge=0,
        lt=SPEED_LEVELS,
        description="ChatTTS's speed token, from 0 to 9. It is a hint, where speed is a ratio.",
    )


class ChatTtsConfig(DecoderConfig):
    model_type: Literal["llama"] = "llama"
    num_audio_tokens: Size  # the last one ends the speech
    num_text_tokens: Size
    num_vq: Size

    @field_validator("hidden_size")
    @classmethod
    def _halves(cls, size: int) -> int:
        if size % 2:
            raise ValueError("the vocoder needs an even size")
        return size


RELEASED = ChatTtsConfig(
    hidden_size=768,
    intermediate_size=3072,
    num_hidden_layers=20,
    num_attention_heads=12,
    max_position_embeddings=4096,
    num_audio_tokens=626,
    num_text_tokens=21_178,
    num_vq=4,
)
