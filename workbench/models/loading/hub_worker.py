"""The child process of `hub_download`. Its arguments are a repo, a revision and file names.

It writes JSON lines: progress, and then a commit or an error. It ends when its input closes,
however its parent ends.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import psutil
from huggingface_hub import hf_hub_download
from huggingface_hub.utils.tqdm import tqdm

from workbench.models.loading.hub_errors import explain, is_missing_file

Report = Callable[[dict[str, Any]], object]


def _download(repo: str, revision: str, filenames: list[str], report: Report) -> dict[str, Any]:
    commit = None
    for name in filenames:
        try:
            path = hf_hub_download(
                repo, name, revision=commit or revision, tqdm_class=_reporting_bar(name, report)
            )
        except Exception as error:  # the hub raises its HTTP client's errors as well as its own
            if not is_missing_file(error):
                problem = explain(error, repo, name)
                return {"error": type(problem).__name__, "message": str(problem)}
        else:
            commit = Path(path).parents[len(PurePosixPath(name).parts) - 1].name
    return {"commit": commit}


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
    repo, revision, *filenames = sys.argv[1:]
    report(_download(repo, revision, filenames, report))


if __name__ == "__main__":
    main()
