"""The bodies of the HTTP routes' requests and responses."""

from functools import partial
from typing import Annotated, Any, Literal, Self

from fastapi.requests import HTTPConnection
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from workbench.audio.encoder import StreamFormat, check_rate, client_rate
from workbench.engine.aio import in_thread
from workbench.engine.output import SampleRate, Volume
from workbench.errors import WorkbenchError
from workbench.labels import MAX_PRIORITY, MAX_TAG_CHARS, MAX_TAGS, check_tags
from workbench.models.families.kokoro.voices import LANGUAGES as KOKORO_LANGUAGES
from workbench.models.options import FASTEST, SLOWEST
from workbench.server.aliases import is_model_alias
from workbench.server.errors import HttpError
from workbench.server.family_options import check_family_options, no_such_option, unknown_names
from workbench.server.request_log import ServedRequest
from workbench.server.service import Service
from workbench.server.unknown_fields import MAX_UNKNOWN_FIELDS, printable

MAX_PRONUNCIATIONS = 1000
Name = Annotated[str, Field(min_length=1, max_length=1000)]
_FOR_EVERY_MODEL = set(
    "speed volume level sample_rate normalize skip_code pronunciations realtime".split()
)
_SAMPLING = "For an autoregressive model."
_Simulated = Annotated[
    str | None,
    Field(description="Only on a simulated device: its name, and `calibrated` or `estimated`."),
]


class NormalizationOptions(BaseModel):
    """Kokoro-FastAPI's. Its switches for single kinds of text are ignored."""

    model_config = ConfigDict(extra="allow", strict=True)

    normalize: bool | None = None


