"""What a client of `/v1/audio/speech/stream` may send. Most names are vLLM-Omni's."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, TypeAdapter, model_validator

from workbench.audio.encoder import StreamFormat, check_rate
from workbench.errors import WorkbenchError
from workbench.models.catalog import canonical_name
from workbench.server.parsing import MAX_BODY_BYTES, parse_json
from workbench.server.schemas import Name, SpeechFields
from workbench.server.service import Service

SAMPLE_BYTES = {"pcm": 2, "ulaw": 1, "alaw": 1}  # of the formats that have no header
_Milliseconds = Annotated[float, Field(ge=0)]


class SessionConfig(SpeechFields):
    """vLLM-Omni's clients give the fields beside `type`, and SGLang-Omni's under `session`."""

    type: Literal["session.config"]
    response_format: StreamFormat = "wav"
    stream_audio: bool = False
    word_timestamps: bool = False
    split_granularity: Literal["none", "sentence", "clause"] | None = None

    _is_sglang: bool = PrivateAttr(False)

    @model_validator(mode="wrap")
    @classmethod
    def _unwrap_session(cls, given: Any, validate: Callable[[object], Self]) -> Self:
        if (nested := given.get("session")) is None:
            return validate(given)
        if not isinstance(nested, dict):
            raise ValueError("session must be an object with the config's fields")
        fields = {key: value for key, value in (given | nested).items() if value is not None}
        fields.pop("session", None)
        config = validate({"response_format": "pcm"} | fields)
        config._is_sglang = True
        return config

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.word_timestamps and self.response_format not in SAMPLE_BYTES:
            raise ValueError("word_timestamps needs the response_format pcm, ulaw or alaw")
        return self

    @property
    def is_sglang(self) -> bool:
        return self._is_sglang

    @property
    def is_streamed(self) -> bool:
        """A format with no header always streams. SGLang-Omni's clients expect others whole."""
        is_split = self.split_granularity in ("sentence", "clause") and not self.is_sglang
        return self.stream_audio or is_split or self.response_format in SAMPLE_BYTES

    async def check(self, service: Service) -> None:
        """Refuse what can be known to be wrong before there is any text."""
        name = canonical_name(self.model or "")
        if self.is_sglang and "/" in name and name not in service.models:
            self.model = None  # SGLang-Omni serves one model, and takes any hub id to mean it
        self.labels(service)
        check_rate(self.response_format, self.output_rate)
        await self.check_names(service)


class _Command(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class InputText(_Command):
    type: Literal["input.text"]
    text: str = ""


class InputPlayed(_Command):
    type: Literal["input.played"]
    played_ms: _Milliseconds
    request_id: Name | None = None  # by default, that of the latest `audio.start`


class InputCancel(_Command):
    type: Literal["input.cancel"]
    played_ms: _Milliseconds | None = None
    request_id: Name | None = None


class SessionCommand(_Command):
    type: Literal["input.flush", "input.commit", "input.done", "session.close"]


Message = SessionConfig | InputText | InputPlayed | InputCancel | SessionCommand
_adapter: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


def parse(raw: str | bytes) -> Message:
    if len(raw.encode() if isinstance(raw, str) else raw) > MAX_BODY_BYTES:
        raise WorkbenchError(f"A message has at most {MAX_BODY_BYTES:,} bytes. Send less.")
    return parse_json(_adapter, raw, "message", skip=1)
