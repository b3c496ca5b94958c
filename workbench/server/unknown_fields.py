"""Fields that a client sends for another server. They are ignored, unless that would mislead."""

import logging
import re
from collections.abc import Collection, Iterable
from urllib.parse import quote

from rapidfuzz.distance import OSA

from workbench.errors import WorkbenchError

IGNORED_HEADER = "X-Workbench-Ignored"
MAX_UNKNOWN_FIELDS = 32
_MAX_NAME_CHARS, _MAX_NAMES_LOGGED = 60, 200
_LONG_NAME_CHARS = 8  # from here on, two typos still make a near miss
_SYNONYMS = {
    "format": "response_format",
    "lang": "language",
    "modelid": "model",
    "modelname": "model",
    "samplingrate": "sample_rate",
    "voiceid": "voice",
    "voicename": "voice",
}
_CLONING = ("ref_audio", "references", "speaker_embedding")
_log = logging.getLogger(__name__)


def check_can_ignore(name: str, own_fields: Collection[str]) -> None:
    """Refuse a near miss of one of our fields, and a field that gives the voice as a clip."""
    if name in _CLONING:
        advice = "Bake the voice with `workbench voices bake`, and give its name as the voice"
    elif meant := _near_miss(name, own_fields):
        advice = f"The nearest is {meant}"
    else:
        return
    shown = name[:_MAX_NAME_CHARS]
    line = " ".join(f"Bad {shown}: this server has no such option. {advice}.".split())
    raise WorkbenchError(line).about(shown)


def _near_miss(name: str, own_fields: Collection[str]) -> str | None:
    given = _folded(name)
    typos = {field: OSA.distance(given, _folded(field)) for field in own_fields}
    near = [f for f in own_fields if typos[f] <= (2 if len(f) >= _LONG_NAME_CHARS else 1)]
    return min(near, key=typos.__getitem__, default=_SYNONYMS.get(given))


def _folded(name: str) -> str:
    """So that `sampleRate` and `sample-rate` match `sample_rate`."""
    return re.sub(r"[\s_-]", "", name[:_MAX_NAME_CHARS].lower())


def printable(name: str) -> str:
    """A field's name for a header or the log: percent-encoded, and short."""
    return quote(name[:_MAX_NAME_CHARS], safe="")[:_MAX_NAME_CHARS] or '""'


class IgnoredFieldLog:
    """Logs each name once. It stops at a limit, since clients choose the names."""

    def __init__(self) -> None:
        self._logged: set[str] = set()

    def add(self, names: Iterable[str]) -> None:
        room = _MAX_NAMES_LOGGED - len(self._logged)
        if new := [name for name in names if name not in self._logged][:room]:
            self._logged.update(new)
            _log.warning("A client sent fields that are ignored here: %s.", ", ".join(new))
