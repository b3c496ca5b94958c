"""The child process of `hub_download`. Its arguments are a repo, a revision, a limit and files.

It writes JSON lines: progress, and then a commit or an error. With a limit, it first writes how
many bytes are missing, and fetches nothing if they exceed it. It ends when its input closes,
however its parent ends.
"""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import psutil
from huggingface_hub import hf_hub_download
from huggingface_hub.utils.tqdm import tqdm

from workbench.models.loading.hub_errors import explain, is_missing_file

Report = Callable[[dict[str, Any]], object]


class _FailedError(Exception):
    """Its argument is the message for the parent."""


@contextmanager
def _passing_over_missing(repo: str, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub raises its HTTP client's errors as well as its own
        if not is_missing_file(error):
            problem = explain(error, repo, name)
            raise _FailedError({"error": type(problem).__name__, "message": str(problem)}) from None


def _missing_bytes(repo: str, revision: str, filenames: list[str]) -> int:
    total = 0
    for name in filenames:
        with _passing_over_missing(repo, name):
            found = hf_hub_download(repo, name, revision=revision, dry_run=True)
            total += (found.file_size or 0) if found.will_download else 0
    return total


def _download(repo: str, revision: str, filenames: list[str], report: Report) -> str | None:
    commit = None
    for name in filenames:
        with _passing_over_missing(repo, name):
            path = hf_hub_download(
                repo, name, revision=commit or revision, tqdm_class=_reporting_bar(name, report)
            )
            commit = Path(path).parents[len(PurePosixPath(name).parts) - 1].name
    return commit


def _reporting_bar(name: str, report: Report) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            report({"file": name, "bytes": self.n, "total": self.total})

    return Bar


def _exit_with_parent() -> None:
    os.read(0, 1)
    with suppress(OSError, psutil.Error):
        for file in psutil.Process().open_files():
            if file.path.endswith(".incomplete"):
                Path(file.path).unlink(missing_ok=True)
    os._exit(1)


def main() -> None:
    output = os.dup(1)
    os.dup2(2, 1)  # Xet may log to stdout

    def report(message: dict[str, Any]) -> None:
        with suppress(BrokenPipeError):
            os.write(output, json.dumps(message).encode() + b"\n")

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    repo, revision, most_bytes, *filenames = sys.argv[1:]
    try:
        if most_bytes:
            report({"missing_bytes": (missing := _missing_bytes(repo, revision, filenames))})
            if missing > float(most_bytes):
                return
        report({"commit": _download(repo, revision, filenames, report)})
    except _FailedError as failed:
        report(failed.args[0])


if __name__ == "__main__":
    main()
