"""What the OpenAI route and the Omni socket both let a caller choose."""

from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from workbench.engine.aio import in_thread
from workbench.errors import WorkbenchError
from workbench.models.catalog import canonical_name
from workbench.server.aliases import is_model_alias
from workbench.server.service import Service
from workbench.server.wire import RefusalError

Name = Annotated[str, Field(min_length=1, max_length=1000)]


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    model: Name | None = None
    voice: Name | None = None
    instructions: Annotated[str, Field(max_length=4096)] = ""
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    language: Annotated[str, Field(max_length=40)] = ""
    seed: int | None = None
    refine: bool = False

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

    def _asked(self) -> dict[str, tuple[str, object]]:
        """By field, the engine's option. Clients send the defaults too, which ask for nothing."""
        is_auto = self.language.lower() in ("", "auto")
        return {
            "instructions": ("instructions", self.instructions.strip() or None),
            "speed": ("speed", None if self.speed == 1 else self.speed),
            "language": ("language", None if is_auto else self.language),
            "seed": ("seed", self.seed),
            "refine": ("refine", self.refine or None),
        }

    async def options(self, service: Service) -> dict[str, Any]:
        """For `Service.speaking`."""
        name, bank = choose_model(service, self.model), service.engine.bank
        if name not in service.engine.entries:  # its first use imports its family
            await in_thread(partial(bank.baker, name))
        # The engine would refuse these too, but not by the name of the caller's field.
        for field, (option, value) in self._asked().items():
            if value is not None and option not in bank.baker(name).model.options:
                raise WorkbenchError(f"The model {name} has no {field}. Leave it out.").about(field)
        voice = service.aliases.voice_for(name, self.voice)
        return {"model": name, "voice": voice, **dict(self._asked().values())}


def choose_model(service: Service, name: str | None) -> str:
    if name is None or is_model_alias(name):
        return service.engine.model
    try:
        service.check_model(name := canonical_name(name))
    except WorkbenchError as unknown:
        raise RefusalError(str(unknown), 404, "model_not_found").about("model") from None
    return name
