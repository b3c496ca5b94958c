"""torch's pickles, read weights-only, so that none can run code."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from workbench.errors import WorkbenchError, one_line


def load_pickle(path: Path, inert: Iterable[str] = ()) -> Any:
    """`inert` names the classes, as `module.Class`, whose instances come as bare attributes."""
    stand_ins: list[Any] = [(type("Inert", (), {}), name) for name in inert]
    try:
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip)
    except Exception as error:  # pickle and zip each have their own
        problem = "it holds more than tensors" if "weights_only" in str(error) else one_line(error)
        raise WorkbenchError(f"Cannot read {str(path)!r}: {problem}. Fetch it again.") from error
