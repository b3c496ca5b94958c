"""torch's pickles, read weights-only, so that none can run code."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from workbench.errors import WorkbenchError, one_line
from workbench.models.runtime.memory import is_out_of_memory


def load_pickle(path: Path, inert: Iterable[str] = ()) -> Any:
    """Load a pickle. The classes in `inert`, as `module.Class`, become plain attribute holders."""
    stand_ins: list[Any] = [(type("Inert", (), {}), name) for name in inert]
    try:
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip)
    except Exception as error:  # pickle and zip raise many kinds
        if is_out_of_memory(error):
            raise
        problem = "it is damaged, or is not a file of torch's"
        if isinstance(error, OSError):
            problem = one_line(error)
        elif "GLOBAL" in str(error):
            problem = "it holds more than tensors"
        raise WorkbenchError(f"Cannot read {str(path)!r}: {problem}. Fetch it again.") from error
