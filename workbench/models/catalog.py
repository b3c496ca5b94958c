"""The model families, by name. Importing this loads none of them."""

import os
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

from workbench.errors import WorkbenchError, unknown_name
from workbench.models.contract import Model, Placement
from workbench.models.runner_cache import RunnerCache


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    description: str
    hub_id: str
    licence: str
    verified: str  # shown wherever the model can be picked
    implementation: str  # module:class
    wants_gpu: bool = False  # it is slower than real time on a few cores
    is_commercial: bool = True  # whether its weights' licence is known to allow that use
    more_repos: tuple[str, ...] = ()  # that it needs too, such as a codec's
    sizes_from: str = ""  # if its released config has not been seen

    @property
    def licence_notice(self) -> str:
        caution = "" if self.is_commercial else " Not for commercial use."
        return f"Its weights' licence: {self.licence}.{caution}"

    @property
    def family_name(self) -> str:
        """That of its first entry. Saved voices and cards go by it."""
        return next(e.name for e in CATALOG.values() if e.implementation == self.implementation)

    def family(self) -> type[Model]:
        module, name = self.implementation.split(":")
        family: type[Model] = getattr(import_module(module), name)
        return family


def _qwen(suffix: str, variant: str, gist: str) -> Entry:
    return Entry(
        name=f"qwen3-tts{suffix}",
        description=f"Qwen3-TTS {variant}, in ten languages: {gist}",
        hub_id=f"Qwen/Qwen3-TTS-12Hz-{variant}",
        licence="Apache-2.0",
        verified="random weights only, against the makers' code; not on real weights or a GPU",
        implementation="workbench.models.families.qwen3_tts.model:Qwen3Tts",
        wants_gpu=True,
    )


def _experimental(
    name: str,
    where: str,
    description: str,
    hub_id: str,
    licence: str,
    reference: str,
    sizes_from: str = "third parties' ports",
    more_repos: tuple[str, ...] = (),
) -> Entry:
    return Entry(
        name=name,
        description=f"{description} (experimental)",
        hub_id=hub_id,
        licence=licence,
        verified=f"random weights only, {reference}; not on real weights or a GPU, so experimental",
        implementation=f"workbench.models.families.{where}",
        wants_gpu=True,
        is_commercial=licence == "Apache-2.0",
        more_repos=more_repos,
        sizes_from=sizes_from,
    )


CATALOG = {
    entry.name: entry
    for entry in [
        Entry(
            name="piper",
            description="Small, fast voices in many languages (VITS)",
            hub_id="rhasspy/piper-voices",
            licence="differs by voice: see its MODEL_CARD",
            verified="real weights on a CPU; not yet run on a GPU",
            implementation="workbench.models.families.piper.model:Piper",
        ),
        Entry(
            name="kokoro",
            description="Kokoro-82M: natural voices that blend, in six languages",
            hub_id="onnx-community/Kokoro-82M-v1.0-ONNX",
            licence="Apache-2.0",
            verified="real weights on a CPU; not yet run on a GPU",
            implementation="workbench.models.families.kokoro.model:Kokoro",
        ),
        _qwen("", "0.6B-CustomVoice", "nine preset speakers"),
        _qwen("-base", "0.6B-Base", "clones a voice from a clip"),
        _qwen("-1.7b", "1.7B-CustomVoice", "preset speakers that follow instructions"),
        _qwen("-1.7b-base", "1.7B-Base", "clones a voice from a clip"),
        _qwen("-1.7b-design", "1.7B-VoiceDesign", "makes a voice from a description"),
        _experimental(
            "xtts-v2",
            "xtts.model:Xtts",
            "XTTS-v2: 58 speakers and cloning from a clip, in 17 languages",
            "coqui/XTTS-v2",
            "Coqui Public Model License",
            "end to end against coqui-tts",
        ),
        _experimental(
            "chattts",
            "chattts.model:ChatTts",
            "ChatTTS: conversational English and Chinese, where any name is a voice",
            "2Noise/ChatTTS",
            "CC BY-NC 4.0",
            "against the makers' modules",
            sizes_from="",
        ),
        _experimental(
            "voxtral-tts",
            "voxtral.model:Voxtral",
            "Voxtral 4B TTS: twenty preset voices in nine languages",
            "mistralai/Voxtral-4B-TTS-2603",
            "CC BY-NC 4.0",
            "against vllm-omni's modules and mistral-common",
        ),
        _experimental(
            "moss-tts",
            "moss.model:Moss",
            "MOSS-TTS v1.5, 8B: clones a voice from a clip, in 31 languages",
            "OpenMOSS-Team/MOSS-TTS-v1.5",
            "Apache-2.0",
            "against ports, and once the makers' code",
            more_repos=("OpenMOSS-Team/MOSS-Audio-Tokenizer",),
        ),
        _experimental(
            "easymagpie",
            "easymagpie.model:EasyMagpie",
            "EasyMagpie: speaks as text arrives. Convert NVIDIA's .nemo archives first",
            "nvidia/easymagpietts_NEXT",
            "unknown",
            "end to end against NeMo",
            sizes_from="an example config of NeMo's",
        ),
    ]
}
DEFAULT_MODEL = "piper"
_LOAD_FORMATS = ("auto", "dummy")


