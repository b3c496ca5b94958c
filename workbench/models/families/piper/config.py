"""The settings file beside a voice's weights, `NAME.onnx.json`."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from workbench.errors import WorkbenchError, one_line


class _FiniteSection(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Audio(_FiniteSection):
    sample_rate: Annotated[int, Field(ge=8000, le=96000)]


class _Espeak(_FiniteSection):
    voice: str = "en-us"


class _Language(_FiniteSection):
    code: str = ""


class _Inference(_FiniteSection):
    noise_scale: Annotated[float, Field(ge=0, le=10)] = 0.667
    length_scale: Annotated[float, Field(gt=0, le=10)] = 1.0
    noise_w: Annotated[float, Field(ge=0, le=10)] = 0.8


class VoiceConfig(_FiniteSection):
    audio: _Audio
    espeak: _Espeak = _Espeak()
    language: _Language = _Language()
    inference: _Inference = _Inference()
    phoneme_type: str = "espeak"
    phoneme_id_map: dict[str, list[Annotated[int, Field(ge=0)]]]
    vowel_clusters: list[list[str]] | None = None
    num_speakers: Annotated[int, Field(ge=0)] = 1
    speaker_id_map: dict[str, int] = {}
    default_speaker_id: int = 0
    raw: dict[str, Any] = {}

    @field_validator("phoneme_type")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        """Some voices were saved with the enum's name, as `PhonemeType.ESPEAK`."""
        return name.strip().lower().removeprefix("phonemetype.")

    @property
    def language_code(self) -> str:
        return self.language.code or self.espeak.voice


def read_config(path: Path) -> VoiceConfig:
    try:
        raw = json.loads(path.read_bytes())  # bytes, so that a BOM or UTF-16 is detected
        config = VoiceConfig.model_validate(raw)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc'])) or 'its content'}: {first['msg']}"
    except (OSError, ValueError, RecursionError) as error:
        problem = one_line(error)
    else:
        if all(symbol in config.phoneme_id_map for symbol in "^_$"):
            return config.model_copy(update={"raw": raw | {"phoneme_type": config.phoneme_type}})
        problem = "phoneme_id_map lacks one of ^ _ $"
    raise WorkbenchError(
        f"The voice settings in {str(path.resolve())!r} cannot be read ({problem}). "
        "Replace the file, or delete it if it was downloaded."
    )
