"""The MOSS-TTS model. It imports torch late, so that voices can be listed without it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from workbench.audio.clips import Clip
from workbench.errors import WorkbenchError
from workbench.models.autoregressive.model import SAMPLING, AutoregressiveModel, Signature
from workbench.models.contract import Placement, Voice, VoiceData
from workbench.models.families.moss.config import (
    CODEC_FOLDER,
    CODEC_HUB_ID,
    DOWNLOAD_BYTES,
    HUB_ID,
    LANGUAGES,
    RELEASED,
    SAMPLE_RATE,
    ModelConfig,
    MossConfig,
    codec_source,
    read_codec_config,
)
from workbench.models.loading import hub
from workbench.models.loading.configs import parse_config
from workbench.models.loading.model_files import FileList, ModelFiles
from workbench.models.own_thread import in_own_thread

if TYPE_CHECKING:
    from workbench.models.families.moss.runner import MossRunner  # noqa: F401

_CODEC = f"{CODEC_FOLDER}/"
_CODEC_FILES = FileList(("config.json",), ("model.safetensors",))


class Moss(AutoregressiveModel[MossConfig, "MossRunner"]):
    """A voice is a clip's codes. The default one has none, and its speaker comes from the seed."""

    options = frozenset({"language", "seed", *SAMPLING})
    blends = False
    network = "MOSS-Audio-Tokenizer"
    default_voice = "default"
    takes_clips = True
    languages = LANGUAGES
    signature = Signature("config.json", "model_type", "moss_tts_delay")
    file_list = FileList(("config.json", "vocab.json", "merges.txt"), ("model.safetensors",))
    runner_type = "workbench.models.families.moss.runner:MossRunner"

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        super().__init__(name, source, voices_dir)
        self._codec_files = ModelFiles(codec_source(self.source), _CODEC_FILES)

    @staticmethod
    def read_config(locate: hub.Locate) -> MossConfig:
        model = parse_config(ModelConfig, locate("config.json"))
        return MossConfig(model, read_codec_config(lambda name: locate(_CODEC + name)))

    @staticmethod
    def released_config(hub_id: str) -> MossConfig | None:
        return RELEASED if hub_id == HUB_ID else None

    @classmethod
    def describe(cls, files: ModelFiles) -> MossConfig:
        """A folder with no codec of its own uses the released one, whose config is known."""
        model, codec = map(_unless_released, (files.source, codec_source(files.source)))
        own = parse_config(ModelConfig, model("config.json")) if model else RELEASED.model
        return MossConfig(own, read_codec_config(codec))

    def dummy_config(self, placement: Placement) -> MossConfig:
        return self.fit_layers(
            self.config.model.backbone().layers, self.config.with_layers, placement
        )

    def download(self) -> hub.Locate:
        codec = self._codec_files
        own = self.files.download(lambda locate: self.read_config(_joined(locate, codec.locate)))
        return _joined(own, codec.download(read_codec_config))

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
        locate = None if self.is_dummy else self._codec_files.download(read_codec_config)
        codes = in_own_thread(lambda: self._encode(data.tensors["clip"], locate))
        return replace(data, tensors={"codes": codes})

    def _encode(self, clip: NDArray[np.float32], locate: hub.Locate | None) -> NDArray[np.float32]:
        """Encode a clip on the CPU, so that it takes no memory from the streams on a GPU."""
        import torch

        from workbench.models.families.moss.codec import encode_clip
        from workbench.models.loading.checkpoint import open_checkpoint
        from workbench.models.runtime.devices import inference

        config = read_codec_config(locate or _unless_released(self._codec_files.source))
        with inference(cpu := torch.device("cpu")):
            checkpoint = open_checkpoint(locate, cpu)
            return encode_clip(checkpoint, config, torch.tensor(clip)).float().numpy()

    def unbake(self, baked: VoiceData) -> VoiceData:
        if any(k != "codes" or t.ndim != 2 or not t.size for k, t in baked.tensors.items()):
            raise WorkbenchError("its tensors are not the codes of a clip")
        return baked

    def prepare_voice(self, baked: VoiceData, placement: Placement) -> object:
        from workbench.models.families.moss.footprint import max_reference_frames

        configs = self.runner(placement).config
        if (codes := baked.tensors.get("codes")) is None:
            return None
        if (
            codes.shape[1] != configs.model.n_vq
            or len(codes) > max_reference_frames(configs)
            or not np.isin(codes, np.arange(configs.model.audio_vocab_size)).all()
        ):
            raise WorkbenchError(f"The voice's codes do not fit {self.name}. Bake it again.")
        return codes.astype(np.int64)


def _joined(model: hub.Locate, codec: hub.Locate) -> hub.Locate:
    """Find the codec's files as if they were in the model's folder, wherever they are."""
    return lambda name: codec(name.removeprefix(_CODEC)) if name.startswith(_CODEC) else model(name)


def _unless_released(source: str) -> hub.Locate | None:
    return None if source in (HUB_ID, CODEC_HUB_ID) else hub.locator(source)
