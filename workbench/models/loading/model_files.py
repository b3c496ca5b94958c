"""The files of one model, from a folder or from one revision of a hub repo."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from workbench.errors import FaultError, WorkbenchError
from workbench.models.loading import hub
from workbench.models.loading.configs import read_json
from workbench.models.loading.hub import Locate, Repo
from workbench.models.loading.hub_download import remove_partial_files
from workbench.models.loading.hub_errors import HubAccessError, MissingFileError

_log = logging.getLogger(__name__)
Check = Callable[[Locate], object]  # reads files, and raises `WorkbenchError` if they are unusable


@dataclass(frozen=True, slots=True)
class FileList:
    """What loading a model reads."""

    settings: tuple[str, ...]  # configs and tokenizers
    weights: tuple[str, ...]  # a safetensors file may come as shards with an index
    optional: tuple[str, ...] = ()


class ModelFiles:
    """A repo's revision is the cached one that has the most of the model, or else the newest."""

    def __init__(self, source: str, files: FileList) -> None:
        self.source, self._files = source, files
        self._repo: Repo | None = None

    def locate(self, filename: str) -> Path:
        """Give the path of one file, listed or not, and download it if it is not cached."""
        if hub.is_folder(self.source):
            return hub.locator(self.source)(filename)
        repo = self._pinned()
        if filename in self._files.optional and not hub.cached(repo.name, filename, repo.revision):
            any_revision = Repo(self.source).in_cache
            does_without = _passes(self._locate_all, any_revision) and not hub.is_reachable(
                repo.name
            )
            return any_revision(filename) if does_without else repo.locate(filename)
        return self._find(lambda locate: locate(filename), lambda r: r.locate(filename))(filename)

    def download(self, check: Check = lambda _: None) -> Locate:
        """Fetch the listed files, and give a `Locate` that finds them without the network.

        `check` is called before any weights are downloaded, and can read the other files.
        """
        if hub.is_folder(self.source):
            return hub.locator(self.source)
        self._pinned()
        remove_partial_files(self.source)
        locate = self._find(self._locate_all, partial(self._download, check))
        if self._files.optional:
            check(self.locate)  # a cache that another program filled may lack one of them
        return locate

    def _download(self, check: Check, repo: Repo) -> None:
        repo.fetch([*self._files.settings, *self._files.optional])
        for name in self._files.settings:
            repo.in_cache(name)
        check(repo.in_cache)
        # The weights are fetched together, so that their size and progress are one figure.
        repo.fetch(self._files.weights)
        absent = [n for n in self._files.weights if not hub.cached(repo.name, n, repo.revision)]
        repo.fetch([shard for name in absent for shard in _shard_names(repo.locate, name)])
        self._locate_all(repo.in_cache)

    def _locate_all(self, locate: Locate) -> None:
        for name in self._files.settings:
            locate(name)
        for name in self._files.weights:
            shards(locate, name)

    def _pinned(self) -> Repo:
        if self._repo is None:
            held = {s.name: self._held(s.name) for s in hub.snapshots(self.source)}
            useful = [revision for revision in held if any(held[revision])]
            repo = Repo(self.source, max(useful, key=held.__getitem__, default=None))
            self._repo = self._repo or repo
        return self._repo

    def _held(self, revision: str) -> list[bool]:
        """Say which files a cached revision has. The weights come first, since they matter most."""
        locate = Repo(self.source, revision).in_cache
        names = [*self._files.weights, *self._files.settings]
        return [_passes(partial(shards, filename=name), locate) for name in names]

    def _find(self, wanted: Check, fetch: Callable[[Repo], object]) -> Locate:
        repo, any_revision = self._pinned(), Repo(self.source).in_cache
        was_pinned = repo.revision not in (None, hub.MAIN)
        if was_pinned and _passes(wanted, repo.in_cache):
            return repo.in_cache
        if was_pinned and _passes(wanted, any_revision) and not hub.is_reachable(self.source):
            _log.warning(
                "The cached files of %s come from several revisions. They are used as they are, "
                "because the hub does not answer.",
                self.source,
            )
            return any_revision
        try:
            fetch(repo)
        except (FaultError, HubAccessError):
            raise
        except WorkbenchError:
            if not was_pinned or not hub.is_reachable(self.source):
                raise
            # The repo may have dropped that revision, or mended what was wrong with it.
            fetch(repo := Repo(self.source, hub.MAIN))
            self._repo = repo
        return repo.in_cache


def _passes(check: Check, locate: Locate) -> bool:
    try:
        check(locate)
    except WorkbenchError:
        return False
    return True


def shards(locate: Locate, filename: str) -> list[Path]:
    """The file itself, or for safetensors the shards that its index names."""
    try:
        return [locate(filename)]
    except MissingFileError:
        return [locate(name) for name in _shard_names(locate, filename)]


def _shard_names(locate: Locate, filename: str) -> list[str]:
    """The files that take the place of a missing one. With no index, that is the file itself."""
    if not filename.endswith(".safetensors"):
        return [filename]
    try:
        index = locate(f"{filename}.index.json")
    except MissingFileError:
        return [filename]
    places = read_json(index).get("weight_map")
    if not places or not isinstance(places, dict):
        raise WorkbenchError(f"{str(index)!r} names no files. Fetch it again.")
    names = {PurePosixPath(str(name)).name for name in places.values()}
    return [str(PurePosixPath(filename).parent / name) for name in sorted(names)]
