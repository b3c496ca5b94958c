"""What a simulation must know of a model, apart from its costs and its memory."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

from workbench.text.segments import TextRules

REAL_CHARS_PER_TOKEN = 3.75  # of English, in the tokenizers that the large models ship with

Count = Annotated[int, Field(ge=0, le=10**7)]
PositiveCount = Annotated[int, Field(ge=1, le=10**7)]
Ratio = Annotated[float, Field(ge=0.001, le=1000)]


class FileSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class PromptRules(FileSection):
    """The length of a prompt, in a model that has a KV cache."""

    fixed_tokens: Count  # apart from the text
    chars_per_token: Ratio
    shared_tokens: Count = 0  # whose pages are kept for the next request in that voice

    def text_tokens(self, chars: int) -> int:
        return round(chars / self.chars_per_token)


class PassageRules(FileSection):
    """The attributes of an autoregressive family's streams, by their names there."""

    max_length: PositiveCount
    target_length: PositiveCount
    max_kv_tokens: PositiveCount
    max_passage_frames: PositiveCount
    delay_steps: Count
    lookahead_frames: Count
    is_dummy: bool  # its passages end at their cap, and so reserve less of the KV pool
    prompts_whole_text: bool  # a text that is one string goes in the prompt
    lead_tokens: Count | None  # that a streamed text must be ahead by. None if it cannot stream


class ModelDescription(FileSection):
    """A language model has a `prompt`, and no `text`."""

    sample_rate: Annotated[int, Field(ge=1000, le=384_000)]
    frame_multiple: PositiveCount = 1
    first_frames: Count = 0
    text: TextRules | None = None
    chars_per_s: Annotated[float, Field(ge=0.1, le=1000)] = 15  # of its speech
    segment_s: Annotated[float, Field(ge=0, le=60)] = (
        0  # of audio, on top of a segment's characters
    )
    generated_share: Ratio = 1  # frames generated for each that is heard, if silence is trimmed
    voices_are_networks: bool = False  # so that two voices cannot share a batch
    prompt: PromptRules | None = None
    passages: PassageRules | None = None

    def with_real_weights(self) -> Self:
        """Dummy weights have a stand-in tokenizer, and never predict the end of a passage."""
        if not (self.prompt and self.passages and self.passages.is_dummy):
            return self
        prompt = self.prompt.model_copy(update={"chars_per_token": REAL_CHARS_PER_TOKEN})
        passages = self.passages.model_copy(update={"is_dummy": False})
        return self.model_copy(update={"prompt": prompt, "passages": passages})
