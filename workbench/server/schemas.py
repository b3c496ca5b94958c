"""The bodies of the HTTP routes' requests and responses."""

from functools import partial
from typing import Annotated, Any, Literal, Self

from fastapi.requests import HTTPConnection
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from workbench.audio.encoder import StreamFormat
from workbench.engine.aio import in_thread
from workbench.labels import MAX_PRIORITY, MAX_TAG_CHARS, MAX_TAGS, check_tags
from workbench.server.errors import HttpError
from workbench.server.family_options import check_family_options, no_such_option
from workbench.server.request_log import ServedRequest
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
    priority: int = Field(
        0,
        ge=-MAX_PRIORITY,
        le=MAX_PRIORITY,
        description="A higher one starts first, unlike in vLLM. At most 0 on a public server.",
    )
    tags: dict[str, str] = Field(
        {},
        max_length=MAX_TAGS,
        description="Labels for the log, the history and policies. Each name and value is a "
        f"line of at most {MAX_TAG_CHARS} characters.",
    )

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

    def labels(self, service: Service) -> dict[str, Any]:
        """Its priority and tags, if this server accepts them."""
        if self.priority > 0 and service.access.is_public:
            problem = "A visitor cannot raise a priority on a public server. Give 0 or less."
            raise HttpError(problem, 403, "priority_not_allowed").about("priority")
        return {"priority": self.priority, "tags": check_tags(self.tags)}

    def unchecked(self, connection: HTTPConnection, request_id: str, chars: int) -> ServedRequest:
        """For the log. It has no tags yet, since bad ones may be of any length."""
        asked = {"model": self.model or "", "priority": self.priority}
        return ServedRequest.of(connection, request_id, chars, asked)

    async def speak_options(self, service: Service) -> dict[str, Any]:
        """The keyword arguments of `engine.speak`."""
        labels = self.labels(service)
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
        return {"model": name, "voice": voice, **dict(by_field.values()), **family_options} | labels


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
        None, description="A name by which to abort the request, or have it explained."
    )


class AbortResponse(BaseModel):
    id: str
    aborted: Literal[True] = True


class CauseInfo(BaseModel):
    cause: str = Field(description="Such as `capacity`, `memory` or `late_text`.")
    label: str
    seconds: float
    detail: str


class WaitInfo(BaseModel):
    name: str = Field(description="`first audio` or `gap`.")
    start_s: float = Field(description="From the request's arrival.")
    seconds: float
    causes: dict[str, float]


class ExplanationResponse(BaseModel):
    id: str
    summary: str = Field(description="A sentence that names the main cause.")
    main_cause: str
    causes: list[CauseInfo] = Field(description="The largest first. They add up to all `waits`.")
    waits: list[WaitInfo]
    basis: str = Field(description="`measured`, or if simulated, `calibrated` or `estimated`.")

    @model_validator(mode="after")
    def _count_from_arrival(self) -> Self:
        arrival_s = self.waits[0].start_s
        for wait in self.waits:
            wait.start_s -= arrival_s
        return self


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
