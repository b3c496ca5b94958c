"""Files from the Hugging Face hub. The cache comes first, so a warm start needs no network."""

import logging
import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from huggingface_hub import HfApi, constants
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    http_backoff,
    validate_repo_id,
)

from workbench.cancellation import acquired
from workbench.errors import WorkbenchError
from workbench.models.catalog import CATALOG
from workbench.models.loading import hub_download
from workbench.models.loading.hub_errors import MissingFileError, explain

_log = logging.getLogger(__name__)
Locate = Callable[[str], Path]  # gives the local path of a file in a repo or a folder
MAIN = "main"
_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_QUICK_TIMEOUT_S = 2  # for requests where the cache is a fallback


def is_folder(source: str) -> bool:
    return os.path.isdir(os.path.expanduser(source))


def locator(source: str) -> Locate:
    """Give a `Locate` for a folder, or else for a hub repo."""
    if is_folder(source):
        return partial(_in_folder, Path(os.path.expanduser(source)))
    return Repo(source).locate


def _in_folder(folder: Path, filename: str) -> Path:
    if not (folder / filename).is_file():
        raise MissingFileError(
            f"The model folder {str(folder)!r} has no {filename}. Fetch it whole."
        )
    return folder / filename


class Repo:
    """A repo's files at one commit.

    With no `revision`, that is the newest cached commit that has the first file asked for. With
    `MAIN`, or with no such commit, it is the one that the first download finds on the hub.
    """

    def __init__(self, name: str, revision: str | None = None) -> None:
        if not _REPO.fullmatch(name):
            raise WorkbenchError(
                f"{name[:200]!r} is neither a folder nor a hub id like owner/name."
            )
        self.name, self.revision = name, revision
        self._pinning = threading.Lock()

    def locate(self, filename: str) -> Path:
        self.fetch([filename])
        return self.in_cache(filename)

    def in_cache(self, filename: str) -> Path:
        """As `locate`, without the network. With no `revision` yet, from any cached commit."""
        if path := cached(self.name, filename, self.revision):
            return path
        raise MissingFileError(f"The hub repo {self.name} has no {filename[:200]}.")

    def fetch(self, filenames: Sequence[str]) -> None:
        """Download what is not cached. A file that the repo does not have is passed over."""
        with acquired(self._pinning):
            if self.revision is None:
                holders = (s.name for s in snapshots(self.name) if (s / filenames[0]).is_file())
                self.revision = next(holders, MAIN)
            if self.revision == MAIN:
                self.revision = download(self.name, filenames, MAIN) or MAIN
                return
        if missing := [name for name in filenames if not cached(self.name, name, self.revision)]:
            download(self.name, missing, self.revision)


def fetch(repo: str, filename: str) -> Path:
    """Download a single file. A model's files use `ModelFiles`, to share one revision."""
    return Repo(repo).locate(filename)


def fetch_all(repo: str) -> None:
    revision = next((snapshot.name for snapshot in snapshots(repo)), MAIN)
    Repo(repo, revision).fetch(list_files(repo, revision))


def download(repo: str, filenames: Sequence[str], revision: str) -> str | None:
    """Give the commit that the files came from, or None if the repo has none of them."""
    _warn_of_licence(repo)
    return hub_download.download(repo, filenames, revision)


@cache
def _warn_of_licence(repo: str) -> None:
    name = repo.lower().split("/")[-1]
    for entry in CATALOG.built_in.values():  # a copy under another owner has the same licence
        if not entry.is_commercial and name == entry.hub_id.lower().split("/")[-1]:
            _log.warning("%s is about to be downloaded. %s", entry.name, entry.licence_notice)


def list_files(repo: str, revision: str = MAIN) -> list[str]:
    """List the repo's files, or only the cached ones if the hub does not answer at once."""
    if known := cached_files(repo):
        with suppress(Exception):  # the hub raises its HTTP client's errors as well as its own
            info = HfApi().model_info(repo, revision=revision, timeout=_QUICK_TIMEOUT_S)
            return [file.rfilename for file in info.siblings or ()]
        return known
    try:  # `list_repo_files` has no timeout, and older releases do not retry it
        validate_repo_id(repo)
        answer = http_backoff(
            "GET",
            f"{constants.ENDPOINT}/api/models/{repo}",
            headers=build_hf_headers(),
            timeout=constants.HF_HUB_ETAG_TIMEOUT,
        )
        hf_raise_for_status(answer)
        return [file["rfilename"] for file in answer.json()["siblings"]]
    except Exception as error:
        raise explain(error, repo, "the list of files") from error


def is_reachable(repo: str) -> bool:
    """Check quickly whether the hub answers, to avoid retries when the cache could be used."""
    try:
        HfApi().model_info(repo, timeout=_QUICK_TIMEOUT_S, expand=["sha"])
    except Exception as error:
        return isinstance(error, HfHubHTTPError)
    return True


def cache_folder(repo: str) -> Path:
    """Where the newest download is, or else where the hub's cache would have it."""
    default = hub_download.repo_folders(repo)[0]
    return next((snapshot.parent.parent for snapshot in snapshots(repo)), default)


def snapshots(repo: str) -> list[Path]:
    """The folders that hold the repo's downloaded files, newest first. Each is named by its commit.

    The hub's own look-up sees the newest revision only, and so loses every earlier download each
    time that the repo gains a commit.
    """
    found, newest = list[Path](), set[Path]()
    for folder in hub_download.repo_folders(repo):
        with suppress(OSError):
            found += (folder / "snapshots").iterdir()
            newest.add(folder / "snapshots" / (folder / "refs" / MAIN).read_text())
    return sorted(found, key=lambda path: (path in newest, path.stat().st_mtime), reverse=True)


def cached(repo: str, filename: str, revision: str | None = None) -> Path | None:
    paths = (s / filename for s in snapshots(repo) if revision in (None, s.name))
    return next(filter(os.path.isfile, paths), None)


def cached_files(repo: str) -> list[str]:
    found = [(s, p) for s in snapshots(repo) for p in s.rglob("*") if p.is_file()]
    return sorted({p.relative_to(s).as_posix() for s, p in found})


def downloaded_bytes(repo: str) -> int:
    """Sum the cached files, counting once those that revisions share through links."""
    files = {p.resolve() for folder in snapshots(repo) for p in folder.rglob("*") if p.is_file()}
    return sum(path.stat().st_size for path in files)
