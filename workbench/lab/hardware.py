"""The machine that a run was made on."""

import platform
from pathlib import Path

import psutil

from workbench.container import usable_cores
from workbench.version import VERSION

CORES = usable_cores()


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{CORES} cores of {names[0] if names else platform.processor()}"


def read_hardware(device: str | None) -> dict[str, str | int]:
    """`device` is None when the load went to a server, so this machine was only the client."""
    found: dict[str, str | int] = {
        "cpu": describe_machine(),
        "ram_bytes": psutil.virtual_memory().total,
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "workbench": VERSION,
    }
    if device:
        import torch

        found["torch"] = str(torch.__version__)
        if device != "cpu":
            found["gpu"] = torch.cuda.get_device_name(device)
    return found
