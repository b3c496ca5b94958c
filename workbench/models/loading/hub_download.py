"""Runs huggingface_hub's downloads in a child process, `hub_worker`, so that they can be stopped.

In this process a download could not be stopped: Xet, which serves most weights, ignores an error
from its progress callback, and neither a stalled read nor a wait between retries calls one.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import platformdirs
from huggingface_hub import constants, errors, get_token
from huggingface_hub.utils import WeakFileLock, tqdm  # type: ignore[attr-defined]

from workbench.cancellation import KeyedLock, acquired, check_cancelled
from workbench.downloads import NeedsConsent, Transfer, transferring
from workbench.errors import FaultError, one_line
from workbench.models.loading.hub_errors import HubAccessError, MissingFileError, explain

_POLL_S = 0.1
_ERRORS = {kind.__name__: kind for kind in (FaultError, HubAccessError, MissingFileError)}
_same_files = KeyedLock()
_workers = threading.Semaphore(4)


def _spare_cache() -> Path:
    """For downloads where the hub's cache is read-only, as one that a Space preloads may be.

    It is in the data folder, since preloading can leave all of `~/.cache` read-only.
    """
    return platformdirs.user_data_path("tts-workbench") / "hub"


def repo_folders(repo: str) -> list[Path]:
    """Give the repo's folder in the hub's cache, and in the spare cache."""
    name = f"models--{repo.replace('/', '--')}"
    return [Path(constants.HF_HUB_CACHE).expanduser() / name, _spare_cache() / name]


def download(repo: str, filenames: Sequence[str], revision: str) -> str | None:
    """Give the commit that the files came from, or None if the repo has none of them."""
    if constants.HF_HUB_OFFLINE:
        raise explain(errors.OfflineModeIsEnabled(), repo, filenames[0])
    with _same_files.holding((repo, *filenames)), acquired(_workers):  # type: ignore[arg-type]
        remove_partial_files(repo)
        try:
            with (
                transferring(repo) as transfer,
                closing(_run_worker(repo, filenames, revision, transfer)) as messages,
            ):
                result = _show_progress(_report(messages, repo, transfer) if transfer else messages)
        except OSError as error:
            raise FaultError(f"Could not start a download: {one_line(error)}.") from error
        finally:
            remove_partial_files(repo)
    if result is None:
        raise FaultError(f"The process that was downloading from {repo} died. Try again.")
    if "error" in result:
        raise _ERRORS[result["error"]](result["message"])
    commit: str | None = result["commit"]
    return commit


def remove_partial_files(repo: str) -> None:
    """Remove what killed downloads left. A running download holds its file's lock, and is kept."""
    for folder in repo_folders(repo):
        for path in folder.glob("blobs/*.incomplete"):
            lock = _locks(folder) / f"{path.name.partition('.')[0]}.lock"
            with suppress(OSError), WeakFileLock(lock, timeout=_POLL_S):
                path.unlink()


def _locks(repo_folder: Path) -> Path:
    return repo_folder.parent / ".locks" / repo_folder.name


def _can_write(folder: Path) -> bool:
    return os.access(next(filter(os.path.exists, [folder, *folder.absolute().parents])), os.W_OK)


def _environment(repo: str) -> dict[str, str]:
    own, spare = repo_folders(repo)
    is_writable = all(map(_can_write, [own, own / "blobs", own / "snapshots", _locks(own)]))
    xet_cache = Path(constants.HF_XET_CACHE)
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "HF_ENDPOINT": constants.ENDPOINT,
        "HF_TOKEN": get_token() or "",  # only this process can read a Colab secret
        "HF_HUB_CACHE": str((own if is_writable else spare).parent),
        "HF_XET_CACHE": str(xet_cache if _can_write(xet_cache) else _spare_cache().parent / "xet"),
    }


def _run_worker(
    repo: str, filenames: Sequence[str], revision: str, transfer: Transfer | None
) -> Generator[dict[str, Any], None, None]:
    """Yield the worker's messages. Closing this, or a cancellation, kills the worker."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    with subprocess.Popen(
        [
            sys.executable,
            "-P",
            "-m",
            "workbench.models.loading.hub_worker",
            repo,
            revision,
            str(transfer.most_bytes) if transfer else "",
            *filenames,
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=_environment(repo),
        # If its parent's process group is killed, it lives long enough to clean up.
        start_new_session=True,
    ) as worker:

        def read() -> None:
            with suppress(ValueError):  # the pipe has been closed
                for line in worker.stdout or ():
                    lines.put(line)
            lines.put(b"")

        try:
            threading.Thread(target=read, name="workbench-download", daemon=True).start()
            while True:
                check_cancelled()
                with suppress(queue.Empty):
                    if not (line := lines.get(timeout=_POLL_S)):
                        return
                    yield json.loads(line)
        finally:
            worker.kill()


def _report(
    messages: Iterable[dict[str, Any]], repo: str, transfer: Transfer
) -> Iterator[dict[str, Any]]:
    """Pass the messages on, and report the progress of all the files together."""
    total, done = 0, Counter[str]()
    for message in messages:
        if "missing_bytes" in message:
            if (total := message["missing_bytes"]) > transfer.most_bytes:
                raise NeedsConsent(repo, total)
            transfer.report(0, total)
            continue
        if name := message.get("file"):
            done[name] = max(done[name], message["bytes"])
            transfer.report(min(done.total(), total), total)
        yield message


def _show_progress(messages: Iterable[dict[str, Any]]) -> dict[str, Any] | None:
    """Draw a bar for each file, until the message that has the result."""
    shown = None
    with ExitStack() as stack:
        for message in messages:
            if (name := message.get("file")) is None:
                return message
            if name != shown:
                stack.close()
                style = {"desc": name[-40:], "unit": "B", "unit_scale": True, "disable": None}
                bar = tqdm(total=message["total"], **style)  # type: ignore[no-untyped-call]
                shown = name
                stack.enter_context(bar)
            bar.update(max(0, message["bytes"] - bar.n))  # Xet reports each byte on two bars
    return None