class SpeechFields(BaseModel):
    """The fields that the speech route and the Omni socket have in common.

    Any other field is a family's option, or is ignored. `speak_options` checks which.
    """

    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False)

    model: Name | None = Field(
        None, description="A name from `/v1/models`. By default, or as `tts-1`, the server's own."
    )
    voice: Name | None = Field(
        None, description="A name from `/v1/audio/voices`, a blend, `seed:N` or `default`."
    )
    response_format: StreamFormat = Field("mp3", description="All are mono.")
    sample_rate: SampleRate | None = Field(
        None, description="By default 24,000, or 8,000 for `ulaw` and `alaw`."
    )
    instructions: str = Field("", max_length=4096, description="How to speak, for some models.")
    speed: float = Field(1, ge=SLOWEST, le=FASTEST)
    language: str = Field(
        "", max_length=40, description="An ISO code or an English name. By default, the voice's."
    )
    volume: Volume = Field(1, description="Multiplies the loudness.")
    level: bool = Field(True, description="False gives the model's own loudness.")
    skip_code: bool = Field(False, description="Leave code blocks out.")
    normalize: bool = Field(True, description="Spell out numbers, and take markup out.")
    pronunciations: dict[str, str] = Field(
        {}, max_length=MAX_PRONUNCIATIONS, description="Words or phrases, with their respellings."
    )
    realtime: bool = Field(True, description="False for work that yields to listeners.")
    temperature: float | None = Field(None, ge=0, description=_SAMPLING)
    top_k: int | None = Field(None, ge=0, description=_SAMPLING)
    top_p: float | None = Field(None, gt=0, le=1, description=_SAMPLING)
    repetition_penalty: float | None = Field(None, gt=0, description=_SAMPLING)
    max_frames: int | None = Field(None, ge=1, description=_SAMPLING)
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
    # Other servers' names. Ours goes first if a request has both.
    speaker: Name | None = Field(None, description="vLLM-Omni's name for `voice`.")
    max_new_tokens: int | None = Field(None, ge=1, description="vLLM-Omni's for `max_frames`.")
    lang_code: str = Field("", max_length=40, description="Kokoro-FastAPI's, such as `a` or `b`.")
    volume_multiplier: Volume = Field(1, description="Kokoro-FastAPI's for `volume`.")
    normalization_options: NormalizationOptions = NormalizationOptions()

    _ignored: list[str] = PrivateAttr([])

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

    @model_validator(mode="after")
    def _take_other_names(self) -> Self:
        self.voice = self.voice or self.speaker
        if "volume" not in self.model_fields_set:
            self.volume = self.volume_multiplier
        if "normalize" not in self.model_fields_set:
            self.normalize = self.normalization_options.normalize is not False
        return self

    @property
    def output_rate(self) -> int:
        """The sample rate of the audio that the client gets."""
        return client_rate(self.response_format, self.sample_rate)

    @property
    def ignored(self) -> list[str]:
        """The fields that `check_names` or `speak_options` left out, safe for a header."""
        return self._ignored

    def _options_by_field(self) -> dict[str, tuple[str, object]]:
        """The model's option and its value for each field. Clients send defaults, which mean None.

        Of two fields for one option, the later goes first.
        """
        instructions, letter = self.instructions.strip(), self.lang_code.lower()
        sampling = ("temperature", "top_k", "top_p", "repetition_penalty", "max_frames")
        return {
            # Home Assistant sends the word None when it has no instructions.
            "instructions": (
                "instructions",
                None if instructions in ("", "None") else instructions,
            ),
            "lang_code": ("language", _unless_auto(KOKORO_LANGUAGES.get(letter, self.lang_code))),
            "language": ("language", _unless_auto(self.language)),
            "seed": ("seed", self.seed),
            "max_new_tokens": ("max_frames", self.max_new_tokens),
            **{name: (name, getattr(self, name)) for name in sampling},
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

    async def check_names(self, service: Service) -> dict[str, object]:
        """Refuse a near miss of a field, and set `ignored`. Return the families' options."""
        given, nested = self.model_extra or {}, self.normalization_options.model_extra or {}
        if len(given) + len(nested) > MAX_UNKNOWN_FIELDS:
            raise WorkbenchError(
                f"Over {MAX_UNKNOWN_FIELDS} fields are not this server's. Leave them out."
            )
        if "backend" in given and not self.voice and not service.has_model(self.model):
            self.model, self.voice = None, self.model  # as LibreChat's `localai` provider sends it
        model = service.resolve_model(self.model)
        unknown = await unknown_names(service, model, given, type(self).model_fields)
        self._ignored = []
        self._ignore(service, [*unknown, *(f"normalization_options.{name}" for name in nested)])
        return {name: value for name, value in given.items() if name not in unknown}

    async def speak_options(self, service: Service) -> dict[str, Any]:
        """The keyword arguments of `engine.speak`."""
        labels, bank = self.labels(service), service.engine.bank
        if self.sample_rate:
            check_rate(self.response_format, self.sample_rate)
        declared, name = await self.check_names(service), service.resolve_model(self.model)
        name = await service.voice_lookup.find_model(name, self.voice, service.models)
        options = await check_family_options(service, name, declared)
        if name not in service.engine.entries:  # a model's first use imports its family
            await in_thread(partial(bank.baker, name))
        for field, (option, value) in self._options_by_field().items():
            if value is None:
                continue
            if option in bank.baker(name).model.options:
                options[option] = value
            elif field == "instructions" and is_model_alias(self.model or ""):
                self._ignore(service, [field])  # some of OpenAI's clients always send them
            else:  # the engine would refuse it too, but its error would not name the client's field
                raise no_such_option(name, field)
        options |= self.model_dump(include=_FOR_EVERY_MODEL)
        voice = service.voice_aliases.resolve(name, self.voice)
        return {"model": name, "voice": voice, **options, **labels}

    def _ignore(self, service: Service, names: list[str]) -> None:
        self._ignored += map(printable, names)
        service.ignored_fields.add(self._ignored)


def _unless_auto(language: str) -> str | None:
    return None if language.strip().lower() in ("", "auto") else language


class SpeechRequest(SpeechFields):
    """OpenAI's speech request, with a few more fields. Some are only for one model family."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "tts-1", "voice": "alloy", "input": "Hello."}]}
    )

    input: str = Field(pattern=r"\S", description="Up to 100,000 characters, or 2,000 in public.")
    stream_format: Literal["audio", "sse"] = "audio"
    stream: bool = Field(True, description="False waits for a whole file, whose header is true.")
    word_timestamps: bool = Field(False, description="With `sse`, deltas also have `words`.")
    request_id: Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x1f]+$")] | None = Field(
        None, description="A name by which to abort the request, or have it explained."
    )

    @field_validator("word_timestamps")
    @classmethod
    def _check_has_events(cls, wanted: bool, info: ValidationInfo) -> bool:
        if wanted and info.data.get("stream_format") != "sse":
            raise ValueError("it needs the stream_format sse")
        return wanted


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
