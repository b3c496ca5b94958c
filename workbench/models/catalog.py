"""The model families, by name. Importing this loads none of them."""

import inspect
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from workbench.errors import FaultError, WorkbenchError, one_line, unknown_name
from workbench.files import as_name
from workbench.models.contract import Model, Placement, RunnerCache
from workbench.models.options import FamilyOption, SpeechOptions
from workbench.registry import Registry

_log = logging.getLogger(__name__)
ModelName = str | os.PathLike[str] | type[Model]


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    description: str
    hub_id: str
    licence: str
    verified: str  # shown wherever the model can be picked
    implementation: str | type[Model]  # a built-in one is module:class, to import when needed
    wants_gpu: bool = False  # it is slower than real time on a few cores
    is_commercial: bool = True  # whether its weights' licence is known to allow that use
    more_repos: tuple[str, ...] = ()  # other hub repos that it needs, such as a codec's
    sizes_from: str = ""  # the source of its sizes, if not its released config
    subfolder: str = ""  # of a hub repo that has several models

    @property
    def source(self) -> str:
        """Where its weights are, as its family takes that."""
        return f"{self.hub_id}/{self.subfolder}" if self.subfolder else self.hub_id

    @property
    def licence_notice(self) -> str:
        caution = "" if self.is_commercial else " Not for commercial use."
        return f"Its weights' licence: {self.licence}.{caution}"

    @property
    def family_name(self) -> str:
        """The name of its family's first entry, under which saved voices and cards are filed."""
        same = (e.name for e in _BUILT_IN.values() if e.implementation == self.implementation)
        return next(same, self.name)

    def family(self) -> type[Model]:
        if not isinstance(self.implementation, str):
            return self.implementation
        module, name = self.implementation.split(":")
        family: type[Model] = getattr(import_module(module), name)
        return family


def _qwen(suffix: str, variant: str, summary: str) -> Entry:
    return Entry(
        name=f"qwen3-tts{suffix}",
        description=f"Qwen3-TTS {variant}, in ten languages: {summary}",
        hub_id=f"Qwen/Qwen3-TTS-12Hz-{variant}",
        licence="Apache-2.0",
        verified="random weights only, against the reference code; not on real weights or a GPU",
        implementation="workbench.models.families.qwen3_tts.model:Qwen3Tts",
        wants_gpu=True,
    )


