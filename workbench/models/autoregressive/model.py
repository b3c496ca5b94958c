"""The front door of a family with one set of weights, from the hub, from a folder or made up."""

import logging
from abc import abstractmethod
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from workbench.errors import WorkbenchError
from workbench.models.catalog import CATALOG
from workbench.models.contract import Model, Placement, Runner, VoiceData
from workbench.models.footprint import Footprint
from workbench.models.loading import hub
from workbench.models.loading.embeddings import to_array
from workbench.models.loading.model_files import FileList, ModelFiles
from workbench.models.runner_cache import Loadable
from workbench.text.segments import primary_language

_log = logging.getLogger(__name__)
SAMPLING = frozenset({"temperature", "top_k", "top_p", "repetition_penalty", "max_frames"})
RunnerT = TypeVar("RunnerT", bound=Runner[Any])


class AutoregressiveModel(Model, Generic[RunnerT]):
    network: str  # says which weights a baked voice is for
    file_list: ClassVar[FileList]
    languages: Collection[str]  # their codes
    detects_language = True  # so it can be asked for "auto"

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        self.name, self.source = name, source or CATALOG[name].hub_id
        self.files = ModelFiles(self.source, self.file_list)
        self.is_dummy = False

    @abstractmethod
    def footprint(self, placement: Placement) -> Footprint: ...

    @abstractmethod
    def load(self, locate: hub.Locate | None, placement: Placement) -> RunnerT:
        """With nowhere to `locate` files, the weights are random."""

    @abstractmethod
    def check_files(self, locate: hub.Locate) -> object:
        """Read the configs, so that a model that cannot run is refused before its download."""

    def download(self) -> hub.Locate:
        """Fetch all that `load` reads."""
        return self.files.download(self.check_files)

    def runner(self, placement: Placement) -> RunnerT:
        download = cache(lambda: None if self.is_dummy else self.download())

        def load(where: Placement) -> RunnerT:
            runner = self.load(download(), where)
            if self.dummy_caveat:
                _log.warning("%s runs on dummy weights. %s", self.name, self.dummy_caveat)
            return runner

        wanted = Loadable(self.name, placement, self.footprint, load, download=download)
        return self.runners.runner(wanted)

    def use_dummy_weights(self) -> bool:
        self.is_dummy = True
        self.network += ", dummy"  # what is baked on noise is of no use to the real weights
        return True

    def check_language(self, voice_language: str, asked: str) -> str:
        """Empty if none was asked for."""
        code = primary_language(asked)
        if code == "auto" and self.detects_language:
            return ""
        if asked and code not in self.languages:
            raise WorkbenchError(
                f"{self.name} cannot speak {asked[:40]!r}. It speaks: {', '.join(self.languages)}."
            )
        return code

    def vector_voice(self, given: object, size: int) -> VoiceData:
        """For a family whose voice is one vector."""
        speaker = to_array(given, "The voice's embedding")
        if speaker.shape != (size,):
            raise WorkbenchError(
                f"The voice's embedding has the shape {speaker.shape}. {self.name} needs ({size},)."
            )
        return VoiceData({"speaker": speaker}, "", self.network)

    def is_for(self, baked: VoiceData) -> bool:
        return baked.network == self.network

    def check_network(self, baked: VoiceData) -> None:
        if not self.is_for(baked):
            raise WorkbenchError(
                f"The voice is for another model of this family ({baked.network[:60]}), "
                f"not {self.name} ({self.network}). Bake it again with this one."
            )
