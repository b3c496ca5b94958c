"""Options that one family declares for itself, as the command line and the page need them."""

from dataclasses import dataclass

from pydantic.fields import FieldInfo

from workbench.errors import WorkbenchError

_TYPES = (bool, int, float, str)
# `Engine.speak`, the HTTP route, the speech socket or `workbench say` has these names already.
_RESERVED = frozenset(
    """text model voice realtime request_id normalize pronunciations input response_format stream
    stream_format type speaker stream_audio word_timestamps split_granularity max_new_tokens
    task_type initial_codec_chunk_frames file output subtitles dry_run dictionary json help profile
    memory voices_dir device dtype load_format backend priority tags""".split()
)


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
