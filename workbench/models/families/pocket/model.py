"""The Pocket TTS model. It imports torch late, so that voices can be listed without it."""

import os
import random
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.audio.clips import Clip
from workbench.errors import WorkbenchError
from workbench.models.autoregressive.model import AutoregressiveModel
from workbench.models.contract import Placement, Voice, VoiceData
from workbench.models.families.pocket.config import PocketConfig, PocketOptions
from workbench.models.families.pocket.files import (
    CONFIG,
    WEIGHTS,
    FolderFiles,
    HubFiles,
    language_in,
    release_of,
)
from workbench.models.families.pocket.releases import LANGUAGES, OPEN_REPO, RELEASES, VOICES
from workbench.models.families.pocket.voices import (
    VOICES_BYTES,
    check_state,
    dummy_state,
    read_state,
)
from workbench.models.loading.configs import parse_config
from workbench.models.loading.hub import Locate
from workbench.models.loading.hub_errors import MissingFileError
from workbench.models.loading.model_files import FileList
from workbench.models.own_thread import in_own_thread

if TYPE_CHECKING:
    from workbench.models.families.pocket.runner import PocketRunner  # noqa: F401

_MAX_CLIP_S, _SPARE_ROWS = 30, 3  # the rows are for the pause and the start
# With the encoder, by the backbone's width and layers.
_PARAMETERS = {(1024, 6): 110e6, (1024, 24): 336e6, (512, 8): 28e6, (224, 8): 17e6, (112, 8): 12e6}


class Pocket(AutoregressiveModel[PocketConfig, "PocketRunner"]):
    """Pocket TTS. Each set of weights speaks one language, in any of the voices."""

    options = frozenset({"language", "seed", "temperature", "max_frames"})
    options_type = PocketOptions
    voices_bytes, default_source = VOICES_BYTES, OPEN_REPO
    blends = detects_language = False
    takes_clips = takes_safetensors = True
    file_list = FileList((), (WEIGHTS,))
    runner_type = "workbench.models.families.pocket.runner:PocketRunner"

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        super().__init__(name, source, voices_dir)
        release = release_of(self.source) if self.is_released else None
        self._files = HubFiles(release) if release else FolderFiles(self.source)
        language = language_in(self.config.weights_path or "") or language_in(self._files.name)
        self._language, self.default_voice = LANGUAGES[language or "english"]
        self.languages, self.network = [self._language], self._files.network
        self._presets = {voice.lower(): voice for voice in self._files.voices}
        if self._presets and self.default_voice not in self._presets:
            self.default_voice = self._files.voices[0]

    @classmethod
    def released_config(cls, hub_id: str) -> PocketConfig | None:
        return RELEASES[release].config if (release := release_of(hub_id)) else None

    @classmethod
    def claims(cls, source: str) -> bool:
        folder = Path(os.path.abspath(os.path.expanduser(source)))
        if os.path.isfile(folder / CONFIG):
            with (folder / CONFIG).open("rb") as file:
                return b"flow_lm" in file.read(100_000).replace(b"\0", b"")  # UTF-16 has zeros
        is_named = folder.name in RELEASES and os.path.isfile(folder / WEIGHTS)
        return is_named or release_of(source) is not None

    @classmethod
    def read_config(cls, locate: Locate) -> PocketConfig:
        """A folder with no config has the name of a released model, as it has on the hub."""
        try:
            return parse_config(PocketConfig, locate(CONFIG))
        except MissingFileError:
            if release := RELEASES.get(locate(WEIGHTS).absolute().parent.name):
                return release.config
            raise

    def download(self) -> Locate:
        for name in (self.config.flow_lm.lookup_table.file, WEIGHTS):
            self._files.locate(name)
        return self._files.locate

    def use_dummy_weights(self) -> bool:
        self._presets = self._presets or {name: name for name in VOICES}
        return super().use_dummy_weights()

    def voices(self) -> list[Voice]:
        backbone, size = self.config.flow_lm.transformer, 0
        if not (self.is_dummy or self._files.is_here):
            size = round(2 * _PARAMETERS[backbone.d_model, backbone.num_layers])
        found = []
        for name in self._presets.values():
            voice = Voice(name, self._language, download_bytes=size)
            if name in VOICES:
                source, licence = VOICES[name]
                about = f"From {source}. Licence: {licence}"
                voice = replace(voice, description=about, source=source, licence=licence)
            found.append(voice)
        return found

    def has_voice(self, name: str) -> bool:
        return name.lower() in self._presets

    def read_voice(self, name: str) -> VoiceData:
        name = self._presets[name.lower()]
        if self.is_dummy:
            state = dummy_state(name, self.config)
        else:
            state = read_state(self._files.locate(f"embeddings/{name}.safetensors"), self.config)
        return VoiceData({"state": state}, self._language, self.network)

    def draw(self, rng: random.Random) -> list[str]:
        raise WorkbenchError(
            f"{self.name}'s voices are recordings, so a seed cannot draw a new one. "
            f"Name one, such as {self.default_voice}."
        )

    def embed(self, given: object) -> VoiceData:
        if isinstance(given, Path) and given.suffix.lower() == ".safetensors":
            return VoiceData(
                {"state": read_state(given, self.config)}, self._language, self.network
            )
        clip = Clip.from_file(given) if isinstance(given, Path) else given
        if not isinstance(clip, Clip):
            raise WorkbenchError(
                f"{self.name} takes a voice's name, a clip or a .safetensors file of its makers, "
                f"not a {type(given).__name__}."
            )
        mimi = self.config.mimi
        frames = min(_MAX_CLIP_S * mimi.frame_rate, self.config.max_voice_rows - _SPARE_ROWS)
        samples = clip.samples(mimi.sample_rate)[: int(frames) * mimi.frame_samples]
        return VoiceData({"clip": samples}, self._language, self.network)

    def bake(self, data: VoiceData, placement: Placement) -> VoiceData:
        if "clip" not in data.tensors:
            return data
        locate = None if self.is_dummy else self._files.locate_for_cloning
        if locate:
            locate(WEIGHTS)  # first, so that a user with no access is told before any load
        runner = self.runner(placement)
        state = in_own_thread(lambda: runner.clone(data.tensors["clip"], locate))
        return replace(data, tensors={"state": state})

    def unbake(self, baked: VoiceData) -> VoiceData:
        state = baked.tensors.get("state")
        if state is None or state.ndim != 5 or state.shape[1] != 2 or not state.size:
            raise WorkbenchError("its tensors are not a backbone's keys and values")
        return baked

    def prepare_voice(self, baked: VoiceData, placement: Placement) -> object:
        state, runner = check_state(baked.tensors["state"], self.config), self.runner(placement)
        return in_own_thread(lambda: runner.to_device(state))
