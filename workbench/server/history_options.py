"""Whether a server keeps its history on disk, where, and how much."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from workbench.engine.engine import Engine
from workbench.engine.history.writer import check_size, recording_to_disk
from workbench.errors import WorkbenchError
from workbench.files import as_path


@dataclass(frozen=True, slots=True)
class HistoryOptions:
    """The history options of `create_app`, `launch` and the command, checked."""

    is_on: bool = True
    folder: str | os.PathLike[str] | None = None
    size: int | str | None = None
    keeps_text: bool = False

    def __post_init__(self) -> None:
        for name, given in (("history", self.is_on), ("history_text", self.keeps_text)):
            if not isinstance(given, bool):
                raise WorkbenchError(
                    f"{name} is {repr(given)[:60]}. Give True or False. A folder is history_dir."
                )
        if not self.is_on and (self.folder, self.size, self.keeps_text) != (None, None, False):
            raise WorkbenchError(
                "The history is turned off, so it can have no folder, size or text. "
                "Leave those options out, or turn it on."
            )
        check_size(self.size)
        if self.folder is not None:
            as_path(self.folder, "The history's folder")

    def recording(self, engine: Engine) -> AbstractContextManager[None]:
        if not self.is_on:
            return nullcontext()
        return recording_to_disk(engine.recorder, self.folder, self.size, self.keeps_text)
