"""One model's saved voices, and the earlier versions that can be brought back.

A voice is copied among the earlier versions before it is replaced or removed. A kill between the
two steps leaves a copy of the current voice there, which is not counted as a version.
"""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from workbench.cancellation import check_cancelled
from workbench.errors import VoiceExistsError, WorkbenchError
from workbench.files import reading, replacing
from workbench.models.contract import VoiceData
from workbench.voicebank import files, store

VERSIONS_KEPT = 5  # for each name
VISITOR_VERSIONS_KEPT = 1
REMOVED_KEPT = 100  # names, for each model and each person who saved them


@dataclass(frozen=True, slots=True)
class EarlierVoice:
    name: str
    version: int  # 1 is the latest that was replaced or removed
    replaced_at: datetime
    description: str
    source: str


@dataclass(frozen=True, slots=True)
class VoiceFolder:
    name: str  # from `store.folder_name`

    @property
    def path(self) -> Path:
        return store.root() / self.name

    def find(self, name: str) -> Path | None:
        """The file of the caller's own voice, or of one that the owner shares with visitors."""
        name = store.normalize_name(name)
        return self.find_own(name) or self.find_shared(name)

    def find_own(self, name: str) -> Path | None:
        return store.file_in(self.path, name) or self._if_this_model(
            store.file_in(store.root(), name)
        )

    def find_shared(self, name: str) -> Path | None:
        return self._if_this_model(store.shared_voices().get(name))

    def saved(self) -> dict[str, Path]:
        top_level = [*store.shared_voices().items(), *store.files_in(store.root())]
        ours = [(name, path) for name, path in top_level if self._if_this_model(path)]
        return dict(sorted(dict([*ours, *store.files_in(self.path)]).items()))

    def _if_this_model(self, path: Path | None) -> Path | None:
        if path is None or (header := files.read_header(path)) is None:
            return None
        names = (store.folder_name(header.model, network) for network in ("", header.network))
        return path if self.name in names else None

    def check_may_change(self, name: str) -> None:
        if (path := self.find(name)) and not _caller_may_change(files.read_header(path)):
            raise cannot_replace(f"Someone else saved the voice {name!r}")

    def is_callers(self, name: str) -> bool:
        """Whether there is a saved voice of that name which the caller may edit and remove."""
        path = self.find_own(name)
        return path is not None and _caller_may_change(files.read_header(path))

    def check_save(self, name: str, overwrite: bool, renamed: str = "") -> None:
        """`renamed` is a voice that is giving up its name."""
        self.check_may_change(name)
        others = (each for each in self.saved() if each != renamed)
        if self.find(name):
            if not overwrite:
                raise name_taken(name)
        elif twin := next((n for n in others if n.casefold() == name.casefold()), None):
            raise WorkbenchError(
                f"There is already a voice named {twin!r}, and macOS and Windows would keep "
                f"{name!r} in the same file. Use that spelling to replace it, or another name."
            )

    def save(self, name: str, voice: files.BakedVoice, overwrite: bool) -> None:
        check_cancelled()  # the last point at which a bake can be cancelled
        with store.write_lock():
            self.check_save(name, overwrite)
            path, exists = self._prepare_write(name)
            files.write_voice(path, voice, overwrite=exists, saved_by=store.guest.get())
            self._prune(name)

    def edit(
        self, name: str, new_name: str, changes: Mapping[str, str], data: VoiceData | None
    ) -> files.BakedVoice:
        """Change a voice's details, and with `data` its sound. Its earlier versions follow it.

        Only a new sound makes a new version, so no other edit pushes an old one out.
        """
        check_cancelled()
        with store.write_lock():
            self.check_may_change(name)
            if not (path := self.find_own(name)):
                raise WorkbenchError(f"The voice {name!r} has just been removed or renamed.")
            if new_name != name:
                self.check_save(new_name, overwrite=False, renamed=name)
                if _callers(self._earlier_files()[new_name]):  # the two histories would merge
                    raise WorkbenchError(
                        f"A removed voice has the name {new_name!r}. "
                        "Choose another, or delete that voice for good."
                    )
            old, header = files.read_voice(path), files.read_header(path)
            details = old.details.model_copy(update={**changes, "name": new_name})
            voice = files.BakedVoice(details, data or old.data)
            if data:
                self._back_up(name, path)
            saved_by = header.saved_by if header and not data else store.guest.get()
            files.write_voice(path, voice, overwrite=True, saved_by=saved_by)
            if data:
                self._prune(name)
            if new_name != name:
                self.path.mkdir(exist_ok=True)
                target = self.path / f"{new_name}{files.SUFFIX}"
                _move(path, target)
                for earlier in _callers(self._earlier_files()[name]):
                    earlier.rename(earlier.with_name(target.name))
        return voice

    def restore(self, name: str, version: int) -> None:
        """Make an earlier version current. The current voice becomes version 1."""
        with store.write_lock():
            self.check_save(name, overwrite=True)
            versions = self._versions(name, self._earlier_files()[name])
            if not 1 <= version <= len(versions):
                raise WorkbenchError(
                    f"The voice {name!r} has no earlier version {version}. "
                    f"It has {len(versions)}, which `workbench voices history` lists."
                )
            source, _ = versions[version - 1]
            files.read_voice(source)  # raises, so that a damaged file never replaces a good one
            path, exists = self._prepare_write(name)
            _copy(source, path, overwrite=exists)
            self._prune(name)

    def remove(self, name: str, path: Path | None, forever: bool) -> None:
        """`path` is the voice's file, or None if only earlier versions remain."""
        with store.write_lock():
            self.check_may_change(name)
            if forever:
                _delete(_callers(self._earlier_files()[name]))
            elif path:
                self._back_up(name, path)
            if path:
                path.unlink(missing_ok=True)
            self._prune(name)
            self._prune_removed()

    def history(self) -> list[EarlierVoice]:
        """The earlier versions that the caller may restore."""
        found = []
        for name, paths in self._earlier_files().items():
            if (current := self.find(name)) and not _caller_may_change(files.read_header(current)):
                continue
            for version, (path, header) in enumerate(self._versions(name, paths), 1):
                when = datetime.fromtimestamp(_time_ns(path) / 1e9, UTC)
                about = (header.description, header.source) if header else ("Damaged", "")
                found.append(EarlierVoice(name, version, when, *about))
        return found

    def _prepare_write(self, name: str) -> tuple[Path, bool]:
        """Back up the current voice. Return the file to write, and whether it exists."""
        if path := self.find_own(name):
            self._back_up(name, path)
            return path, True
        self.path.mkdir(exist_ok=True)
        return self.path / f"{name}{files.SUFFIX}", False

    def _back_up(self, name: str, path: Path) -> None:
        earlier = self.path / store.EARLIER
        times = [_time_ns(paths[0]) + 1 for paths in self._earlier_files().values()]
        folder = earlier / str(max([time.time_ns(), *times]))  # a clock can be set back
        folder.mkdir(parents=True, exist_ok=True)
        _copy(path, folder / f"{name}{files.SUFFIX}", overwrite=False)

    def _earlier_files(self) -> defaultdict[str, list[Path]]:
        """The earlier files by name. Both the names and each name's files are newest first."""
        found = store.files_in(self.path / store.EARLIER, "*/")
        dated = [(name, path) for name, path in found if path.parent.name.isdecimal()]
        by_name = defaultdict(list)
        for name, path in sorted(dated, key=lambda each: -_time_ns(each[1])):
            by_name[name].append(path)
        return by_name

    def _versions(
        self, name: str, paths: list[Path]
    ) -> list[tuple[Path, files.VoiceHeader | None]]:
        """The caller's files among `paths` that differ from the current voice and each other."""
        current = self.find_own(name)
        seen, versions = {current and files.read_header(current)}, []
        for path in paths:
            header = files.read_header(path)
            if _caller_may_change(header) and (header is None or header not in seen):
                versions.append((path, header))
                seen.add(header)
        return versions

    def _prune(self, name: str) -> None:
        """Delete the caller's oldest versions. A guest never deletes someone else's."""
        paths = self._earlier_files()[name]
        most = VISITOR_VERSIONS_KEPT if store.visitor_folder.get() else VERSIONS_KEPT
        kept = [path for path, _ in self._versions(name, paths)[:most]]
        _delete(path for path in _callers(paths) if path not in kept)

    def _prune_removed(self) -> None:
        """Each person's removed voices are counted apart, so that nobody pushes out another's."""
        saved, guest = self.saved(), store.guest.get()
        removed = (paths for name, paths in self._earlier_files().items() if name not in saved)
        own = ([path for path in paths if _saved_by(path) == guest] for paths in removed)
        for paths in list(filter(None, own))[REMOVED_KEPT:]:
            _delete(paths)


