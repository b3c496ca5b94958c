"""A result, as messages to the page carry it."""

import base64
import tempfile
from pathlib import Path
from typing import Any

from workbench.lab.results import Result


def page_view(result: Result) -> dict[str, Any]:
    """With its kind and its runs' starts, so that a history's replay can show the time of day."""
    view = result.view()
    for shown, run in zip(view["runs"], result.notable, strict=True):
        shown["started"] = run.started
    return view | {"kind": result.kind}


def as_base64_file(result: Result, suffix: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        [path] = result.save(Path(folder, f"{result.kind}{suffix}"))
        return base64.b64encode(path.read_bytes()).decode()
