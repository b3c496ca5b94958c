"""What a client of `/v1/audio/speech/stream` may send. The names are vLLM-Omni's."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, model_validator

from workbench.audio.encoder import StreamFormat
from workbench.errors import WorkbenchError
from workbench.server.parsing import MAX_BODY_BYTES, parse_json
from workbench.server.schemas import Name, SpeechFields


class SessionConfig(SpeechFields):
    type: Literal["session.config"]
    speaker: Name | None = None
    response_format: StreamFormat = "wav"
    stream_audio: bool = False
    word_timestamps: bool = False
    split_granularity: Literal["none", "sentence", "clause"] | None = None
    max_new_tokens: Annotated[int, Field(ge=1)] | None = None
    # These two are ignored: the model decides the task, and the scheduler the chunk size.
    task_type: Literal["CustomVoice", "VoiceDesign", "Base"] | None = None
    initial_codec_chunk_frames: int | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.word_timestamps and self.response_format != "pcm":
            raise ValueError("word_timestamps needs the response_format pcm")
        self.voice = self.voice or self.speaker
        return self

    @property
    def is_streamed(self) -> bool:
        """`pcm` always streams, since it has no header to wait for."""
        is_split = self.split_granularity in ("sentence", "clause")
        return self.stream_audio or is_split or self.response_format == "pcm"

    def _options_by_field(self) -> dict[str, tuple[str, object]]:
        return super()._options_by_field() | {"max_new_tokens": ("max_frames", self.max_new_tokens)}


class InputText(BaseModel):
    type: Literal["input.text"]
    text: str = ""


class SessionCommand(BaseModel):
    type: Literal["input.done", "input.cancel", "session.close"]


Message = SessionConfig | InputText | SessionCommand
_adapter: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


def parse(raw: str | bytes) -> Message:
    if len(raw.encode() if isinstance(raw, str) else raw) > MAX_BODY_BYTES:
        raise WorkbenchError(f"A message has at most {MAX_BODY_BYTES:,} bytes. Send less.")
    return parse_json(_adapter, raw, "message", skip=1)
