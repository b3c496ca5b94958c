"""Voxtral TTS's front door. It imports torch only when weights or their sizes are wanted."""

import os
import random
import re
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.audio import clips
from workbench.errors import WorkbenchError
from workbench.models.autoregressive.model import AutoregressiveModel
from workbench.models.catalog import CATALOG
from workbench.models.contract import Placement, SpeechOptions, Stream, Voice, VoiceData
from workbench.models.families.voxtral import released
from workbench.models.families.voxtral.config import VoxtralConfig
from workbench.models.families.voxtral.voices import (
    VOICES_BYTES,
    VoiceRows,
    dummy_rows,
    rows_of,
    to_rows,
    to_voice,
)
from workbench.models.footprint import Footprint
from workbench.models.loading import hub
from workbench.models.loading.configs import parse_config, peek
from workbench.models.loading.model_files import FileList
from workbench.models.runtime.own_thread import in_own_thread

if TYPE_CHECKING:
    from workbench.models.families.voxtral.runner import VoxtralRunner

_DEFAULT_VOICE = "neutral_female"


class Voxtral(AutoregressiveModel["VoxtralRunner"]):
    options = frozenset({"language", "seed", "max_frames"})  # the makers never sample a code
    voices_bytes = VOICES_BYTES
    languages = released.LANGUAGES
    blends = False
    file_list = FileList(("params.json", "tekken.json"), ("consolidated.safetensors",))

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        super().__init__(name, source, voices_dir)
        self._known = _known_params(self.source, self.files.locate)
        self._presets = {voice.lower(): voice for voice in self._known.multimodal.codec.voice}
        self.default_voice = self._presets.get(_DEFAULT_VOICE, next(iter(self._presets.values())))
        self.network = f"{self._known.dim} wide"

    @classmethod
    def claims(cls, source: str) -> bool:
        if _is_released(source):
            return True
        is_named = re.fullmatch(r"(?i)[\w.-]+/.*voxtral.*tts.*", source)
        if (is_named or hub.is_folder(source)) and (params := peek(source, "params.json")):
            return params.get("model_type") == "voxtral_tts"
        return hub.is_folder(f"{source}/voice_embedding")

    @classmethod
    def estimate(cls, source: str, placement: Placement, voice: str = "") -> Footprint:
        from workbench.models.families.voxtral.footprint import estimate

        return estimate(_known_params(source, hub.locator(source)), placement)

    def voices(self) -> list[Voice]:
        is_here = self.is_dummy or hub.cached(self.source, "consolidated.safetensors")
        size = released.DOWNLOAD_BYTES if _is_released(self.source) and not is_here else 0
        return [
            Voice(name, released.native_language(name), download_bytes=size)
            for name in self._presets.values()
        ]

    def has_voice(self, name: str) -> bool:
        return name.lower() in self._presets

    def read_voice(self, name: str) -> VoiceData:
        name = self._presets[name.lower()]
        if self.is_dummy:
            count = released.VOICE_ROWS.get(name, released.VOICE_ROWS[_DEFAULT_VOICE])
            rows = dummy_rows(name, count, self._known.dim)
        else:
            rows = to_rows(self.files.locate(f"voice_embedding/{name}.pt"))
        return to_voice(rows, released.native_language(name), self.network)

    def draw(self, rng: random.Random) -> list[str]:
        raise WorkbenchError(
            f"{self.name}'s voices are recordings, so none lies between them to be drawn. "
            f"Name one, such as {self.default_voice}."
        )

    def embed(self, given: object) -> VoiceData:
        if isinstance(given, clips.Clip) or (
            isinstance(given, Path) and given.suffix.lower() in clips.SUFFIXES
        ):
            raise WorkbenchError(
                f"{self.name} cannot clone a voice: its released weights lack the codec's encoder. "
                "Name a preset, or choose a model that can, such as qwen3-tts-base."
            )
        rows = to_rows(given)
        self._check_width(rows, self._known)
        return to_voice(rows, "en", self.network)

    def unbake(self, baked: VoiceData) -> VoiceData:
        rows_of(baked)
        return baked

    def check_language(self, voice_language: str, asked: str) -> str:
        """The model tells the language from the text. This one is for dividing the text."""
        return super().check_language(voice_language, asked) or voice_language

    def load_voice(self, baked: VoiceData, placement: Placement) -> object:
        import torch

        self.check_network(baked)
        rows, runner = rows_of(baked), self.runner(placement)
        self._check_width(rows, runner.params)
        on_device = in_own_thread(lambda: torch.tensor(rows).to(runner.device, runner.heads.dtype))
        return on_device, baked.language

    def _check_width(self, rows: VoiceRows, params: VoxtralConfig) -> None:
        if rows.shape[1] != params.dim:
            raise WorkbenchError(
                f"The voice's rows are {rows.shape[1]} wide, and {self.name}'s are {params.dim}. "
                "Use a voice that was made for these weights."
            )

    def open(self, voice: object, options: SpeechOptions, placement: Placement) -> Stream:
        from workbench.models.families.voxtral.stream import VoxtralStream

        assert isinstance(voice, tuple)
        rows, own = voice
        language = self.check_language(own, options.language or "") or "en"
        return VoxtralStream(self.runner(placement), rows, language, options)

    def footprint(self, placement: Placement) -> Footprint:
        from workbench.models.families.voxtral.footprint import estimate, for_dummy_weights

        params = for_dummy_weights(self._known, placement) if self.is_dummy else self._known
        return estimate(params, placement)

    def check_files(self, locate: hub.Locate) -> VoxtralConfig:
        return _read_params(locate)

    def load(self, locate: hub.Locate | None, placement: Placement) -> "VoxtralRunner":
        from workbench.models.autoregressive.dummy import depth_caveat
        from workbench.models.families.voxtral.footprint import for_dummy_weights
        from workbench.models.families.voxtral.runner import VoxtralRunner

        if locate:
            params = _read_params(locate)
        else:
            params = for_dummy_weights(self._known, placement)
            self.dummy_caveat = depth_caveat(params.n_layers, self._known.n_layers)
        return VoxtralRunner(self.name, params, locate, placement)


def _is_released(source: str) -> bool:
    return source.lower() == CATALOG["voxtral-tts"].hub_id.lower() and not os.path.isdir(source)


def _known_params(source: str, locate: hub.Locate) -> VoxtralConfig:
    """The released model is described with no download."""
    return released.released_params() if _is_released(source) else _read_params(locate)


def _read_params(locate: hub.Locate) -> VoxtralConfig:
    return parse_config(VoxtralConfig, locate("params.json"))
