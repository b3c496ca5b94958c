"""The voices that visitors of a public server save. They go when the server stops."""

import hashlib
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.voicebank import store
from workbench.voicebank.folder import VoiceFolder

MAX_VOICES = 8
_LOCKERS_KEPT = 500


class Lockers:
    def __init__(self, lent: dict[str, Path]) -> None:
        self._root = tempfile.TemporaryDirectory(prefix="workbench-visitors-")
        self._filled: OrderedDict[Path, None] = OrderedDict()
        self._lent, self._lock = lent, threading.Lock()

    def open(self, token: str) -> None:
        """From now on, the calling task's saved voices are those of whoever has this token."""
        folder = Path(self._root.name, hashlib.sha256(token.encode()).hexdigest())
        store.visitor_folder.set(store.VisitorFolder(folder, self._lent))

    @contextmanager
    def saving(self, folder: VoiceFolder, name: str) -> Iterator[None]:
        """Around a save to the open locker. Only one that succeeds can push out the stalest."""
        root = store.root()
        held = {
            (path.relative_to(root).parts[0], each)
            for each, path in store.saved_files() + store.earlier_files()
        }
        if len(held - {(folder.name, name)}) >= MAX_VOICES:
            raise WorkbenchError(f"A visitor keeps {MAX_VOICES} voices. Save over one of yours.")
        yield
        with self._lock:
            self._filled.pop(root, None)
            self._filled[root] = None
            if len(self._filled) > _LOCKERS_KEPT:
                shutil.rmtree(self._filled.popitem(last=False)[0], ignore_errors=True)

    def close(self) -> None:
        self._root.cleanup()
