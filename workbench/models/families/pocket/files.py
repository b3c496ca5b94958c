"""Where one model's files are: in a folder, or in the makers' two hub repos."""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.models.families.pocket.releases import (
    GATED_REPO,
    LANGUAGES,
    OPEN_REPO,
    RELEASES,
    VOICES,
    VOICES_REVISION,
)
from workbench.models.loading.hub import Repo, locator
from workbench.models.loading.hub_errors import HubAccessError, MissingFileError

CONFIG, WEIGHTS = "config.yaml", "model.safetensors"
_FIRST_WEIGHT = "flow_lm.transformer.layers.0.self_attn.in_proj.weight"
_MAX_HEADER_BYTES, _SAMPLE_BYTES = 10**7, 2**16
HOW_TO_CLONE = (
    f"Cloning needs the gated weights of {GATED_REPO}. Accept the terms on that page of the "
    "Hugging Face hub, then log in with `hf auth login` or set HF_TOKEN. Presets need neither."
)


def release_of(source: str) -> str | None:
    """Give the released model that a hub id names, as `REPO` or `REPO/languages/NAME`."""
    repo, has_name, name = source.lower().partition("/languages/")
    name = name if has_name else "english"
    return name if repo in (OPEN_REPO, GATED_REPO) and name in RELEASES else None


def language_in(name: str) -> str | None:
    return next((language for language in LANGUAGES if language in name.lower()), None)


class HubFiles:
    """It speaks with the open weights, and fetches the gated ones for the first clip."""

    def __init__(self, name: str) -> None:
        self.name, self._release = name, RELEASES[name]
        self.network = f"{name} {self._release.open_revision[:7]}"
        self.voices = [*VOICES]

    def _path(self, filename: str) -> str:
        return f"languages/{self.name}/{filename}"

    @property
    def is_here(self) -> bool:
        with suppress(MissingFileError):
            return bool(Repo(OPEN_REPO, self._release.open_revision).in_cache(self._path(WEIGHTS)))
        return False

    def locate(self, filename: str) -> Path:
        if filename == CONFIG:
            raise MissingFileError(f"A released model has no {CONFIG}.")
        revision = self._release.open_revision if filename == WEIGHTS else VOICES_REVISION
        if filename.startswith("tokenizer"):
            revision = self._release.tokenizer_revision
        return Repo(OPEN_REPO, revision).locate(self._path(filename))

    def locate_for_cloning(self, filename: str) -> Path:
        try:
            return Repo(GATED_REPO, self._release.gated_revision).locate(self._path(filename))
        except (HubAccessError, MissingFileError) as error:
            raise WorkbenchError(HOW_TO_CLONE) from error


class FolderFiles:
    is_here = True

    def __init__(self, source: str) -> None:
        folder = Path(os.path.abspath(os.path.expanduser(source)))
        self.name, self.network = folder.name, f"weights {_fingerprint(folder / WEIGHTS):08x}"
        self.voices = sorted(path.stem for path in folder.glob("embeddings/*.safetensors"))
        self.locate = self.locate_for_cloning = locator(str(folder))


def _fingerprint(path: Path) -> int:
    """Tell weights apart by a part of one tensor. Loading reports a file that cannot be read.

    safetensors' own reader needs torch for bfloat16, and voices are listed without torch.
    """
    with suppress(OSError, ValueError, LookupError, TypeError), path.open("rb") as file:
        size = min(int.from_bytes(file.read(8), "little"), _MAX_HEADER_BYTES)
        start, end = json.loads(file.read(size))[_FIRST_WEIGHT]["data_offsets"]
        file.seek(start, os.SEEK_CUR)
        return zlib.crc32(file.read(min(abs(end - start), _SAMPLE_BYTES)))
    return 0
