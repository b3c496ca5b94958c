"""Reads the YAML files that describe a simulated device."""

import reprlib
from pathlib import Path

from pydantic import ValidationError

from workbench.errors import WorkbenchError, unknown_name
from workbench.planning.yaml_files import parse_yaml
from workbench.simulation.calibration import Calibration
from workbench.simulation.cards import Card
from workbench.text.files import read_text

FORMAT = 1
_CALIBRATION_KEYS = {"machine", "is_gpu", "memory_bytes"}
_CARD_KEYS = {"bandwidth_gb_s", "float32_tflops", "bfloat16_tflops"}
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument", "invalid_key")


def read_device(path: Path) -> Card | Calibration:
    """A card that has no name takes its file's."""
    written = parse_yaml(read_text(path), label := f"The file {str(path)!r}")
    if not (isinstance(written, dict) and written.keys() & (_CALIBRATION_KEYS | _CARD_KEYS)):
        raise WorkbenchError(
            f"{label} is neither a calibration nor a card. Give a file from "
            "`workbench calibrate`, or one with memory, bandwidth_gb_s and float32_tflops."
        )
    if isinstance(version := written.get("format"), int) and version > FORMAT:
        raise WorkbenchError(f"{label} has a later format than {FORMAT}. Upgrade TTS Workbench.")
    kind: type[Card | Calibration] = Card if written.keys() & _CARD_KEYS else Calibration
    try:
        return kind.model_validate({"name": path.stem[:60]} | written if kind is Card else written)
    except ValidationError as error:
        remedy = "" if kind is Card else " Mend it, or run `workbench calibrate` again."
        raise WorkbenchError(f"{label} is wrong. {_describe(error, kind)}{remedy}") from None


def _describe(error: ValidationError, kind: type[Card | Calibration]) -> str:
    """An unknown key comes first, since a misspelt key is also a missing one."""
    first = min(error.errors(), key=lambda each: each["type"] not in _UNKNOWN_KEY)
    key = ".".join(map(str, first["loc"]))[:200]
    if first["type"] in _UNKNOWN_KEY:
        return str(unknown_name("key", key, kind.model_fields if len(first["loc"]) == 1 else ()))
    if first["type"] == "missing":
        return f"It lacks {key!r}."
    if first["input"] is None:
        return f"{key!r} has no value."
    value = "" if isinstance(first["input"], dict) else f" is {reprlib.repr(first['input'])}"
    problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if first["type"] == "string_pattern_mismatch":
        problem = "give one line of plain text"
    return f"{key!r}{value}: {problem[0].lower()}{problem[1:]}."
