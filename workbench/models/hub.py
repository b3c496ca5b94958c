"""Files from the Hugging Face hub. The cache comes first, so a warm start needs no network."""

import logging
import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants

from workbench.errors import FaultError, WorkbenchError, one_line
from workbench.models.catalog import CATALOG

_log = logging.getLogger(__name__)
Locate = Callable[[str], Path]  # from a file's name in a repo or a folder
_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_folder(source: str) -> bool:
    return os.path.isdir(os.path.expanduser(source))


def locator(source: str) -> Locate:
    """For a folder, or else a repo."""
    if is_folder(source):
        return partial(_in_folder, Path(os.path.expanduser(source)))
    if not _REPO.fullmatch(source):
        raise WorkbenchError(f"{source[:200]!r} is neither a folder nor a hub id like owner/name.")
    return partial(fetch, source)


def _in_folder(folder: Path, filename: str) -> Path:
    if not (folder / filename).is_file():
        raise WorkbenchError(f"The model folder {str(folder)!r} has no {filename}. Fetch it whole.")
    return folder / filename


def cache_folder(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")


def downloaded_bytes(repo: str) -> int:
    """Revisions share their files, through links."""
    files = {p.resolve() for folder in snapshots(repo) for p in folder.rglob("*") if p.is_file()}
    return sum(path.stat().st_size for path in files)


def snapshots(repo: str) -> list[Path]:
    """The folders that hold the repo's downloaded files, newest first.

    The hub's own look-up sees the newest revision only, and so loses every earlier download each
    time that the repo gains a commit.
    """
    folder = cache_folder(repo) / "snapshots"
    return sorted(folder.glob("*"), key=lambda path: path.stat().st_mtime, reverse=True)


def cached(repo: str, filename: str) -> Path | None:
    return next((s / filename for s in snapshots(repo) if (s / filename).is_file()), None)


def fetch(repo: str, filename: str) -> Path:
    return cached(repo, filename) or download(repo, filename)


def fetch_all(repo: str) -> None:
    for filename in list_files(repo):
        fetch(repo, filename)


def download(repo: str, filename: str) -> Path:
    """The newest version, with a progress bar if it has to be transferred."""
    _warn_of_licence(repo)
    try:
        # With no connection this fails at once, where the download would retry for half a minute.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repo, filename))
        return Path(huggingface_hub.hf_hub_download(repo, filename))
    except Exception as error:  # the hub raises its HTTP client's errors as well as its own
        raise FaultError(
            f"Could not download {filename} from {repo}: {one_line(error.__cause__ or error)}. "
            "Check the connection and the free disk space, or give a local file."
        ) from error


@cache
def _warn_of_licence(repo: str) -> None:
    name = repo.lower().split("/")[-1]
    for entry in CATALOG.values():  # a copy under another owner has the same licence
        if not entry.is_commercial and name == entry.hub_id.lower().split("/")[-1]:
            _log.warning("%s is about to be downloaded. %s", entry.name, entry.licence_notice)


def list_files(repo: str) -> list[str]:
    """The repo's files, or those in the cache if the hub does not answer."""
    try:
        return huggingface_hub.list_repo_files(repo)
    except Exception:
        found = [(s, p) for s in snapshots(repo) for p in s.rglob("*") if p.is_file()]
        return sorted({p.relative_to(s).as_posix() for s, p in found})
