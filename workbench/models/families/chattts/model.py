"""The ChatTTS model. It ships no voices: any name is the seed of a random speaker."""

import os
import re
from pathlib import Path

import numpy as np
import torch

from workbench.audio.clips import Clip
from workbench.errors import WorkbenchError
from workbench.models.autoregressive.model import SAMPLING, AutoregressiveModel
from workbench.models.contract import Placement, Voice, VoiceData
from workbench.models.families.chattts.config import (
    CONFIG_FILE,
    DOWNLOAD_BYTES,
    HUB_ID,
    RELEASED,
    ChatTtsConfig,
    ChatTtsOptions,
)
from workbench.models.families.chattts.runner import LANGUAGES, ChatTtsRunner
from workbench.models.families.chattts.speakers import (
    SEED,
    STATISTICS_FILE,
    SpeakerDistribution,
    read_speakers,
    seed_of,
)
from workbench.models.loading.model_files import FileList
from workbench.models.loading.pickles import load_pickle

# Listed, so that a picker has something to offer.
_EXAMPLES = ("default", "alder", "birch", "hazel", "rowan", "willow")
_ANY_HUB_ID = re.compile(r"(?i)\w[\w.-]*/chat-?tts")
_OWN_FILES = (CONFIG_FILE, "asset/Embed.safetensors", "asset/GPT.pt")  # the last is the old layout


class ChatTts(AutoregressiveModel[ChatTtsConfig, ChatTtsRunner]):
    options = frozenset({"language", "seed", *SAMPLING})
    options_type = ChatTtsOptions
    default_voice = _EXAMPLES[0]
    languages = LANGUAGES
    takes_any_name = True
    runner_type, config_type, released = ChatTtsRunner, ChatTtsConfig, {HUB_ID.lower(): RELEASED}
    file_list = FileList(
        settings=(CONFIG_FILE, "asset/tokenizer/tokenizer.json"),
        weights=tuple(f"asset/{s}.safetensors" for s in ("gpt/model", "Embed", "Decoder", "Vocos")),
        optional=(STATISTICS_FILE,),
    )

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        super().__init__(name, source, voices_dir)
        self._speakers: SpeakerDistribution | None = None
        self._size = self.config.hidden_size
        self.network = f"{self._size} wide"

    @classmethod
    def claims(cls, source: str) -> bool:
        if os.path.exists(path := os.path.expanduser(source)):
            return any(os.path.isfile(os.path.join(path, name)) for name in _OWN_FILES)
        return bool(_ANY_HUB_ID.fullmatch(source))

    def voices(self) -> list[Voice]:
        size = self.bytes_to_download(DOWNLOAD_BYTES)
        about = "Drawn from its name. Any other name is a speaker too."
        return [Voice(name, "", download_bytes=size, description=about) for name in _EXAMPLES]

    def has_voice(self, name: str) -> bool:
        """It takes `seed:N` itself, since the bank's blend of several would be less distinct."""
        return name in _EXAMPLES or bool(SEED.fullmatch(name))

    def read_voice(self, name: str) -> VoiceData:
        self._speakers = self._speakers or self._read_speakers()
        return VoiceData({"speaker": self._speakers.draw(seed_of(name))}, "", self.network)

    def _read_speakers(self) -> SpeakerDistribution:
        if self.is_dummy:
            return SpeakerDistribution(torch.ones(self._size), torch.zeros(self._size))
        return read_speakers(self.files.locate, self._size)

    def embed(self, given: object) -> VoiceData:
        if isinstance(given, Clip) or (isinstance(given, Path) and given.suffix != ".pt"):
            raise WorkbenchError(
                f"{self.name} cannot make a voice from {given.name}. "
                "Give any name, seed:N, or a speaker's tensor or its .pt file."
            )
        values = load_pickle(given) if isinstance(given, Path) else given
        return self.vector_voice(values, self._size)

    def unbake(self, baked: VoiceData) -> VoiceData:
        if set(baked.tensors) != {"speaker"} or baked.tensors["speaker"].ndim != 1:
            raise WorkbenchError("its tensors are not one speaker")
        return baked

    def prepare_voice(self, baked: VoiceData, placement: Placement) -> object:
        speaker = baked.tensors["speaker"]
        length = np.linalg.norm(speaker)
        if speaker.shape != (self._size,) or not 0 < length < np.inf:
            raise WorkbenchError(
                f"The voice is all zeros, or does not fit {self.name}. Choose or bake another."
            )
        dtype = getattr(torch, placement.dtype)
        return torch.tensor(speaker / length).to(placement.device, dtype)
