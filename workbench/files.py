"""Writes a file whole or not at all."""

import errno
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from workbench.errors import WorkbenchError, one_line

if sys.platform != "win32":
    import fcntl

_PARTIAL = ".workbench-part"
_GRACE_S = 60  # a partial file has no lock for a moment at each end of its life


def as_path(given: object, what: str) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        raise WorkbenchError(f"{what} is {repr(given)[:60]}. Give a str or a Path.")
    return Path(os.path.expanduser(given))


def as_name(given: object, what: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise WorkbenchError(f"{what} is {repr(given)[:60]}. Give a str.")
    return str(os.fspath(given))


@contextmanager
def replacing(path: Path, *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends well."""
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise WorkbenchError(f"Cannot write {str(path)!r}: it is no plain file. Give a file name.")
    partial = target.parent / f".{target.name[:50]}.{secrets.token_hex(4)}{_PARTIAL}"
    _sweep(target.parent, time.time() // _GRACE_S)
    try:
        with partial.open("xb") as file:
            with suppress(OSError):
                _lock(file)
            with suppress(OSError):  # a private file stays private
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if overwrite or not _link(partial, target):
            partial.replace(target)
        _sync_folder(target.parent)
    except FileExistsError:
        raise WorkbenchError(
            f"{str(path)!r} exists. Choose another name, or give overwrite=True (--force)."
        ) from None
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space" if is_full else "Choose another place"
        raise WorkbenchError(f"Cannot write {str(path)!r}: {one_line(error)}. {remedy}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


@lru_cache(maxsize=16)
def _sweep(folder: Path, _minute: float) -> None:
    """Remove what killed writers left. It is done once a minute, since a folder may be large."""
    with suppress(OSError):
        for path in folder.glob(f".*{_PARTIAL}"):
            with suppress(OSError):
                if path.is_file() and time.time() - path.stat().st_mtime > _GRACE_S:
                    with path.open("r+b") as file:
                        _lock(file)
                    path.unlink()


def _lock(file: BinaryIO) -> None:
    """It lasts while its writer lives. Windows needs none, since it removes no open file."""
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _sync_folder(folder: Path) -> None:
    """So that the new name outlasts a power cut. Windows and some mounts cannot do this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _link(source: Path, target: Path) -> bool:
    """Of two writers, only one can make the link. False where the file system has no links."""
    try:
        os.link(source, target)
    except OSError:
        if os.path.exists(target):
            raise FileExistsError from None
        return False
    return True
