"""Remembers the loudness of voices that do not carry it, so that each is measured only once."""

import hashlib
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter

from workbench.audio.loudness import Lufs
from workbench.cancellation import acquired
from workbench.errors import WorkbenchError
from workbench.files import replacing
from workbench.models.own_thread import in_own_thread
from workbench.version import VERSION

MAX_ENTRIES = 2048  # the latest that were measured
_ENTRIES = TypeAdapter(dict[str, Lufs])
_measuring = threading.Lock()  # one at a time, since listeners need the cores


def cached_lufs(identity: object, measure: Callable[[], float]) -> float:
    """The `repr` of `identity` must change with all that the voice's sound depends on."""
    key = hashlib.sha256(repr((identity, VERSION)).encode()).hexdigest()[:24]
    if (lufs := _read().get(key)) is not None:
        return lufs
    with acquired(_measuring):
        lufs = in_own_thread(measure)
        latest = [*_read().items(), (key, lufs)][-MAX_ENTRIES:]
        with suppress(OSError, WorkbenchError):  # a cache that cannot be written only costs time
            _path().parent.mkdir(parents=True, exist_ok=True)
            with replacing(_path()) as file:
                file.write(json.dumps(dict(latest)).encode())
    return lufs


def _path() -> Path:
    return platformdirs.user_cache_path("tts-workbench") / "loudness.json"


def _read() -> dict[str, float]:
    try:
        return _ENTRIES.validate_json(_path().read_bytes())
    except (OSError, ValueError):
        return {}
