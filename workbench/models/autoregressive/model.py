"""The base class of an autoregressive family's `Model`, for downloaded or dummy weights."""

import logging
import os
import pkgutil
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from workbench.errors import WorkbenchError
from workbench.models.catalog import CATALOG
from workbench.models.contract import Loadable, Model, Placement, Stream, VoiceData
from workbench.models.footprint import Footprint
from workbench.models.languages import language_code
from workbench.models.loading import hub
from workbench.models.loading.configs import parse_config, peek
from workbench.models.loading.embeddings import to_array
from workbench.models.loading.model_files import FileList, ModelFiles
from workbench.models.options import SpeechOptions
from workbench.text.segments import primary_language

if TYPE_CHECKING:  # it imports torch
    from workbench.models.autoregressive.runner import AutoregressiveRunner

_log = logging.getLogger(__name__)
SAMPLING = frozenset({"temperature", "top_k", "top_p", "repetition_penalty", "max_frames"})
ConfigT = TypeVar("ConfigT")
RunnerT = TypeVar("RunnerT", bound="AutoregressiveRunner[Any, Any, Any]")


@dataclass(frozen=True, slots=True)
class Signature:
    """How `claims` recognises a family's folder or hub repo: by one value in a JSON file."""

    file: str
    key: str
    value: object
    hub_ids: str = ""  # a pattern for the hub ids whose file is worth fetching
    marker: str = ""  # a path that only this family has, for a folder whose file is unreadable


