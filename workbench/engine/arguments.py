"""What a caller asks for, checked once at the edge."""

import math
import uuid
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from workbench.errors import WorkbenchError
from workbench.models.contract import Model
from workbench.models.options import SpeechOptions

_MAX_ID_CHARS, _MAX_REPLICAS = 256, 64
_MAX_STOPS, _MAX_STOP_CHARS = 16, 200
_Options = TypeVar("_Options", bound=BaseModel)


def check_options(kind: type[_Options], given: Mapping[str, object]) -> _Options:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else "options"
        raise WorkbenchError(
            f"Bad {name} {repr(first['input'])[:60]}: {first['msg'].lower()}."
        ) from None


def check_model_options(name: str, model: Model, given: Mapping[str, object]) -> SpeechOptions:
    """Refuse an option that the model does not honour, unless its value is None."""
    given = {key: value for key, value in given.items() if value is not None}
    fields = model.options_type.model_fields
    options = check_options(model.options_type, {k: v for k, v in given.items() if k in fields})
    honoured = {"speed", *model.options, *model.family_options()}  # any audio can be stretched
    if refused := sorted(given.keys() - honoured):
        raise WorkbenchError(f"The model {name} has no {' or '.join(refused)}. Leave it out.")
    return options


def check_played(played_s: object) -> float:
    if not (isinstance(played_s, Real) and 0 <= float(played_s) < math.inf):
        raise WorkbenchError(f"played_s is {repr(played_s)[:40]}. Give seconds, from 0.")
    return float(played_s)


def check_count(given: object, name: str) -> int:
    if not isinstance(given, int) or given < 1:
        raise WorkbenchError(f"{name} is {repr(given)[:40]}. Give a whole number from 1.")
    return given


def check_replicas(given: object) -> int:
    if (count := check_count(given, "replicas")) > _MAX_REPLICAS:
        raise WorkbenchError(f"replicas is {count}. Give at most {_MAX_REPLICAS}.")
    return count


def check_stops(stop: object) -> list[str]:
    stops: list[Any] = list(stop) if isinstance(stop, list | tuple) else [stop]
    if len(stops) > _MAX_STOPS or not all(
        isinstance(s, str) and 0 < len(s) <= _MAX_STOP_CHARS for s in stops
    ):
        raise WorkbenchError(
            f"Bad stop {repr(stop)[:60]}. "
            f"Give up to {_MAX_STOPS} strings of 1 to {_MAX_STOP_CHARS} characters."
        )
    return stops


def check_id(request_id: object) -> str:
    if request_id is None:
        return uuid.uuid4().hex
    if not isinstance(request_id, str) or not 0 < len(request_id) <= _MAX_ID_CHARS:
        raise WorkbenchError(f"A request id must be a str of 1 to {_MAX_ID_CHARS} characters.")
    return request_id
