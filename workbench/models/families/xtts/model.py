"""The XTTS-v2 model, for the released weights and for fine-tuned ones in their layout."""

import random
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from workbench.audio.clips import Clip
from workbench.errors import WorkbenchError
from workbench.models.autoregressive.model import SAMPLING, AutoregressiveModel, Signature
from workbench.models.contract import Placement, Stream, Voice, VoiceData
from workbench.models.families.xtts.cleaning import Cleaner
from workbench.models.families.xtts.config import (
    CLIP_RATE,
    DOWNLOAD_BYTES,
    HUB_IDS,
    RELEASED,
    SPEAKER_SIZE,
    SPEAKERS,
    VOICE_ROWS,
    XttsConfig,
)
from workbench.models.families.xtts.footprint import VOICES_BYTES
from workbench.models.families.xtts.languages import LANGUAGES
from workbench.models.families.xtts.runner import XttsRunner, XttsStream, XttsVoice
from workbench.models.families.xtts.vocoder import FASTEST, SLOWEST
from workbench.models.families.xtts.weights import read_speakers
from workbench.models.loading.embeddings import to_array
from workbench.models.loading.hub_errors import MissingFileError
from workbench.models.loading.model_files import FileList
from workbench.models.options import SpeechOptions
from workbench.models.own_thread import in_own_thread
from workbench.models.runtime.devices import check_finite, inference
from workbench.text.segments import primary_language

_SPEAKERS_FILE, _NO_SPEAKER = "speakers_xtts.pth", "default"
_LATENTS, _SPEAKER = "gpt_cond_latent", "speaker_embedding"  # the reference code's names
_NO_SPEAKERS = f"This model has no {_SPEAKERS_FILE}. Copy the one from coqui/XTTS-v2 beside it."
_NORMED_PEAK = 0.75


class Xtts(AutoregressiveModel[XttsConfig, XttsRunner]):
    options = frozenset({"language", "seed", "speed", *SAMPLING})
    speed_range = SLOWEST, FASTEST
    voices_bytes = VOICES_BYTES
    signature = Signature(
        "config.json", "model", "xtts", r"[\w.-]+/(?:[\w.-]*[-_.])?xtts[\w.-]*", _SPEAKERS_FILE
    )
    runner_type, config_type, released = XttsRunner, XttsConfig, dict.fromkeys(HUB_IDS, RELEASED)
    file_list = FileList(("config.json", "vocab.json"), ("model.pth",), (_SPEAKERS_FILE,))
    takes_clips, detects_language = True, False

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        super().__init__(name, source, voices_dir)
        hidden = self.config.model_args.gpt_n_model_channels
        self.network = f"{hidden} wide"
        self._shapes = {_LATENTS: (VOICE_ROWS, hidden), _SPEAKER: (SPEAKER_SIZE,)}
        listed = {*map(primary_language, self.config.languages or LANGUAGES)}
        self.languages = [code for code in LANGUAGES if code in listed]
        self._speakers = {} if self.is_released else self._read_speakers()
        names = SPEAKERS if self.is_released else self._speakers
        self._names = {_fold(name): name for name in names or [_NO_SPEAKER]}
        self._has_speakers = bool(names)
        self.default_voice = next(iter(self._names.values()))

    def _read_speakers(self) -> dict[str, object]:
        try:
            path = self.files.locate(_SPEAKERS_FILE)
        except MissingFileError:
            if self.is_released:
                raise
            return {}  # dummy weights and saved voices do not need the file
        return read_speakers(path)

    def voices(self) -> list[Voice]:
        size = self.bytes_to_download(DOWNLOAD_BYTES)
        problem = "" if self._has_speakers or self.is_dummy else _NO_SPEAKERS
        return [Voice(n, "", download_bytes=size, problem=problem) for n in self._names.values()]

    def has_voice(self, name: str) -> bool:
        return _fold(name) in self._names

    def read_voice(self, name: str) -> VoiceData:
        name = self._names[_fold(name)]
        if self.is_dummy:
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            return self._to_voice({k: rng.normal(0, 0.1, size) for k, size in self._shapes.items()})
        if not self._has_speakers:
            raise WorkbenchError(_NO_SPEAKERS)
        self._speakers = self._speakers or self._read_speakers()
        if name not in self._speakers:
            raise WorkbenchError(f"{_SPEAKERS_FILE} has no speaker {name!r}. Fetch it again.")
        return self._to_voice(self._speakers[name])

    def draw(self, rng: random.Random) -> list[str]:
        return sorted(self._names.values())

    def embed(self, given: object) -> VoiceData:
        if isinstance(given, Path):
            given = Clip.from_file(given)
        if not isinstance(given, Clip):
            return self._to_voice(given)
        if given.transcript:
            raise WorkbenchError(f"{self.name} clones from the sound alone. Give no transcript.")
        return VoiceData({"clip": given.samples(CLIP_RATE)}, "", self.network)

    def _to_voice(self, given: object) -> VoiceData:
        if isinstance(given, Mapping) and given.keys() >= self._shapes.keys():
            tensors = {key: to_array(given[key], f"The voice's {key}") for key in self._shapes}
            if self._fits(data := VoiceData(tensors, "", self.network)):
                return data
        parts = " and ".join(f"{key} in the shape {size}" for key, size in self._shapes.items())
        raise WorkbenchError(f"That is not a voice of {self.name}. Give a dict with {parts}.")

    def _fits(self, data: VoiceData) -> bool:
        return {key: tensor.shape for key, tensor in data.tensors.items()} == self._shapes

    def bake(self, data: VoiceData, placement: Placement) -> VoiceData:
        if "clip" not in data.tensors:
            return data
        runner = self.runner(placement)

        def encode() -> VoiceData:
            with inference(torch.device("cpu")):
                clip = torch.tensor(data.tensors["clip"][: runner.config.max_ref_len * CLIP_RATE])
                if runner.config.sound_norm_refs:
                    clip *= _NORMED_PEAK / clip.abs().max().clamp(min=1e-5)
                tensors = {_LATENTS: runner.to_latents(clip), _SPEAKER: runner.to_speaker(clip)}
                for tensor in tensors.values():
                    check_finite(tensor)
                return replace(data, tensors={key: t.numpy() for key, t in tensors.items()})

        return in_own_thread(encode)

    def unbake(self, baked: VoiceData) -> VoiceData:
        if baked.tensors.keys() != self._shapes.keys():
            raise WorkbenchError("its tensors are not latents and a speaker")
        return baked

    def check_language(self, voice_language: str, asked: str) -> str:
        return super().check_language(voice_language, asked or voice_language or "en")

    def prepare_voice(self, baked: VoiceData, placement: Placement) -> object:
        if not self._fits(baked):
            raise WorkbenchError(f"The voice's tensors do not fit {self.name}. Bake it again.")

        def load() -> XttsVoice:
            latents, speaker = (
                torch.tensor(baked.tensors[key], device=placement.device) for key in self._shapes
            )
            return XttsVoice(latents.to(getattr(torch, placement.dtype)), speaker)

        return in_own_thread(load)

    def open_stream(
        self, voice: XttsVoice, language: str, options: SpeechOptions, placement: Placement
    ) -> Stream:
        cleaner, runner = Cleaner(language), self.runner(placement)
        return XttsStream(runner, voice, cleaner, options, runner.vocoder.context)


def _fold(name: str) -> str:
    """Normalise a name, so that `ana_florence` is Ana Florence."""
    return name.lower().replace("_", " ")