class AutoregressiveModel(Model, Generic[ConfigT, RunnerT]):
    """A family with one set of weights. `ConfigT` is whatever holds its dimensions."""

    network: str  # names the weights that a baked voice is for
    file_list: ClassVar[FileList]  # every file that the runner reads
    signature: ClassVar[Signature]
    runner_type: ClassVar[type[Any] | str]  # or its `module:Class`, to import torch late
    config_type: ClassVar[type[Any]]  # a pydantic model, for the first of the `settings` files
    released: ClassVar[Mapping[str, Any]] = {}  # their configs, by hub id in lower case
    default_source: ClassVar[str] = ""  # a plugin's hub id or folder, for when it is just named
    languages: Collection[str]  # their codes
    detects_language = True  # whether it accepts the language "auto"

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        self.name, self.source = name, source or CATALOG[name].source or self.default_source
        self.files = ModelFiles(self.source, self.file_list)
        self.is_dummy = False

    @classmethod
    def read_config(cls, locate: hub.Locate) -> ConfigT:
        """Read and check the config files. It runs before any weights are downloaded."""
        config: ConfigT = parse_config(cls.config_type, locate(cls.file_list.settings[0]))
        return config

    @classmethod
    def released_config(cls, hub_id: str) -> ConfigT | None:
        """Give a released model's config, so that it can be listed and planned offline."""
        return cls.released.get(hub_id.lower())

    @classmethod
    def _runner_class(cls) -> type[RunnerT]:
        given = cls.runner_type
        return pkgutil.resolve_name(given) if isinstance(given, str) else given

    @abstractmethod
    def prepare_voice(self, baked: VoiceData, placement: Placement) -> Any:
        """Check a voice's tensors, and put them on the device. The result is cached."""

    def open_stream(
        self, voice: Any, language: str, options: SpeechOptions, placement: Placement
    ) -> Stream:
        """Start a request in a prepared voice. `language` is a code, or "" if none was named."""
        runner = self.runner(placement)
        return runner.stream_type(runner, voice, language, options)

    def dummy_config(self, placement: Placement) -> ConfigT:
        """Give the dimensions for random weights. A large model uses `fit_layers` here."""
        return self.config

    @classmethod
    def _released(cls, source: str) -> ConfigT | None:
        return None if hub.is_folder(source) else cls.released_config(source)

    @classmethod
    def describe(cls, files: ModelFiles) -> ConfigT:
        """Give the config for those files, with no download if they are a released model's."""
        return cls._released(files.source) or cls.read_config(files.locate)

    @cached_property
    def config(self) -> ConfigT:
        """The dimensions, before loading. Loading always reads the model's own files."""
        return self.describe(self.files)

    @property
    def is_released(self) -> bool:
        return self._released(self.source) is not None

    @classmethod
    def claims(cls, source: str) -> bool:
        if cls._released(source):
            return True
        sign = cls.signature
        is_named = sign.hub_ids and re.fullmatch(sign.hub_ids, source, re.IGNORECASE)
        if (is_named or hub.is_folder(source)) and (config := peek(source, sign.file)):
            return config.get(sign.key) == sign.value
        return bool(sign.marker) and os.path.exists(os.path.expanduser(f"{source}/{sign.marker}"))

    @classmethod
    def estimate(cls, source: str, placement: Placement, voice: str = "") -> Footprint:
        return cls._runner_class().estimate(
            cls.describe(ModelFiles(source or cls.default_source, cls.file_list)), placement
        )

    def footprint(self, placement: Placement) -> Footprint:
        """Estimate the memory for the weights that `runner` would load, dummy or real."""
        config = self.dummy_config(placement) if self.is_dummy else self.config
        return self._runner_class().estimate(config, placement)

    def bytes_to_download(self, released_bytes: int) -> int:
        """Give `released_bytes` if this is the released model and it is not cached, or else 0."""
        is_here = self.is_dummy or hub.cached(self.source, self.file_list.weights[0])
        return released_bytes if self.is_released and not is_here else 0

    def download(self) -> hub.Locate:
        """Fetch every file that the runner reads."""
        return self.files.download(self.read_config)

    def runner(self, placement: Placement) -> RunnerT:
        """Give the runner, and load it if it is not loaded."""
        download = cache(lambda: None if self.is_dummy else self.download())

        def load(where: Placement) -> RunnerT:
            locate = download()
            config = self.read_config(locate) if locate else self.dummy_config(where)
            kind = self._runner_class()
            runner = kind(self.name, config, locate, where, kind.estimate(config, where))
            if self.dummy_caveat:
                _log.warning("%s runs on dummy weights. %s", self.name, self.dummy_caveat)
            return runner

        wanted = Loadable(self.name, placement, self.footprint, load, download=download)
        return self.runners.runner(wanted)

    def use_dummy_weights(self) -> bool:
        self.is_dummy = True
        self.network += ", dummy"  # a voice baked on random weights is no use to the real ones
        return True

    def fit_layers(
        self, layers: int, resized: Callable[[int], ConfigT], placement: Placement, least: int = 1
    ) -> ConfigT:
        """Give `resized(n)` for as many of the real `layers` as fit, and set `dummy_caveat`."""
        from workbench.models.decoder.footprint import dummy_depth  # it imports torch

        estimate = self._runner_class().estimate
        depth = dummy_depth(layers, lambda n: estimate(resized(n), placement), placement)
        kept, self.dummy_caveat = max(least, depth), ""
        if kept < layers:
            self.dummy_caveat = (
                f"It has {kept} of the real model's {layers} layers, which is what fits here, "
                "so it is faster and smaller than that model."
            )
        return resized(kept)

    def check_language(self, voice_language: str, asked: str) -> str:
        """Give the code of the language asked for, or "" to let the model detect it."""
        code = primary_language(language_code(asked))
        if code == "auto" and self.detects_language:
            return ""
        if asked and code not in self.languages:
            raise WorkbenchError(
                f"{self.name} cannot speak {asked[:40]!r}. It speaks: {', '.join(self.languages)}."
            )
        return code

    def vector_voice(self, given: object, size: int) -> VoiceData:
        """Make a voice from a raw embedding, in a family whose voice is one vector."""
        speaker = to_array(given, "The voice's embedding")
        if speaker.shape != (size,):
            raise WorkbenchError(
                f"The voice's embedding has the shape {speaker.shape}. {self.name} needs ({size},)."
            )
        return VoiceData({"speaker": speaker}, "", self.network)

    def load_voice(self, baked: VoiceData, placement: Placement) -> object:
        if baked.network != self.network:
            raise WorkbenchError(
                f"The voice is for another model of this family ({baked.network[:60]}), "
                f"not {self.name} ({self.network}). Bake it again with this one."
            )
        return self.prepare_voice(baked, placement), baked.language

    def open(self, voice: object, options: SpeechOptions, placement: Placement) -> Stream:
        assert isinstance(voice, tuple)
        prepared, language = voice
        language = self.check_language(language, options.language or language)
        return self.open_stream(prepared, language, options, placement)
