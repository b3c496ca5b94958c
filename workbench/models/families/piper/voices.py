"""Where Piper voices are found: in the hub's index, in another hub repo, or in local files."""

import json
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from workbench.errors import WorkbenchError, one_line
from workbench.models.catalog import CATALOG
from workbench.models.contract import Voice
from workbench.models.families.piper.config import VoiceConfig, read_config
from workbench.models.loading import hub
from workbench.models.loading.hub_errors import MissingFileError
from workbench.models.loading.model_files import FileList, ModelFiles

HUB_ID = CATALOG["piper"].hub_id
_INDEX = "voices.json"
VERIFIED = (
    "en_US-ljspeech-medium",
    "en_US-ljspeech-high",
    "en_US-john-medium",
    "en_US-bryce-medium",
    "en_US-kristin-medium",
    "en_US-norman-medium",
    "en_GB-cori-high",
)


@dataclass(frozen=True, slots=True)
class HubVoice:
    repo: str
    filename: str
    language: str = ""
    speakers: tuple[str, ...] = ()
    size_bytes: int = 0

    def config(self) -> VoiceConfig:
        """Read the settings, without downloading the weights."""
        return read_config(self._files().locate(f"{self.filename}.json"))

    def files(self) -> tuple[Path, Path]:
        """Download the weights and the settings, and give their paths."""
        locate = self._files().download(self._check_phonemizer)
        return locate(self.filename), locate(f"{self.filename}.json")

    def _files(self) -> ModelFiles:
        return ModelFiles(self.repo, FileList((f"{self.filename}.json",), (self.filename,)))

    def _check_phonemizer(self, locate: hub.Locate) -> None:
        from workbench.models.families.piper.phonemes import make_phonemizer  # it imports espeak

        config = read_config(locate(f"{self.filename}.json"))
        make_phonemizer(PurePosixPath(self.filename).stem, config)

    def describe(self, name: str, cached_files: Container[str]) -> Voice:
        missing = 0 if self.filename in cached_files else self.size_bytes
        verified = self.repo == HUB_ID and name in VERIFIED
        return Voice(name, self.language, self.speakers, missing, verified)


@dataclass(frozen=True, slots=True)
class LocalVoice:
    path: Path

    def config(self) -> VoiceConfig:
        return read_config(self.files()[1])

    def files(self) -> tuple[Path, Path]:
        # Browsers and model hubs hand the settings out under each of these names.
        names = [f"{self.path.name}.json", f"{self.path.stem}.json", "config.json"]
        for name in names:
            if self.path.with_name(name).is_file():
                return self.path, self.path.with_name(name)
        raise WorkbenchError(
            f"{str(self.path)!r} has no settings file. Put {names[0]} in the same folder."
        )

    def describe(self, name: str, cached_files: Container[str]) -> Voice:
        try:
            config = self.config()
        except WorkbenchError:  # the error is reported when this voice is used
            return Voice(name, "")
        speakers = tuple(config.speaker_id_map) if config.num_speakers > 1 else ()
        return Voice(name, config.language_code, speakers)


Location = HubVoice | LocalVoice


def local_voices(path: Path) -> dict[str, Location]:
    """The voice in a file, or those in a folder."""
    if path.name.lower().endswith(".onnx.json"):
        path = path.with_suffix("")
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return {
        file.stem: LocalVoice(file)
        for file in files
        if file.suffix.lower() == ".onnx" and not file.name.startswith(".") and file.is_file()
    }


def repo_voices(repo: str, files: list[str]) -> dict[str, Location]:
    weights = sorted(set(files) & {name.removesuffix(".json") for name in files if ".json" in name})
    return {PurePosixPath(f).stem: HubVoice(repo, f) for f in weights if f.endswith(".onnx")}


def listed_voices(repo: str) -> dict[str, Location]:
    """List the voices in any hub repo, or none if there is no such repo."""
    try:
        return repo_voices(repo, hub.list_files(repo))
    except MissingFileError:
        return {}


def indexed_voices() -> dict[str, Location]:
    """List the voices in Piper's index, or if that is unavailable, the downloaded ones."""
    downloaded = repo_voices(HUB_ID, hub.cached_files(HUB_ID))
    if downloaded and not hub.cached(HUB_ID, _INDEX) and not hub.is_reachable(HUB_ID):
        return downloaded
    try:
        return _read_index(hub.fetch(HUB_ID, _INDEX))
    except WorkbenchError:
        if downloaded:
            return downloaded
        raise


def newest_voices() -> dict[str, Location] | None:
    """List the voices in the hub's latest index, or give None if it cannot be fetched."""
    if hub.is_reachable(HUB_ID):
        with suppress(WorkbenchError):
            return _read_index(hub.Repo(HUB_ID, hub.MAIN).locate(_INDEX))
    return None


def _read_index(path: Path) -> dict[str, Location]:
    try:
        return {
            name: HubVoice(
                HUB_ID,
                filename,
                entry["language"]["code"],
                tuple(entry["speaker_id_map"]) if entry["num_speakers"] > 1 else (),
                file["size_bytes"],
            )
            for name, entry in json.loads(path.read_bytes()).items()
            for filename, file in entry["files"].items()
            if filename.endswith(".onnx")
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise WorkbenchError(
            f"The list of voices in {str(path.resolve())!r} is corrupt ({one_line(error)}). "
            "Delete it, and it will be downloaded again."
        ) from error
