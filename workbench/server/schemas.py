"""The bodies of the HTTP routes' requests and responses."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from workbench.audio.encoder import StreamFormat
from workbench.engine.aio import in_thread
from workbench.server.family_options import check_family_options, no_such_option
from workbench.server.service import Service

Name = Annotated[str, Field(min_length=1, max_length=1000)]
_Simulated = Annotated[
    str | None,
    Field(description="Only on a simulated device: its name, and `calibrated` or `estimated`."),
]


class SpeechFields(BaseModel):
    """The fields that the speech route and the Omni socket have in common.

    Any other field must be a family's option, which `speak_options` checks.
    """

    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False)

    model: Name | None = None
    voice: Name | None = None
    instructions: str = Field("", max_length=4096, description="How to speak, for some models.")
    speed: float = Field(1, ge=0.25, le=4)
    language: str = Field("", max_length=40, description="An ISO code. By default, the voice's.")
    seed: int | None = Field(None, description="In float32, the same seed gives the same audio.")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}

    @field_validator("voice", mode="before")
    @classmethod
    def _unwrap_id(cls, given: object) -> object:
        return given["id"] if isinstance(given, dict) and given.keys() == {"id"} else given

    def _options_by_field(self) -> dict[str, tuple[str, object]]:
        """The engine's name and value for each field. Clients send defaults, which mean None."""
        is_auto = self.language.lower() in ("", "auto")
        return {
            "instructions": ("instructions", self.instructions.strip() or None),
            "speed": ("speed", None if self.speed == 1 else self.speed),
            "language": ("language", None if is_auto else self.language),
            "seed": ("seed", self.seed),
        }

    async def speak_options(self, service: Service) -> dict[str, Any]:
        """The keyword arguments of `engine.speak`."""
        name, bank = service.resolve_model(self.model), service.engine.bank
        family_options = await check_family_options(service, name, self.model_extra or {})
        if name not in service.engine.entries:  # a model's first use imports its family
            await in_thread(partial(bank.baker, name))
        # The engine would refuse these too, but its error would not name the client's field.
        by_field = self._options_by_field()
        for field, (option, value) in by_field.items():
            if value is not None and option not in bank.baker(name).model.options:
                raise no_such_option(name, field)
        voice = service.voice_aliases.resolve(name, self.voice)
        return {"model": name, "voice": voice, **dict(by_field.values()), **family_options}


class SpeechRequest(SpeechFields):
    """OpenAI's speech request, with a few more fields. Some are only for one model family."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "tts-1", "voice": "alloy", "input": "Hello."}]}
    )

    model: Name = Field(description="A name from `/v1/models`. `tts-1` is the server's own model.")
    input: str = Field(pattern=r"\S", description="Up to 100,000 characters, or 2,000 in public.")
    voice: Name = Field(description="A name from `/v1/audio/voices`, a blend, or `seed:N`.")
    response_format: StreamFormat = Field("mp3", description="All are mono, at 24 kHz.")
    stream_format: Literal["audio", "sse"] = "audio"
    stream: bool = Field(True, description="Ignored: every response is streamed.")
    request_id: Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x1f]+$")] | None = Field(
        None, description="A name by which to abort the request."
    )


class AbortResponse(BaseModel):
    id: str
    aborted: Literal[True] = True


class ModelInfo(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "workbench"
    root: str = Field(description="The model that `id` stands for.")
    licence: str
    verified: str = Field(description="What the model has been tested on.")
    simulated: _Simulated = None


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[ModelInfo]
    models: list[ModelInfo] = Field(description="The same as `data`, for Open WebUI.")


class VoiceInfo(BaseModel):
    id: str
    name: str
    language: str
    description: str
    speakers: list[str]
    licence: str


class VoiceList(BaseModel):
    model: str
    voices: list[VoiceInfo]


class HealthResponse(BaseModel):
    """If the server has an API key, a client without it gets only `status`."""

    status: Literal["ok", "restarting", "stopped"]
    device: str | None = None
    dtype: str | None = None
    active: int | None = Field(default=None, description="Unfinished requests.")
    replicas: int | None = None
    replicas_up: int | None = None
    simulated: _Simulated = None
