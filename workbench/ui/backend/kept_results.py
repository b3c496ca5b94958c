"""The Lab tab's latest results, on disk, so that a page can have its own back after a reload."""

import logging
import secrets
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.lab.results import Result
from workbench.voicebank.store import home

_log = logging.getLogger(__name__)
MAX_RESULTS = 50
MAX_BYTES = 1 << 30
MAX_AGE_S = 7 * 86_400


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="workbench-lab-")


class KeptResults:
    """A result's key is a secret that only its page is told. Both methods block.

    Results hold their prompts. Temporary ones are deleted when the process ends.
    """

    def __init__(self, is_temporary: bool) -> None:
        self._is_temporary = is_temporary

    @property
    def _folder(self) -> Path:
        return Path(_temporary_folder().name) if self._is_temporary else home() / "lab"

    def keep(self, result: Result) -> str | None:
        """Return its key, or None if it could not be written."""
        key = secrets.token_hex(16)
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            [path] = result.save(self._folder / f"{key}.wbrun")
        except (OSError, WorkbenchError) as error:
            _log.warning("A result of the lab will not outlast its page: %s", error)
            return None
        with suppress(FileNotFoundError):  # another page is doing the same
            self._delete_oldest(path)
        return key

    def read(self, key: str) -> Result:
        try:
            return Result.open(self._folder / f"{key}.wbrun")
        except WorkbenchError:
            raise WorkbenchError("The server no longer has that result. Run it again.") from None

    def _delete_oldest(self, newest: Path) -> None:
        files = {path: path.stat() for path in self._folder.glob(f"{'[0-9a-f]' * 32}.wbrun")}
        total = 0
        for count, path in enumerate(sorted(files, key=lambda p: -files[p].st_mtime_ns), start=1):
            total += files[path].st_size
            is_old = time.time() - files[path].st_mtime > MAX_AGE_S
            if path != newest and (count > MAX_RESULTS or total > MAX_BYTES or is_old):
                path.unlink()
