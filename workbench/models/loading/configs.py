"""A model's settings, checked before any weight is read."""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, Field, ValidationError

from workbench.errors import FaultError, WorkbenchError, one_line
from workbench.models.loading import hub
from workbench.models.loading.hub_errors import HubAccessError

T = TypeVar("T", bound=BaseModel)
Size = Annotated[int, Field(gt=0, le=10**6)]
Id = Annotated[int, Field(ge=0)]  # of a token or a code
_MAX_JSON_BYTES, _MAX_YAML_BYTES = 50_000_000, 100_000


def read_json(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise ValueError("it is too large")
        if not isinstance(data := json.loads(path.read_bytes()), dict):
            raise ValueError("it holds no object")
    except (OSError, ValueError, RecursionError) as error:
        raise WorkbenchError(
            f"Cannot read {str(path)!r}: {one_line(error)}. Fetch the file again."
        ) from error
    return data


def peek(source: str, filename: str) -> dict[str, Any]:
    """Read a JSON file to identify a source's family. Give {} if it is missing or corrupt."""
    is_another_familys = hub.snapshots(source) and not hub.cached(source, filename)
    if is_another_familys and not hub.is_reachable(source):
        return {}
    try:
        return read_json(hub.locator(source)(filename))
    except (FaultError, HubAccessError):
        raise
    except WorkbenchError:
        return {}


def _read_yaml(path: Path) -> object:
    try:
        with path.open("rb") as file:
            return yaml.safe_load(file.read(_MAX_YAML_BYTES))
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        problem = " ".join(str(error).split())[:400]  # its later lines say where
        raise WorkbenchError(f"Cannot read {str(path)!r}: {problem}.") from error


def parse_config(kind: type[T], path: Path) -> T:
    """Read a JSON or YAML file as a pydantic model. A `WorkbenchError` names what is wrong."""
    try:
        return kind.model_validate(_read_yaml(path) if path.suffix == ".yaml" else read_json(path))
    except ValidationError as error:
        errors = error.errors()
        first = next((e for e in errors if e["loc"] == ("model_type",)), errors[0])
        found = (
            "missing"
            if first["type"] == "missing"
            else f"{repr(first['input'])[:60]} ({first['msg']})"
        )
        raise WorkbenchError(
            f"{str(path)!r} is not of a model that runs here: "
            f"{'.'.join(map(str, first['loc'])) or 'its content'} is {found}."
        ) from None
