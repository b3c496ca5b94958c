"""The EasyMagpie model, for folders from `workbench convert` or from NVIDIA's converter."""

import os
import re
from pathlib import Path, PurePosixPath

import numpy as np
import torch

from workbench.audio.clips import SUFFIXES, Clip
from workbench.errors import WorkbenchError
from workbench.models.autoregressive.model import SAMPLING, AutoregressiveModel
from workbench.models.catalog import CATALOG
from workbench.models.contract import Placement, Voice, VoiceData
from workbench.models.decoder.hybrid_config import ATTENTION
from workbench.models.families.easymagpie.config import (
    ARCHITECTURE,
    CODEC_FOLDER,
    EXAMPLE,
    LANGUAGES,
    SPEAKERS_FOLDER,
    MagpieConfig,
)
from workbench.models.families.easymagpie.convert import convert
from workbench.models.families.easymagpie.footprint import MAX_SPEAKER_ROWS, VOICES_BYTES
from workbench.models.families.easymagpie.runner import MagpieRunner
from workbench.models.footprint import Footprint
from workbench.models.loading import hub
from workbench.models.loading.configs import peek
from workbench.models.loading.embeddings import to_array
from workbench.models.loading.model_files import FileList
from workbench.models.loading.pickles import load_pickle

_HUB_ID = re.compile(r"(?i)[\w.-]+/[\w.-]*easy[_-]?magpie[\w.-]*")
_DEFAULT_SPEAKER = "eng"
_DUMMY_SPEAKER_ROWS = 64  # 5 s
_CONVERT = "`workbench convert MODEL.nemo FOLDER --codec CODEC.nemo`, and give that folder."
_EXAMPLE_CAVEAT = "Its size is that of NeMo's example config: the released one's is not published."


class EasyMagpie(AutoregressiveModel[MagpieConfig, MagpieRunner]):
    """A voice is rows of the prompt, which NeMo's encoders made from a clip."""

    options = frozenset({"language", "seed", *SAMPLING}) - {"repetition_penalty"}
    voices_bytes = VOICES_BYTES
    languages, detects_language = LANGUAGES, False
    blends = False
    runner_type, read_config = MagpieRunner, staticmethod(MagpieConfig.read)
    file_list = FileList(
        settings=("config.json", f"{CODEC_FOLDER}/config.json", "tokenizer.json"),
        weights=("model.safetensors", f"{CODEC_FOLDER}/model.safetensors"),
    )
    converts = (".nemo",)
    convert = staticmethod(convert)

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        super().__init__(name, source, voices_dir)
        self.network = f"{self.config.model.hidden_size} wide"
        self._speakers = self._find_speakers() or [_DEFAULT_SPEAKER]
        has_default = _DEFAULT_SPEAKER in self._speakers
        self.default_voice = _DEFAULT_SPEAKER if has_default else self._speakers[0]

    def _find_speakers(self) -> list[str]:
        if self.config is EXAMPLE:
            return []
        if os.path.isdir(folder := os.path.expanduser(self.source)):
            return sorted(path.stem for path in Path(folder, SPEAKERS_FOLDER).glob("*.pt"))
        paths = map(PurePosixPath, hub.list_files(self.source))
        return sorted(path.stem for path in paths if path.match(f"{SPEAKERS_FOLDER}/*.pt"))

    def _read_real_config(self) -> None:
        """Replace the example's dimensions, which the real weights need not have."""
        if self.config is not EXAMPLE:
            return
        try:
            self.config = MagpieConfig.read(self.files.locate)
        except WorkbenchError as error:
            raise WorkbenchError(
                f"{self.source} gave no converted model. NVIDIA supplies .nemo archives: run "
                f"{_CONVERT} ({error})"
            ) from error

    @classmethod
    def claims(cls, source: str) -> bool:
        if hub.is_folder(source):
            return peek(source, "config.json").get("architectures") == [ARCHITECTURE]
        return source.endswith(cls.converts) or bool(_HUB_ID.fullmatch(source))

    @staticmethod
    def released_config(hub_id: str) -> MagpieConfig | None:
        if hub_id.endswith(EasyMagpie.converts):
            raise WorkbenchError(f"{hub_id[:200]!r} has to be converted first. Run {_CONVERT}")
        return EXAMPLE if hub_id == CATALOG["easymagpie"].hub_id else None

    def dummy_config(self, placement: Placement) -> MagpieConfig:
        """Random weights are bfloat16, and keep at least one attention layer."""
        half, pattern = self.config.changed(torch_dtype="bfloat16"), self.config.model.pattern
        least = pattern.index(ATTENTION) + 1
        config = self.fit_layers(
            len(pattern), lambda n: half.changed(num_hidden_layers=n), placement, least
        )
        if self.config is EXAMPLE:
            self.dummy_caveat = f"{_EXAMPLE_CAVEAT} {self.dummy_caveat}".strip()
        return config

    def voices(self) -> list[Voice]:
        return [Voice(name, "") for name in self._speakers]

    def read_voice(self, name: str) -> VoiceData:
        if self.is_dummy:
            shape = _DUMMY_SPEAKER_ROWS, self.config.model.hidden_size
            return self.embed(np.random.default_rng([*name.encode()]).standard_normal(shape))
        self._read_real_config()
        return self.embed(self.files.locate(f"{SPEAKERS_FOLDER}/{name}.pt"))

    def embed(self, given: object) -> VoiceData:
        if isinstance(given, Clip) or (
            isinstance(given, Path) and given.suffix.lower() in SUFFIXES
        ):
            raise WorkbenchError(
                f"{self.name} cannot clone a voice here, since the codec's encoder is not built. "
                "Give a speaker's embedding, or a .pt file from NVIDIA's converter."
            )
        if isinstance(given, Path):
            given = load_pickle(given)
            given = given.get("speaker_encoding", given) if isinstance(given, dict) else given
        rows = np.atleast_2d(to_array(given, "The voice's embedding"))
        if not self._fits(rows.shape):
            raise WorkbenchError(
                f"The voice's embedding has the shape {rows.shape}. {self.name} needs "
                f"1 to {MAX_SPEAKER_ROWS} rows of {self.config.model.hidden_size}."
            )
        return VoiceData({"speaker": rows}, "", self.network)

    def _fits(self, shape: tuple[int, ...]) -> bool:
        return shape[1:] == (self.config.model.hidden_size,) and 0 < shape[0] <= MAX_SPEAKER_ROWS

    def unbake(self, baked: VoiceData) -> VoiceData:
        if [rows.ndim for rows in baked.tensors.values()] != [2]:
            raise WorkbenchError("its tensors are not a speaker's rows")
        return baked

    def prepare_voice(self, baked: VoiceData, placement: Placement) -> object:
        [rows] = baked.tensors.values()
        if not self._fits(rows.shape):
            raise WorkbenchError(f"The voice's tensors do not fit {self.name}. Bake it again.")
        dtype = getattr(torch, placement.dtype)
        return torch.tensor(rows, dtype=dtype, device=placement.device)

    def footprint(self, placement: Placement) -> Footprint:
        if placement.backend != "native":
            raise WorkbenchError(
                f"{self.name} does not run on vLLM, whose CPU build has no ungated experts to "
                "test it with. Use the backend 'native'."
            )
        if not self.is_dummy:
            self._read_real_config()
        return super().footprint(placement)
