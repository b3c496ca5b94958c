"""The machine that a run was made on."""

import platform
from pathlib import Path

import psutil

from workbench.container import usable_cores
from workbench.version import VERSION

CORES = usable_cores()


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def describe_machine() -> str:
    return f"{CORES} cores of {cpu_name()}"


def peak_ram_bytes() -> int:
    """The most RAM that this process has held, or where that is not kept, what it holds now."""
    status = Path("/proc/self/status")
    _, is_kept, rest = (status.read_text() if status.exists() else "").partition("VmHWM:")
    return int(rest.split()[0]) * 1024 if is_kept else psutil.Process().memory_info().rss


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
