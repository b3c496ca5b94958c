"""MOSS-TTS's front door. Whatever needs torch is imported once it is used."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from workbench.audio.clips import Clip
from workbench.errors import WorkbenchError
from workbench.models.autoregressive.model import SAMPLING, AutoregressiveModel
from workbench.models.contract import Placement, SpeechOptions, Stream, Voice, VoiceData
from workbench.models.families.moss.released import (
    CODEC_HUB_ID,
    DOWNLOAD_BYTES,
    HUB_ID,
    LANGUAGES,
    SAMPLE_RATE,
    codec_source,
)
from workbench.models.footprint import Footprint
from workbench.models.loading import hub
from workbench.models.loading.configs import peek
from workbench.models.loading.model_files import FileList, ModelFiles
from workbench.models.runtime.own_thread import in_own_thread

if TYPE_CHECKING:
    from workbench.models.families.moss.config import MossConfig
    from workbench.models.families.moss.runner import MossRunner

_CODEC_FILES = FileList(("config.json",), ("model.safetensors",))


@dataclass(frozen=True, slots=True)
class MossVoice:
    language: str
    reference: NDArray[np.int64] | None  # [frames, codebooks]


class Moss(AutoregressiveModel["MossRunner"]):
    """A voice is a clip's codes. The default one has none, and its speaker comes from the seed."""

    options = frozenset({"language", "seed", *SAMPLING})
    blends = False
    network = "MOSS-Audio-Tokenizer"
    default_voice = "default"
    takes_clips = True
    languages = LANGUAGES
    file_list = FileList(("config.json", "vocab.json", "merges.txt"), ("model.safetensors",))

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        super().__init__(name, source, voices_dir)
        self._codec_files = ModelFiles(codec_source(self.source), _CODEC_FILES)
        self._locate_codec: hub.Locate | None = None  # once real weights have been downloaded

    @classmethod
    def claims(cls, source: str) -> bool:
        if hub.is_folder(source):
            return peek(source, "config.json").get("model_type") == "moss_tts_delay"
        return source == HUB_ID

    @classmethod
    def estimate(cls, source: str, placement: Placement, voice: str = "") -> Footprint:
        from workbench.models.families.moss.footprint import estimate

        return estimate(_describe(source), placement)

    def voices(self) -> list[Voice]:
        repos = (
            [] if self.is_dummy else {self.source, codec_source(self.source)} & {*DOWNLOAD_BYTES}
        )
        # The sizes are round figures, so a repo that is nearly as large counts as whole.
        size = sum(
            DOWNLOAD_BYTES[repo] - here
            for repo in repos
            if (here := hub.downloaded_bytes(repo)) < 0.98 * DOWNLOAD_BYTES[repo]
        )
        return [Voice(self.default_voice, "", download_bytes=size)]

    def has_voice(self, name: str) -> bool:
        return name == self.default_voice

    def read_voice(self, name: str) -> VoiceData:
        return VoiceData({}, "", self.network)

    def embed(self, given: object) -> VoiceData:
        if isinstance(given, Path):
            given = Clip.from_file(given)
        if not isinstance(given, Clip):
            raise WorkbenchError(f"{self.name} has no speaker embeddings. Give it a clip to clone.")
        if given.transcript.strip():
            raise WorkbenchError(
                f"{self.name} clones from the clip alone. Leave the transcript out."
            )
        return VoiceData({"clip": given.samples(SAMPLE_RATE)}, "", self.network)

    def bake(self, data: VoiceData, placement: Placement) -> VoiceData:
        if "clip" not in data.tensors:
            return data
        if not self.is_dummy:
            self._download_codec()
        codes = in_own_thread(lambda: self._encode(data.tensors["clip"]))
        return replace(data, tensors={"codes": codes})

    def _encode(self, clip: NDArray[np.float32]) -> NDArray[np.float32]:
        """It needs only the codec. On the CPU it takes nothing from the streams on a GPU."""
        import torch

        from workbench.models.families.moss.codec import encode_clip
        from workbench.models.families.moss.config import read_codec_config
        from workbench.models.loading.checkpoint import open_checkpoint
        from workbench.models.runtime.devices import inference

        config = read_codec_config(self._locate_codec or _unless_released(self._codec_files.source))
        with inference(cpu := torch.device("cpu")):
            checkpoint = open_checkpoint(self._locate_codec, cpu)
            return encode_clip(checkpoint, config, torch.tensor(clip)).float().numpy()

    def unbake(self, baked: VoiceData) -> VoiceData:
        if any(k != "codes" or t.ndim != 2 or not t.size for k, t in baked.tensors.items()):
            raise WorkbenchError("its tensors are not the codes of a clip")
        return baked

    def check_language(self, voice_language: str, asked: str) -> str:
        names = {name.lower().split()[0]: code for code, name in LANGUAGES.items()}
        return super().check_language(voice_language, names.get(asked.lower(), asked))

    def load_voice(self, baked: VoiceData, placement: Placement) -> object:
        from workbench.models.families.moss.footprint import max_reference_frames

        self.check_network(baked)
        configs = self.runner(placement).configs
        if (codes := baked.tensors.get("codes")) is None:
            return MossVoice(baked.language, None)
        if (
            codes.shape[1] != configs.model.n_vq
            or len(codes) > max_reference_frames(configs)
            or not np.isin(codes, np.arange(configs.model.audio_vocab_size)).all()
        ):
            raise WorkbenchError(f"The voice's codes do not fit {self.name}. Bake it again.")
        return MossVoice(baked.language, codes.astype(np.int64))

    def open(self, voice: object, options: SpeechOptions, placement: Placement) -> Stream:
        from workbench.models.families.moss.stream import MossStream

        assert isinstance(voice, MossVoice)
        language = self.check_language(voice.language, options.language or voice.language)
        return MossStream(self.runner(placement), voice.reference, language, options)

    def footprint(self, placement: Placement) -> Footprint:
        from workbench.models.families.moss.footprint import estimate

        return estimate(self._known_configs(placement), placement)

    def check_files(self, locate: hub.Locate) -> "MossConfig":
        from workbench.models.families.moss.config import MossConfig

        return MossConfig.read(locate, self._codec_files.locate)

    def download(self) -> hub.Locate:
        locate = super().download()
        self._download_codec()
        return locate

    def _download_codec(self) -> None:
        from workbench.models.families.moss.config import read_codec_config

        self._locate_codec = self._codec_files.download(read_codec_config)

    def load(self, locate: hub.Locate | None, placement: Placement) -> "MossRunner":
        from workbench.models.families.moss.config import MossConfig
        from workbench.models.families.moss.runner import MossRunner

        codec = self._locate_codec
        configs = MossConfig.read(locate, codec) if locate else self._known_configs(placement)
        return MossRunner(self.name, configs, locate, codec, placement)

    def _known_configs(self, placement: Placement) -> "MossConfig":
        """With no download, and for dummy weights at a depth that fits."""
        from workbench.models.autoregressive.dummy import depth_caveat, dummy_depth
        from workbench.models.families.moss.footprint import estimate

        configs = _describe(self.source)
        if not self.is_dummy:
            return configs
        one, two = (
            sum(estimate(configs.with_layers(n), placement).weights.values()) for n in (1, 2)
        )
        layers = configs.model.backbone().layers
        kept = dummy_depth(layers, two - one, 2 * one - two, placement)
        self.dummy_caveat = depth_caveat(kept, layers)
        return configs.with_layers(kept)


def _describe(source: str) -> "MossConfig":
    """The two released repos are described with no download."""
    from workbench.models.families.moss.config import MossConfig

    return MossConfig.read(_unless_released(source), _unless_released(codec_source(source)))


def _unless_released(source: str) -> hub.Locate | None:
    return None if source in (HUB_ID, CODEC_HUB_ID) else hub.locator(source)
