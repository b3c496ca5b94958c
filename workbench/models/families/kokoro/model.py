"""The Kokoro model. All voices share one network, which is loaded when it is first needed."""

import json
import os
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from workbench.audio.loudness import gain_for
from workbench.errors import WorkbenchError, one_line
from workbench.models.catalog import CATALOG
from workbench.models.contract import Loadable, Model, Placement, Stream, Voice, VoiceData
from workbench.models.families.kokoro import voices
from workbench.models.footprint import Footprint
from workbench.models.languages import language_code
from workbench.models.loading import hub
from workbench.models.loading.model_files import FileList, ModelFiles
from workbench.models.non_autoregressive.loudness_cache import cached_lufs
from workbench.models.options import SpeechOptions
from workbench.models.own_thread import in_own_thread
from workbench.text.segments import primary_language

if TYPE_CHECKING:
    from workbench.models.families.kokoro.runner import KokoroRunner

HUB_ID = CATALOG["kokoro"].hub_id
DEFAULT_VOICE = "af_heart"
_WEIGHTS, _VOCABULARY = "onnx/model.onnx", "tokenizer.json"
_WEIGHTS_BYTES, _VOICE_BYTES = 326_000_000, 522_240
_MOST_SPREAD_LU = 12.0  # in loudness, between parts whose baked data may be mixed
_ESPEAK = {"en": "en-us", "es": "es", "fr": "fr-fr", "hi": "hi", "it": "it", "pt": "pt-br"}