def _pocket(suffix: str, release: str, summary: str) -> Entry:
    return Entry(
        name=f"pocket-tts{suffix}",
        description=f"Pocket TTS {summary}: 27 voices, and cloning on a CPU (experimental)",
        hub_id="kyutai/pocket-tts-without-voice-cloning",
        subfolder=f"languages/{release}",
        licence="CC BY 4.0, and each voice has its own",
        verified="random weights only, end to end against pocket-tts; not on real weights or a "
        "GPU, so experimental",
        implementation="workbench.models.families.pocket.model:Pocket",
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


_BUILT_IN = {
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
        _pocket("", "english", "in English"),
        *(
            _pocket(f"-{language}", language, f"in {language.title()}")
            for language in ("dutch", "french", "german", "italian", "portuguese", "spanish")
        ),
        *(
            _pocket(f"-{size}m", f"english_{size}m_2026-10", f"in English, with {size}M parameters")
            for size in (18, 7, 2)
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
            "against the reference modules",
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
            "against ports, and once the reference code",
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


def _plugin_entry(name: str, family: Any) -> Entry:
    if not (isinstance(family, type) and issubclass(family, Model)):
        raise WorkbenchError(
            f"The model {name!r} is {repr(family)[:60]}. Give a subclass of "
            "workbench.plugins.Model, or wrap a function with workbench.from_function."
        )
    if inspect.isabstract(family):
        missing = ", ".join(sorted(family.__abstractmethods__))
        raise WorkbenchError(f"The model {name!r} lacks these methods: {missing}.")
    if not issubclass(family.options_type, SpeechOptions):
        raise WorkbenchError(f"The options_type of {name!r} must be a subclass of SpeechOptions.")
    family.family_options()  # which checks them
    description = (family.__doc__ or "").strip().partition("\n")[0].rstrip(".") or "A plugin"
    verified = "whatever its author chose; this project has not run it"
    return Entry(name, description, "", family.licence, verified, family)


CATALOG: Registry[Entry] = Registry("model", "workbench.models", _BUILT_IN, _plugin_entry)


def register_model(name: str, model: type[Model]) -> None:
    """Make a model available by name: to `Engine`, profiles, `compare`, the page and the routes.

    `model` is a subclass of `workbench.plugins.Model`, or what `from_function` gives.
    It raises `WorkbenchError` for a built-in name, or a class that lacks a method.
    """
    CATALOG.register(name, model)


def model_name(given: object) -> str:
    """A model as a name or a path. A class is given a name, which lasts while the class does."""
    if not callable(given):
        return as_name(given, "The model")
    return CATALOG.name_of(given) or CATALOG.add_unlisted(given, getattr(given, "__name__", ""))


def family_options(entries: Iterable[Entry]) -> dict[str, FamilyOption]:
    """The options that those models' families declare for themselves. It imports the families."""
    families = (entry.family() for entry in reversed(list(entries)))  # so that the first wins
    return {name: option for each in families for name, option in each.family_options().items()}


@contextmanager
def calling_plugin(entry: Entry, method: str) -> Iterator[None]:
    """Report a plugin's exception as a `WorkbenchError`, which callers handle for each model."""
    try:
        yield
    except Exception as error:
        if isinstance(error, WorkbenchError) or entry.name in _BUILT_IN:
            raise
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise FaultError(
            f"The model plugin {entry.name!r} failed in `{method}`: {cause}."
        ) from error


def hub_ids() -> dict[str, str]:
    return {entry.name: entry.source for entry in _BUILT_IN.values()}


def canonical_name(source: str) -> str:
    """The catalog's name for a built-in model's hub id. Any other source is left as it is."""
    return next((name for name, hub_id in hub_ids().items() if hub_id == source), source)


def find_model(source: str, voices_dir: Path | None = None) -> tuple[Entry, Model]:
    """The model behind a catalog name, a hub id or a path."""
    if voices_dir is not None and not os.path.isdir(voices_dir):
        raise WorkbenchError(
            f"The voices folder {str(voices_dir)!r} does not exist. Check the path."
        )
    entry, name = find_entry(source), canonical_name(source)
    with calling_plugin(entry, "__init__"):
        model = entry.family()(name, None if name in CATALOG else source, voices_dir)
        if not hasattr(model, "default_voice"):
            model.default_voice = model.voices()[0].name
    return entry, model


def find_entry(source: str) -> Entry:
    if entry := CATALOG.get(canonical_name(source)):
        return entry
    for entry in reversed(list(CATALOG.values())):  # Piper claims any ONNX file, so it is last
        if entry.name == entry.family_name and _claims(entry, source):
            return entry
    if os.path.exists(os.path.expanduser(source)):
        raise WorkbenchError(
            f"{source!r} holds no model that Workbench knows. "
            "A Piper voice is NAME.onnx with NAME.onnx.json beside it, "
            "and Kokoro is onnx/model.onnx with tokenizer.json. "
            "The others need the whole folder, as it is published."
        )
    raise unknown_name(
        "model",
        source,
        CATALOG.names(),
        "A model can also be a hub id, or a file or folder that exists.",
    )


def _claims(entry: Entry, source: str) -> bool:
    """A plugin that fails here must not hide the models of other families."""
    try:
        with calling_plugin(entry, "claims"):
            return entry.family().claims(source)
    except WorkbenchError as error:
        if entry.name in _BUILT_IN:
            raise
        _log.warning("%s", error)
        return False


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
        # It is entered for each load or bake of a voice, which an engine records.
        self.loading: Callable[[], AbstractContextManager[None]] = nullcontext
        self._voices_dir, self._asked = voices_dir, (device, dtype)
        self._models: dict[str, Model] = {}
        self.entries: dict[str, Entry] = {}  # of each model in use

    @cached_property
    def placement(self) -> Placement:
        from workbench.models.runtime.devices import (
            choose_placement,  # listing voices needs no torch
        )

        return choose_placement(*self._asked)

    def attach(self, placement: Placement, runners: RunnerCache) -> None:
        """Use an engine's device and runners. It is called before anything is loaded."""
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
