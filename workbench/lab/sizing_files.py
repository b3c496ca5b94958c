"""The files that a sizing can be saved as."""

import json
from pathlib import Path

from workbench.lab.saving import PROFILE_SUFFIXES
from workbench.lab.sizing_result import Sizing

SUFFIXES = (*PROFILE_SUFFIXES, ".html", ".json")


def encode(sizing: Sizing, path: Path) -> bytes | None:
    """None for a profile, if no device would do."""
    if path.suffix.lower() == ".json":
        return json.dumps(sizing.figures, indent=2).encode()
    if path.suffix.lower() == ".html":
        graph = sizing.plot().to_html(full_html=False)
        head = '<!doctype html><meta charset="utf-8"><title>Sizing (simulated)</title>'
        return f'{head}<body style="font-family: sans-serif">{sizing._repr_html_()}{graph}'.encode()
    return sizing.best.profile.encode() if sizing.devices else None
