"""What the OpenAI route and the Omni socket both let a caller choose, and OpenAI's names."""

import asyncio
import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from workbench.errors import WorkbenchError
from workbench.models.catalog import canonical_name
from workbench.server.service import Service
from workbench.server.wire import RefusalError
from workbench.text.segments import primary_language

MODEL_ALIASES = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts")
VOICE_ALIASES = "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse".split()
_DATE = re.compile(r"-(\d{4}-\d\d-\d\d|\d{4})$")
_Name = Annotated[str, Field(min_length=1, max_length=1000)]


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    model: _Name | None = None
    voice: _Name | None = None
    instructions: Annotated[str, Field(max_length=4096)] = ""
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    language: Annotated[str, Field(max_length=40)] = ""
    seed: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}

    @field_validator("voice", mode="before")
    @classmethod
    def _take_id(cls, given: object) -> object:
        return given["id"] if isinstance(given, dict) and given.keys() == {"id"} else given

    async def options(self, service: Service) -> dict[str, Any]:
        """For `Service.speaking`. Clients send the defaults too, which ask nothing of a model."""
        model = choose_model(service, self.model)
        asked = {
            "instructions": self.instructions.strip() or None,
            "speed": None if self.speed == 1 else self.speed,
            "language": None if self.language.lower() in ("", "auto") else self.language,
            "seed": self.seed,
        }
        voice = self.voice
        if voice in VOICE_ALIASES:
            voice = await asyncio.to_thread(_voice_for, service, model, voice)
        return {"model": model, "voice": voice, **asked}


def choose_model(service: Service, name: str | None) -> str:
    if name is None or _DATE.sub("", name) in MODEL_ALIASES:
        return service.engine.model
    try:
        service.check_model(name := canonical_name(name))
    except WorkbenchError as unknown:
        error = RefusalError(str(unknown), 404, "model_not_found")
        error.subject = "model"
        raise error from None
    return name


def _voice_for(service: Service, model: str, alias: str) -> str | None:
    """A voice of that very name; else Kokoro's `af_alloy` and the like; else the default."""
    engine = service.engine
    languages = {
        v.name: primary_language(v.language) for v in engine.voices(model) if not v.problem
    }
    if alias in languages:
        return alias
    if engine.settings.voice and model == engine.model:
        return None
    wanted = languages.get(engine.bank.baker(model).model.default_voice)
    return next((n for n in languages if n.endswith(f"_{alias}") and languages[n] == wanted), None)
