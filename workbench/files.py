"""Checks users' paths, and reads and writes files. A write is atomic. Errors are our own."""

import errno
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from workbench.errors import WorkbenchError, one_line

if sys.platform != "win32":
    import fcntl

_PARTIAL = ".workbench-part"
_GRACE_S = 60  # a partial file has no lock just after it is created, and before its rename


def as_path(given: object, what: str) -> Path:
    with suppress(UnicodeEncodeError):
        if isinstance(given, str | os.PathLike) and b"\0" not in os.fsencode(given):
            return Path(os.path.expanduser(os.fsdecode(given)))
    raise WorkbenchError(f"{what} is {repr(given)[:60]}. Give a file name, as a str or a Path.")


def as_name(given: object, what: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise WorkbenchError(f"{what} is {repr(given)[:60]}. Give a str.")
    return str(os.fspath(given))


def check_path(path: Path, kind: str, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise WorkbenchError(
            f"Cannot tell {kind} format from {str(path)!r}. "
            f"End the name with one of: {', '.join(suffixes)}."
        )
    if os.path.isdir(path):
        raise WorkbenchError(f"Cannot write {str(path)!r}: it is a folder. Give a file name.")
    if not os.path.isdir(path.parent):
        raise WorkbenchError(f"Cannot write {str(path)!r}: its folder does not exist. Create it.")


def check_writable(path: Path, kind: str, suffixes: Sequence[str], overwrite: bool) -> None:
    """Raise for a path that cannot be written, before minutes are spent on what goes there."""
    check_path(path, kind, suffixes)
    if not os.access(path.parent, os.W_OK):
        raise WorkbenchError(f"Cannot write {str(path)!r}: its folder is read-only.")
    if os.path.lexists(path) and not overwrite:
        raise already_exists(path)


def already_exists(path: Path) -> WorkbenchError:
    return WorkbenchError(
        f"{str(path)!r} exists. Choose another name, or give overwrite=True (--force)."
    )


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise WorkbenchError(f"Cannot read {str(path)!r}: {one_line(error)}.") from error


@contextmanager
def replacing(path: Path, *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """A temporary file that replaces `path` only if the block ends without an error."""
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
        raise already_exists(path) from None
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space" if is_full else "Choose another place"
        raise WorkbenchError(f"Cannot write {str(path)!r}: {one_line(error)}. {remedy}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


@lru_cache(maxsize=16)
def _sweep(folder: Path, _minute: float) -> None:
    """Remove killed writers' files. The cache limits this to once a minute, for large folders."""
    with suppress(OSError):
        for path in folder.glob(f".*{_PARTIAL}"):
            with suppress(OSError):
                if path.is_file() and time.time() - path.stat().st_mtime > _GRACE_S:
                    with path.open("r+b") as file:
                        _lock(file)
                    path.unlink()


def _lock(file: BinaryIO) -> None:
    """Mark a file as in use until its writer exits. Windows never removes an open file anyway."""
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _sync_folder(folder: Path) -> None:
    """Make the new name outlast a power cut. Windows and some mounts cannot do this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _link(source: Path, target: Path) -> bool:
    """Create `target` unless it exists, atomically. False if the file system has no links."""
    try:
        os.link(source, target)
    except OSError:
        if os.path.exists(target):
            raise FileExistsError from None
        return False
    return True
