"""A request's options: those of all models, and those that one family declares for itself."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from workbench.errors import WorkbenchError

SLOWEST, FASTEST = 0.25, 4.0
_TYPES = (bool, int, float, str)
# `Engine.speak`, the HTTP route, the speech socket or `workbench say` has these names already.
_RESERVED = frozenset(
    """text model voice realtime request_id normalize pronunciations input response_format stream
    stream_format type speaker stream_audio word_timestamps split_granularity max_new_tokens
    task_type initial_codec_chunk_frames file output subtitles dry_run dictionary json help profile
    memory voices_dir device dtype load_format backend priority tags sample_rate lang_code
    normalization_options volume_multiplier volume level skip_code listen whisper_model""".split()
)


class SpeechOptions(BaseModel):
    """What one request asks of a model. `None` leaves the choice to the model.

    A family adds options of its own in a subclass, which it names as `Model.options_type`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    language: str | None = None
    speed: Annotated[float, Field(ge=SLOWEST, le=FASTEST)] | None = None
    seed: int | None = None
    instructions: str | None = None
    temperature: Annotated[float, Field(ge=0)] | None = None
    top_k: Annotated[int, Field(ge=0)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    repetition_penalty: Annotated[float, Field(gt=0)] | None = None
    max_frames: Annotated[int, Field(ge=1)] | None = None


@dataclass(frozen=True, slots=True)
class FamilyOption:
    type: type  # bool, int, float or str
    label: str
    description: str


def describe(name: str, field: FieldInfo) -> FamilyOption:
    """It raises `WorkbenchError` if a form or a command line could not give that field."""
    kind = next((kind for kind in _TYPES if field.annotation in (kind, kind | None)), None)
    if name in _RESERVED:
        raise WorkbenchError(f"A family's option cannot be called {name!r}. Rename it.")
    if kind is None or field.is_required():
        raise WorkbenchError(
            f"The option {name!r} must be a bool, int, float or str with a default."
        )
    label = field.title or name.replace("_", " ").capitalize()
    return FamilyOption(kind, label, field.description or label)
