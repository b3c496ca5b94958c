"""The voices that visitors of a public server save. They are deleted when the server stops."""

import hashlib
import shutil
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.voicebank import store
from workbench.voicebank.folder import VoiceFolder

MAX_VOICES = 8
_FOLDERS_KEPT = 500


class VisitorVoices:
    """Each browser gets a folder beside `empty`, which is the folder of API clients."""

    def __init__(self, empty: store.VisitorFolder) -> None:
        self._empty, self._lock = empty, threading.Lock()
        self._in_use: OrderedDict[Path, None] = OrderedDict()  # the oldest save first

    def open(self, token: str) -> None:
        """From now on, the calling task sees the saved voices of the browser with this token."""
        folder = self._empty.folder.with_name(hashlib.sha256(token.encode()).hexdigest())
        store.visitor_folder.set(replace(self._empty, folder=folder))

    @contextmanager
    def saving(self, folder: VoiceFolder, name: str) -> Iterator[None]:
        """Check the visitor's limit before a save. After it, delete the oldest excess folder."""
        root = store.root()
        held = {
            (path.relative_to(root).parts[0], each)
            for each, path in store.saved_files() + store.earlier_files()
        }
        if len(held - {(folder.name, name)}) >= MAX_VOICES:
            raise WorkbenchError(
                f"A visitor keeps {MAX_VOICES} voices, removed ones included. "
                "Save over one of yours, or remove one and delete it."
            )
        yield
        with self._lock:
            self._in_use.pop(root, None)
            self._in_use[root] = None
            if len(self._in_use) > _FOLDERS_KEPT:
                shutil.rmtree(self._in_use.popitem(last=False)[0], ignore_errors=True)
