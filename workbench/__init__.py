"""TTS Workbench: a streaming speech engine with a live view of its scheduler."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from workbench.version import VERSION

if TYPE_CHECKING:
    from workbench import components, plugins
    from workbench.audio.chunk import AudioChunk, WordTime
    from workbench.engine.answer import Answer
    from workbench.engine.engine import Engine
    from workbench.engine.request_table import AbortResult
    from workbench.engine.speech import Speech
    from workbench.errors import QueueFullError, WorkbenchError
    from workbench.lab.bench import bench, compare
    from workbench.lab.calibrate import calibrate
    from workbench.lab.capacity import capacity
    from workbench.lab.endpoint import Endpoint
    from workbench.lab.load import Load
    from workbench.lab.results import Result
    from workbench.lab.sizing import size
    from workbench.models.catalog import register_model
    from workbench.models.function.model import from_function
    from workbench.models.pronounce import pronounce
    from workbench.scheduler.policies import register_policy
    from workbench.server.app import create_app
    from workbench.text.flush import FLUSH
    from workbench.text.preview import spoken
    from workbench.ui.app import App, launch
    from workbench.voicebank.bank import VoiceBank

__version__ = VERSION
__all__ = [
    "FLUSH",
    "AbortResult",
    "Answer",
    "App",
    "AudioChunk",
    "Endpoint",
    "Engine",
    "Load",
    "QueueFullError",
    "Result",
    "Speech",
    "VoiceBank",
    "WordTime",
    "WorkbenchError",
    "bench",
    "calibrate",
    "capacity",
    "compare",
    "components",
    "create_app",
    "from_function",
    "launch",
    "plugins",
    "pronounce",
    "register_model",
    "register_policy",
    "size",
    "spoken",
]

# Loaded on first use, so that importing the package does not import torch.
_HOMES = {
    "FLUSH": "text.flush",
    "AbortResult": "engine.request_table",
    "Answer": "engine.answer",
    "App": "ui.app",
    "AudioChunk": "audio.chunk",
    "Endpoint": "lab.endpoint",
    "Engine": "engine.engine",
    "Load": "lab.load",
    "QueueFullError": "errors",
    "Result": "lab.results",
    "Speech": "engine.speech",
    "VoiceBank": "voicebank.bank",
    "WordTime": "audio.chunk",
    "WorkbenchError": "errors",
    "bench": "lab.bench",
    "calibrate": "lab.calibrate",
    "capacity": "lab.capacity",
    "compare": "lab.bench",
    "create_app": "server.app",
    "launch": "ui.app",
    "from_function": "models.function.model",
    "pronounce": "models.pronounce",
    "register_model": "models.catalog",
    "register_policy": "scheduler.policies",
    "size": "lab.sizing",
    "spoken": "text.preview",
}


def __getattr__(name: str) -> object:
    if name in ("components", "plugins"):
        return import_module(f"workbench.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    if "IPython" in sys.modules:
        import_module("workbench.notebook.interrupts").watch_cells()
    return getattr(import_module(f"workbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