def hub_ids() -> dict[str, str]:
    return {entry.name: entry.hub_id for entry in CATALOG.values()}


def canonical_name(source: str) -> str:
    """A catalog entry's hub id is another name for it."""
    return next((name for name, hub_id in hub_ids().items() if hub_id == source), source)


def find_model(source: str, voices_dir: Path | None = None) -> tuple[Entry, Model]:
    """The model behind a catalog name, a hub id or a path."""
    if voices_dir is not None and not os.path.isdir(voices_dir):
        raise WorkbenchError(
            f"The voices folder {str(voices_dir)!r} does not exist. Check the path."
        )
    entry, name = find_entry(source), canonical_name(source)
    return entry, entry.family()(name, None if name in CATALOG else source, voices_dir)


def find_entry(source: str) -> Entry:
    if entry := CATALOG.get(canonical_name(source)):
        return entry
    for entry in reversed(CATALOG.values()):  # Piper claims any ONNX file, so it is asked last
        if entry.name == entry.family_name and entry.family().claims(source):
            return entry
    if os.path.exists(os.path.expanduser(source)):
        raise WorkbenchError(
            f"{source!r} holds no model that Workbench knows. "
            "A Piper voice is NAME.onnx with NAME.onnx.json beside it, "
            "and Kokoro is onnx/model.onnx with tokenizer.json. "
            "The others need the whole folder, as their makers publish it."
        )
    raise unknown_name(
        "model", source, CATALOG, "A model can also be a hub id, or a file or folder that exists."
    )


class ModelSet:
    """The models that one engine or bank has in use."""

    def __init__(
        self, voices_dir: Path | None, device: str | None, dtype: str | None, load_format: str
    ) -> None:
        if load_format not in _LOAD_FORMATS:
            raise unknown_name("load format", str(load_format), _LOAD_FORMATS)
        self._wants_dummies = load_format == "dummy"
        self.dummies: set[str] = set()  # the models whose sound is noise
        self.runners = RunnerCache()
        self._voices_dir, self._wish = voices_dir, (device, dtype)
        self._models: dict[str, Model] = {}
        self.entries: dict[str, Entry] = {}  # the family of each

    @cached_property
    def placement(self) -> Placement:
        from workbench.models.runtime.devices import (
            choose_placement,  # listing voices needs no torch
        )

        return choose_placement(*self._wish)

    def attach(self, placement: Placement, runners: RunnerCache) -> None:
        """To an engine, before anything is loaded."""
        self.placement, self.runners = placement, runners
        for model in self._models.values():
            model.runners = runners

    def find(self, source: str) -> tuple[str, Model]:
        name = canonical_name(source)
        if model := self._models.get(name):
            return name, model
        self.entries[name], model = find_model(name, self._voices_dir)
        model.runners = self.runners
        if self._wants_dummies and model.use_dummy_weights():
            self.dummies.add(name)
        return name, self._models.setdefault(name, model)

    def unload(self) -> None:
        self._models.clear()
        self.runners.clear()
