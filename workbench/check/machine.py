"""The machine that is checked, and the kernels that a loaded model has on it."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import torch

from workbench.check.report import Kernels, Machine
from workbench.engine.core import EngineCore
from workbench.engine.engine import Engine
from workbench.engine.loaded_models import LoadedModels
from workbench.lab.hardware import cpu_name, read_hardware
from workbench.models.contract import Runner
from workbench.models.kernels import native, winograd
from workbench.models.runtime.devices import choose_placement


def read_machine(device: str | None, dtype: str | None) -> Iterator[Machine]:
    placement = choose_placement(device, dtype)
    found: dict[str, Any] = {**read_hardware(placement.device), "triton": None}
    found |= {"device": placement.device, "dtype": placement.dtype}
    found["device_name"] = found.get("gpu") or cpu_name()
    found["instructions"] = native.chosen() if native.library() else None
    with suppress(Exception):  # a broken Triton is as good as none
        found["triton"] = import_module("triton").__version__
    if not placement.is_cpu:
        found["capability"] = ".".join(map(str, torch.cuda.get_device_capability(placement.device)))
        found["gpu_bytes"] = torch.cuda.get_device_properties(placement.device).total_memory
        found["cuda"] = torch.version.cuda
    yield Machine.model_validate(found)


def loaded_models(engine: Engine) -> LoadedModels:
    core = engine._core
    assert isinstance(core, EngineCore)
    return core.loaded_models


def latest_runner(engine: Engine) -> Runner[Any]:
    return next(reversed(loaded_models(engine).loaded.values())).runner


def _cpu_kernels() -> Kernels:
    if not native.library():
        reason = "the C kernels are turned off, or there are none for this machine"
        return Kernels(kind="plain", reason=reason)
    is_used = bool(winograd.library())
    faults = [f"the C {name} kernel failed its test case" for name in sorted(native.failed)]
    return Kernels(kind="C" if is_used else "plain", reason="; ".join(faults))


def read_kernels(runner: Runner[Any], device: str) -> Kernels:
    if device == "cpu":
        return _cpu_kernels()
    if (captured := runner.captured) is None:
        return Kernels(kind="plain", reason="this family has no fused kernels")
    return Kernels(
        kind="plain" if captured.fallbacks else "fused",
        reason="; ".join(captured.fallbacks),
        graphs=captured.count,
        graph_bytes=captured.memory_bytes,
        graph_misses=graphs.misses if (graphs := getattr(runner, "graphs", None)) else 0,
    )
