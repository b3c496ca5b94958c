"""The Piper model. Each voice is a network of its own, loaded when it is first asked for."""

import os
import random
import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.audio.loudness import gain_for
from workbench.errors import WorkbenchError, unknown_name
from workbench.models.contract import Loadable, Model, Placement, Stream, Voice, VoiceData
from workbench.models.families.piper import voices
from workbench.models.families.piper.config import VoiceConfig, read_config
from workbench.models.families.piper.footprint import estimate
from workbench.models.footprint import Footprint
from workbench.models.languages import language_code, wrong_language
from workbench.models.loading import hub
from workbench.models.loading.embeddings import to_array
from workbench.models.options import SpeechOptions
from workbench.text.segments import primary_language

if TYPE_CHECKING:
    from workbench.models.families.piper.runner import PiperRunner

DEFAULT_VOICE = "en_US-ljspeech-medium"
_VOICE_NAME = re.compile(r"[a-z]{2,3}_[A-Z]{2}-[^+(]+")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.onnx)")


class Piper(Model):
    options = frozenset({"language", "speed", "seed"})
    speed_range = 0.5, 1.25  # faster than this, it drops sounds

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        self.name = name
        own = _own_voices(source) if source else {}
        self._repo = source if source and _is_hub_id(source) else voices.HUB_ID
        self._index_is_stale = not own
        self._locations = own or voices.indexed_voices()
        self.default_voice = next(iter(own)) if own else source or DEFAULT_VOICE
        if voices_dir is not None:
            self._locations |= voices.local_voices(voices_dir)

    @classmethod
    def claims(cls, source: str) -> bool:
        is_name = _VOICE_NAME.fullmatch(source) and not source.endswith((".onnx", ".json"))
        is_cached = _is_hub_id(source) and voices.repo_voices(source, hub.cached_files(source))
        return bool(is_name or is_cached or _own_voices(source))

    @classmethod
    def estimate(cls, source: str, placement: Placement, voice: str = "") -> Footprint:
        return estimate("-high" in (voice or source), placement)

    def voices(self) -> list[Voice]:
        cached = set(hub.cached_files(self._repo))
        return [location.describe(name, cached) for name, location in self._locations.items()]

    def has_voice(self, name: str) -> bool:
        name = name.partition(":")[0] if not re.search("[+(]", name) else name
        is_unknown = name not in self._locations and _VOICE_NAME.fullmatch(name)
        # It may have been published since the index was cached.
        if is_unknown and self._index_is_stale and (newest := voices.newest_voices()):
            self._locations, self._index_is_stale = newest | self._locations, False
        return name in self._locations

    def config(self, voice: str) -> VoiceConfig:
        """A voice's settings. No weights are downloaded."""
        if not self.has_voice(voice):
            raise unknown_name("voice", voice, self._locations)
        return self._locations[voice.partition(":")[0]].config()

    def read_voice(self, name: str) -> VoiceData:
        network, colon, speaker = name.partition(":")
        location, tensors = self._locations[network], {}
        config = location.config()
        if config.num_speakers > 1:
            from workbench.models.families.piper.weights import read_speakers  # it imports torch

            wanted = speaker if colon else None
            _speaker_id(config, config.num_speakers, network, wanted)  # before the download
            table = read_speakers(location.files()[0])
            tensors["speaker"] = table[_speaker_id(config, len(table), network, wanted)]
        elif colon:
            raise WorkbenchError(
                f"The voice {network} has one speaker. Leave out ':{speaker[:40]}'."
            )
        return VoiceData(tensors, config.language_code, network)

    def embed(self, given: object) -> VoiceData:
        """Take a raw embedding as a speaker of the default voice's network."""
        default = self.read_voice(self._default_network())
        if "speaker" not in default.tensors or isinstance(given, Path):
            raise WorkbenchError(
                "A Piper voice is a whole network. Give its name, or its file as the model. "
                "An embedding needs a default voice with several speakers."
            )
        return replace(default, tensors={"speaker": to_array(given, "The voice's embedding")})

    def draw(self, rng: random.Random) -> list[str]:
        network = self._default_network()
        count = self._locations[network].config().num_speakers
        if count < 2:
            raise WorkbenchError(
                f"{network} has one speaker, so a seed cannot draw one. Use the model kokoro, "
                "or make a voice with several speakers the default."
            )
        return [f"{network}:{number}" for number in range(count)]

    def _default_network(self) -> str:
        network = self.default_voice.partition(":")[0]
        return network if network in self._locations else next(iter(self._locations))

    def unbake(self, baked: VoiceData) -> VoiceData:
        if not baked.network or any(
            k != "speaker" or t.ndim != 1 for k, t in baked.tensors.items()
        ):
            raise WorkbenchError("Piper needs a network's name, and at most a speaker's vector")
        return baked

    def check_language(self, voice_language: str, asked: str, voice: str = "") -> str:
        code = primary_language(asked := language_code(asked))
        if code != primary_language(voice_language):
            others = [v.name for v in self.voices() if primary_language(v.language) == code]
            raise wrong_language(voice, voice_language, asked, others)
        return voice_language

    def load_voice(self, baked: VoiceData, placement: Placement) -> object:
        import torch

        from workbench.models.families.piper.loudness import loudness_lufs

        if not self.has_voice(baked.network) or ":" in baked.network:
            raise unknown_name("voice", baked.network, self._locations, "The saved voice needs it.")
        runner = self._runner(baked.network, placement)
        table, speaker = runner.speakers, baked.tensors.get("speaker")
        found = None if speaker is None else speaker.shape
        needed = None if table is None else (table.shape[-1],)
        if found != needed:
            raise WorkbenchError(
                f"The speaker has the shape {found}, and {baked.network} needs {needed}."
            )
        vector = None if speaker is None else torch.tensor(speaker, device=placement.device)
        return baked.network, vector, gain_for(loudness_lufs(runner, vector, placement.dtype))

    def open(self, voice: object, options: SpeechOptions, placement: Placement) -> Stream:
        from workbench.models.families.piper.runner import PiperStream

        assert isinstance(voice, tuple)
        network, speaker, gain = voice
        runner = self._runner(network, placement)
        language = runner.config.language_code
        self.check_language(language, options.language or language, network)
        stream = PiperStream(runner, speaker, options)
        stream.gain = gain
        return stream

    def _runner(self, name: str, placement: Placement) -> "PiperRunner":
        download = cache(self._locations[name].files)

        def load(where: Placement) -> "PiperRunner":
            from workbench.models.families.piper.runner import PiperRunner
            from workbench.models.kernels import winograd

            weights, settings = download()
            runner = PiperRunner(self.name, weights, read_config(settings), where)
            if where.is_cpu and not winograd.library():  # our kernels build nothing for a shape
                runner.warm_up_cpu()
            return runner

        sizes = partial(self.estimate, name)
        return self.runners.runner(Loadable(self.name, placement, sizes, load, name, download))


def _own_voices(source: str) -> dict[str, voices.Location]:
    if _is_hub_id(source):
        return voices.listed_voices(source)
    path = Path(os.path.expanduser(source))
    return voices.local_voices(path) if source and os.path.exists(path) else {}


def _is_hub_id(source: str) -> bool:
    return bool(_HUB_ID.fullmatch(source)) and not os.path.exists(source)


def _speaker_id(config: VoiceConfig, count: int, network: str, speaker: str | None) -> int:
    names = config.speaker_id_map
    if speaker is None:
        number = config.default_speaker_id
    else:
        number = names.get(speaker, int(speaker) if re.fullmatch("[0-9]{1,9}", speaker) else -1)
    if not 0 <= number < count:
        hint = f"A number from 0 to {count - 1} works too."
        raise unknown_name(f"speaker of {network}", speaker or str(number), names or ["0"], hint)
    return number
