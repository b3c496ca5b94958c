"""The voices that visitors of a public server save. They go when the server stops."""

import hashlib
import shutil
import tempfile
from collections import OrderedDict
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.voicebank import store

MAX_VOICES = 8
_LOCKERS_KEPT = 500


class Lockers:
    def __init__(self, lent: dict[str, Path]) -> None:
        self._root = tempfile.TemporaryDirectory(prefix="workbench-visitors-")
        self._filled: OrderedDict[Path, None] = OrderedDict()
        self._lent = lent

    def open(self, token: str) -> None:
        """From now on, the calling task's saved voices are those of whoever has this token."""
        folder = Path(self._root.name, hashlib.sha256(token.encode()).hexdigest())
        store.locker.set(store.Locker(folder, self._lent))

    def make_room(self, name: str) -> None:
        """For one more voice in the open locker. The stalest locker may have to go."""
        own = store.locker.get()
        assert own is not None
        if len((store.saved().keys() - self._lent.keys()) - {name.strip()}) >= MAX_VOICES:
            raise WorkbenchError(f"A visitor keeps {MAX_VOICES} voices. Save over one of yours.")
        self._filled.pop(own.folder, None)
        self._filled[own.folder] = None
        if len(self._filled) > _LOCKERS_KEPT:
            shutil.rmtree(self._filled.popitem(last=False)[0], ignore_errors=True)

    def close(self) -> None:
        self._root.cleanup()
