"""Loads the C kernels for this CPU: the library that was installed, or one built on first use."""

import ctypes
import hashlib
import importlib.util
import logging
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import platformdirs
import torch
from torch import Tensor

from workbench.errors import WorkbenchError, one_line
from workbench.files import replacing
from workbench.models.kernels import toolchain

_log = logging.getLogger(__name__)
_CHECKSUM_BYTES = 32
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_SLOWER = "so speech on the CPU will take about twice as long"


def supported() -> list[str]:
    """List the instruction sets that this CPU runs, the fastest first."""
    machine, has = platform.machine().lower(), torch.cpu.get_capabilities()
    return [
        name
        for name, (kind, _, needs) in toolchain.INSTRUCTION_SETS.items()
        if kind == _MACHINES.get(machine, machine) and all(map(has.get, needs))
    ]


def library(instructions: str | None = None) -> ctypes.CDLL | None:
    """Give the library for an instruction set, by default the fastest that this CPU runs.

    None where there is none, or where `WORKBENCH_NATIVE_KERNELS=0` forbids it.
    """
    if os.environ.get("WORKBENCH_NATIVE_KERNELS") == "0" or sys.platform not in toolchain.SYSTEMS:
        return None
    usable = [name for name in supported() if instructions in (None, name)]
    return _load(usable[0]) if usable else None


def agrees(kernel: str, found: Tensor, expected: Tensor, tolerance: float = 1e-3) -> bool:
    """Compare a kernel's result on a small case with torch's, and warn if they differ."""
    error = float((found - expected).abs().max() / expected.abs().max())
    if error <= tolerance:
        return True
    _log.warning(
        "The C %s kernel differs from torch's on a test case (relative error %.2g), so torch's is "
        "used, which is slower. Please report this, with the output of `workbench check`.",
        kernel,
        error,
    )
    return False


def case(*shape: int) -> Tensor:
    """Give numbers for a kernel's test case, whatever torch's defaults, leaving its seed alone."""
    generator = torch.Generator("cpu").manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")


@cache
def _load(instructions: str) -> ctypes.CDLL | None:
    try:
        loaded = _open(instructions)
        python = ctypes.pythonapi  # its raw allocator needs no lock
        loaded.set_runtime(
            _torch().torch_parallel_for, python.PyMem_RawMalloc, python.PyMem_RawFree
        )
    except (OSError, AttributeError, subprocess.SubprocessError) as error:
        _log.warning("The C kernels were not loaded (%s), %s.", one_line(error), _SLOWER)
        return None
    return loaded


def _torch() -> ctypes.CDLL:
    """Open the library that has torch's stable C functions, which torch has already loaded."""
    if sys.platform == "win32":
        return ctypes.CDLL("torch_cpu.dll")
    return ctypes.CDLL(torch._C.__file__)  # a search goes on into the libraries that it links to


def _open(instructions: str) -> ctypes.CDLL:
    name = toolchain.library_name(instructions)
    if (toolchain.PREBUILT / name).exists():
        return ctypes.CDLL(str(toolchain.PREBUILT / name))
    compiler = _compiler()
    by = hashlib.sha256(repr("zig" if compiler == toolchain.ZIG else compiler).encode())
    target = platformdirs.user_cache_path("tts-workbench") / f"{by.hexdigest()[:8]}-{name}"
    if _is_intact(target):
        return ctypes.CDLL(str(target))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        built = Path(folder, name)
        toolchain.compile_library(instructions, built, compiler)
        return ctypes.CDLL(str(target if _cache(built.read_bytes(), target) else built))


def _compiler() -> tuple[str, ...]:
    if named := shlex.split(os.environ.get("CC", "")):
        return tuple(named)
    return toolchain.ZIG if importlib.util.find_spec("ziglang") else ("gcc",)


def _cache(library: bytes, target: Path) -> bool:
    """Store it with its checksum at the end, which the loader ignores. False if that fails."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            file.write(library + hashlib.sha256(library).digest())
    except (OSError, WorkbenchError):
        return False
    return True


def _is_intact(path: Path) -> bool:
    """Check the checksum, since loading a damaged library kills the process."""
    try:
        stored = path.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(stored[:-_CHECKSUM_BYTES]).digest() == stored[-_CHECKSUM_BYTES:]