class Kokoro(Model):
    options = frozenset({"language", "speed", "seed"})
    speed_range = 0.5, 1.25  # faster than this, it drops sounds
    bake_version = 2
    voices_bytes = voices.LOADED_BYTES

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        self.name = name
        self._weights = _find_weights(source) if source else None
        self._files = ModelFiles(HUB_ID, FileList((_VOCABULARY,), (_WEIGHTS,)))
        self._local: dict[str, Path] = {}
        for folder in filter(None, [self._weights and _root(self._weights), voices_dir]):
            self._local |= voices.local_voices(folder)
        usable = [name for name in self._local if espeak_voice(voices.language_of(name))]
        self.default_voice = usable[0] if usable and DEFAULT_VOICE not in usable else DEFAULT_VOICE

    @classmethod
    def claims(cls, source: str) -> bool:
        return _find_weights(source) is not None

    @classmethod
    def estimate(cls, source: str, placement: Placement, voice: str = "") -> Footprint:
        from workbench.models.families.kokoro.footprint import estimate

        return estimate(placement)

    def voices(self) -> list[Voice]:
        weights_bytes = 0 if self._weights or hub.cached(HUB_ID, _WEIGHTS) else _WEIGHTS_BYTES
        return [
            Voice(
                name,
                voices.language_of(name),
                download_bytes=weights_bytes + (0 if self._is_here(name) else _VOICE_BYTES),
                verified=name in voices.PUBLISHED,
                description=voices.describe(name),
            )
            for name in sorted({*voices.PUBLISHED, *self._local})
            if espeak_voice(voices.language_of(name))
        ]

    def _is_here(self, name: str) -> bool:
        return name in self._local or bool(hub.cached(HUB_ID, f"voices/{name}.bin"))

    def has_voice(self, name: str) -> bool:
        return name in self._local or name in voices.PUBLISHED

    def read_voice(self, name: str) -> VoiceData:
        try:
            path = self._local.get(name) or self._files.locate(f"voices/{name}.bin")
        except WorkbenchError as error:
            raise type(error)(
                f"{error} To use the Kokoro voice {name} without the hub, put Kokoro's "
                f"{name}.bin or {name}.pt in a folder, and give that as voices_dir (--voices-dir)."
            ) from error
        return self.embed(path)

    def embed(self, given: object) -> VoiceData:
        if isinstance(given, Path):
            return VoiceData({"table": voices.read_table(given)}, voices.language_of(given.stem))
        return VoiceData({"table": voices.to_table(given, "The voice's embedding")}, "en_US")

    def draw(self, rng: random.Random) -> list[str]:
        return list(voices.SEED_GROUPS[1 if rng.random() < 0.5 else 0])

    def unbake(self, baked: VoiceData) -> VoiceData:
        shapes = {key: tensor.shape for key, tensor in baked.tensors.items()}
        if shapes != voices.VOICE_SHAPES:
            raise WorkbenchError(
                f"its tensors are {shapes}, and Kokoro needs {voices.VOICE_SHAPES}"
            )
        return replace(baked, tensors={"table": baked.tensors["table"]}, loudness_lufs=None)

    def bake(self, data: VoiceData, placement: Placement) -> VoiceData:
        import torch

        runner, table = self._runner(placement), data.tensors["table"]
        summaries, moments, lufs = in_own_thread(lambda: runner.calibrate(torch.tensor(table)))
        tensors = {"table": table, "summaries": summaries.numpy(), "moments": moments.numpy()}
        return replace(data, tensors=tensors, loudness_lufs=lufs)

    def blend_baked(
        self, blended: VoiceData, parts: Sequence[tuple[VoiceData, float]]
    ) -> VoiceData | None:
        """Every voice is baked on the same sentences, so its examples mix one for one.

        It takes parts of a known and similar loudness. A silent one would spoil the mean.
        """
        levels = [part.loudness_lufs for part, _ in parts if part.loudness_lufs is not None]
        if len(levels) < len(parts) or max(levels) - min(levels) > _MOST_SPREAD_LU:
            return None
        weights = [weight for _, weight in parts]
        summaries, moments = (
            np.stack([part.tensors[key] for part, _ in parts]) for key in ("summaries", "moments")
        )
        moments[:, :, 1] = np.sqrt(moments[:, :, 1].clip(min=0))  # deviations mix, not variances
        summaries, moments = (np.average(x, 0, weights).astype("f4") for x in (summaries, moments))
        moments[:, 1] **= 2
        tensors = {**blended.tensors, "summaries": summaries, "moments": moments}
        lufs = max(float(np.average(levels, 0, weights)), min(levels))  # despite rounding
        return replace(blended, tensors=tensors, loudness_lufs=lufs)

    def check_language(self, voice_language: str, asked: str) -> str:
        """Any voice can speak any of the languages, with its own accent."""
        asked = language_code(asked)
        if not espeak_voice(asked):
            raise WorkbenchError(
                f"Kokoro cannot speak {asked[:40]!r} here, because espeak-ng does not give the "
                f"phonemes that it needs. Give one of these as the language: {', '.join(_ESPEAK)}."
            )
        return voice_language if asked.lower() == primary_language(voice_language) else asked[:20]

    def load_voice(self, baked: VoiceData, placement: Placement) -> object:
        import torch

        from workbench.models.families.kokoro.moments import MomentEstimator
        from workbench.models.families.kokoro.runner import KokoroVoice

        if (lufs := baked.loudness_lufs) is None:  # the first release's files have none
            runner, styles = self._runner(placement), baked.tensors["table"]
            identity = "kokoro", styles.tobytes(), placement.dtype
            lufs = cached_lufs(identity, lambda: runner.calibrate(torch.tensor(styles))[2])
        gain = gain_for(lufs)

        def load() -> KokoroVoice:  # styles feed float32 layers, whatever the vocoder's type
            device = torch.device(placement.device)
            table, summaries, moments = (
                torch.tensor(baked.tensors[k]) for k in voices.VOICE_SHAPES
            )
            estimator = MomentEstimator(summaries, moments, device)
            return KokoroVoice(table.to(device), estimator, baked.language, gain)

        return in_own_thread(load)

    def open(self, voice: object, options: SpeechOptions, placement: Placement) -> Stream:
        from workbench.models.families.kokoro.runner import KokoroStream, KokoroVoice

        assert isinstance(voice, KokoroVoice)
        language = self.check_language(voice.language, options.language or voice.language)
        return KokoroStream(self._runner(placement), voice, espeak_voice(language), options)

    def _runner(self, placement: Placement) -> "KokoroRunner":
        download = cache(self._download)

        def load(where: Placement) -> "KokoroRunner":
            from workbench.models.families.kokoro.runner import KokoroRunner

            weights, table = download()
            return KokoroRunner(self.name, weights, _read_vocabulary(table), where)

        sizes = partial(self.estimate, HUB_ID)
        return self.runners.runner(Loadable(self.name, placement, sizes, load, download=download))

    def _download(self) -> tuple[Path, Path]:
        """Give the paths of the weights and of the vocabulary."""
        if self._weights:
            return self._weights, _root(self._weights) / _VOCABULARY
        locate = self._files.download(lambda locate: _read_vocabulary(locate(_VOCABULARY)))
        return locate(_WEIGHTS), locate(_VOCABULARY)


def espeak_voice(language: str) -> str:
    """Give espeak-ng's voice for a language, or "" if Kokoro cannot speak it."""
    if language.lower().replace("_", "-") in ("en-gb", "en-uk", "en-au", "en-nz", "en-ie"):
        return "en-gb"
    return _ESPEAK.get(primary_language(language), "")


def _root(weights: Path) -> Path:
    return weights.parent.parent if weights.parent.name == "onnx" else weights.parent


def _find_weights(source: str) -> Path | None:
    """Find the weights in a copy of the hub repo, or in a folder with its files side by side."""
    path = Path(os.path.expanduser(source))
    for weights in (path, path / _WEIGHTS, path / "model.onnx"):
        is_file = weights.suffix == ".onnx" and os.path.isfile(weights)
        if source and is_file and os.path.isfile(_root(weights) / _VOCABULARY):
            return weights
    return None


def _read_vocabulary(path: Path) -> dict[str, int]:
    try:
        vocabulary = {
            str(k): int(v) for k, v in json.loads(path.read_bytes())["model"]["vocab"].items()
        }
        del vocabulary["$"]  # the pad
        if " " not in vocabulary or min(vocabulary.values()) < 1:
            raise ValueError("it is another model's")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise WorkbenchError(
            f"{str(path.resolve())!r} is corrupt or is not Kokoro's ({one_line(error)}). "
            "Replace it, or delete it if it was downloaded."
        ) from error
    return vocabulary
