"""The Voxtral TTS model. It imports torch late, so that voices can be listed without it."""

import random
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.audio import clips
from workbench.errors import WorkbenchError
from workbench.models.autoregressive.model import AutoregressiveModel, Signature
from workbench.models.catalog import CATALOG
from workbench.models.contract import Placement, Voice, VoiceData
from workbench.models.families.voxtral.config import (
    DOWNLOAD_BYTES,
    LANGUAGES,
    VOICE_ROWS,
    VoxtralConfig,
    native_language,
    released_params,
)
from workbench.models.families.voxtral.voices import (
    VOICES_BYTES,
    VoiceRows,
    dummy_rows,
    rows_of,
    to_rows,
)
from workbench.models.loading.model_files import FileList
from workbench.models.own_thread import in_own_thread

if TYPE_CHECKING:
    from workbench.models.families.voxtral.runner import VoxtralRunner  # noqa: F401

_HUB_ID = CATALOG["voxtral-tts"].hub_id
_DEFAULT_VOICE = "neutral_female"


class Voxtral(AutoregressiveModel[VoxtralConfig, "VoxtralRunner"]):
    # Codes are greedy, so it has no sampling options.
    options = frozenset({"language", "seed", "max_frames"})
    voices_bytes = VOICES_BYTES
    languages = LANGUAGES
    blends = False
    signature = Signature(
        "params.json", "model_type", "voxtral_tts", r"[\w.-]+/.*voxtral.*tts.*", "voice_embedding"
    )
    file_list = FileList(("params.json", "tekken.json"), ("consolidated.safetensors",))
    runner_type = "workbench.models.families.voxtral.runner:VoxtralRunner"
    config_type, released = VoxtralConfig, {_HUB_ID.lower(): released_params()}

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        super().__init__(name, source, voices_dir)
        self._presets = {voice.lower(): voice for voice in self.config.multimodal.codec.voice}
        self.default_voice = self._presets.get(_DEFAULT_VOICE, next(iter(self._presets.values())))
        self.network = f"{self.config.dim} wide"

    def dummy_config(self, placement: Placement) -> VoxtralConfig:
        return self.fit_layers(
            self.config.n_layers,
            lambda n: self.config.model_copy(update={"n_layers": n}),
            placement,
        )

    def voices(self) -> list[Voice]:
        size = self.bytes_to_download(DOWNLOAD_BYTES)
        return [
            Voice(name, native_language(name), download_bytes=size)
            for name in self._presets.values()
        ]

    def has_voice(self, name: str) -> bool:
        return name.lower() in self._presets

    def read_voice(self, name: str) -> VoiceData:
        name = self._presets[name.lower()]
        if self.is_dummy:
            count = VOICE_ROWS.get(name, VOICE_ROWS[_DEFAULT_VOICE])
            rows = dummy_rows(name, count, self.config.dim)
        else:
            rows = to_rows(self.files.locate(f"voice_embedding/{name}.pt"))
        return VoiceData({"rows": rows}, native_language(name), self.network)

    def draw(self, rng: random.Random) -> list[str]:
        raise WorkbenchError(
            f"{self.name}'s voices are recordings, so a seed cannot draw a new one. "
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
        self._check_width(rows, self.config)
        return VoiceData({"rows": rows}, "en", self.network)

    def unbake(self, baked: VoiceData) -> VoiceData:
        rows_of(baked)
        return baked

    def check_language(self, voice_language: str, asked: str) -> str:
        """The language only guides how the text is divided: the model detects it from the text."""
        return super().check_language(voice_language, asked) or voice_language

    def prepare_voice(self, baked: VoiceData, placement: Placement) -> object:
        import torch

        rows, runner = rows_of(baked), self.runner(placement)
        self._check_width(rows, runner.config)
        return in_own_thread(lambda: torch.tensor(rows).to(runner.device, runner.dtype))

    def _check_width(self, rows: VoiceRows, params: VoxtralConfig) -> None:
        if rows.shape[1] != params.dim:
            raise WorkbenchError(
                f"The voice's rows are {rows.shape[1]} wide, and {self.name}'s are {params.dim}. "
                "Use a voice that was made for these weights."
            )