def unreadable() -> dict[str, Path]:
    """The files at the top of the store whose header is unreadable, so no model owns them."""
    top_level = store.files_in(store.root())
    return {name: path for name, path in top_level if files.read_header(path) is None}


def name_taken(name: str) -> VoiceExistsError:
    return VoiceExistsError(
        f"There is already a voice named {name!r}. "
        "Choose another name, or save over it with overwrite=True (--force)."
    )


def cannot_replace(reason: str) -> WorkbenchError:
    return WorkbenchError(
        f"{reason}, so you cannot replace it. Choose another name. "
        "If this is your server, open the link that it printed."
    )


def _caller_may_change(header: files.VoiceHeader | None) -> bool:
    """The owner may change any voice, and a guest those that they saved."""
    guest = store.guest.get()
    return not guest or (header is not None and header.saved_by == guest)


def _callers(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if _caller_may_change(files.read_header(path))]


def _saved_by(path: Path) -> str:
    return header.saved_by if (header := files.read_header(path)) else ""


def _move(source: Path, target: Path) -> None:
    if source.is_symlink() and source.parent != target.parent:  # a relative link would break
        target.symlink_to(source.resolve())
        source.unlink()
    else:
        source.rename(target)


def _time_ns(earlier: Path) -> int:
    return int(earlier.parent.name)


def _copy(source: Path, target: Path, overwrite: bool) -> None:
    with reading(source) as old, replacing(target, overwrite=overwrite) as new:
        with suppress(OSError):  # a private file stays private
            shutil.copymode(source, new.name)
        shutil.copyfileobj(old, new)


def _delete(earlier: Iterable[Path]) -> None:
    for path in earlier:
        shutil.rmtree(path.parent)
