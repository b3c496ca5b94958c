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
import sysconfig
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import platformdirs
import torch
from torch import Tensor

from workbench.errors import WorkbenchError, one_line
from workbench.files import replacing
from workbench.models.kernels import toolchain
from workbench.models.own_thread import in_own_thread

_log = logging.getLogger(__name__)
_CHECKSUM_BYTES = 32
_MACHINES = {"win-amd64": "x86_64", "arm64": "aarch64"}
_VARIABLE = "WORKBENCH_NATIVE_KERNELS"
failed: set[str] = set()  # the kernels that have failed their test cases


def this_platform() -> str | None:
    """Give this process's key in `toolchain.PLATFORMS`, if it has one."""
    # Windows on ARM reports its own machine even to an x86 Python.
    machine = sysconfig.get_platform() if sys.platform == "win32" else platform.machine()
    here = sys.platform, _MACHINES.get(machine, machine)
    known = {(each.system, each.machine): tag for tag, each in toolchain.PLATFORMS.items()}
    return known.get(here)


def supported() -> list[str]:
    """List the instruction sets that this CPU runs, the fastest first."""
    if not (tag := this_platform()):
        return []
    return [
        name
        for name in toolchain.instruction_sets(tag)
        if all(torch.cpu.get_capabilities()[n] for n in toolchain.INSTRUCTION_SETS[name].needs)
    ]


def chosen() -> str | None:
    """Name the instruction set to use: the fastest, unless `WORKBENCH_NATIVE_KERNELS` names one."""
    wanted, names = os.environ.get(_VARIABLE), supported()
    if wanted not in toolchain.INSTRUCTION_SETS:
        return names[0] if names and wanted != "0" else None
    if wanted not in names:
        raise WorkbenchError(
            f"{_VARIABLE} is {wanted}, which this CPU does not run. "
            f"Unset it, or use one of: {', '.join([*names, '0'])}."
        )
    return wanted


def library(instructions: str | None = None) -> ctypes.CDLL | None:
    """Give the library for an instruction set, by default the chosen one.

    None where this CPU has none, where it cannot be loaded, or with `WORKBENCH_NATIVE_KERNELS=0`.
    """
    tag, default = this_platform(), chosen()
    if tag and default and instructions in (None, *supported()):
        return _load(instructions or default, tag)
    return None


def if_right(
    loaded: ctypes.CDLL | None, is_right: Callable[[ctypes.CDLL], bool]
) -> ctypes.CDLL | None:
    """Give the library if a kernel passes its test case."""
    return loaded if loaded and in_own_thread(partial(is_right, loaded)) else None


def agrees(kernel: str, found: Tensor, expected: Tensor, tolerance: float = 1e-3) -> bool:
    """Compare a kernel's result on a small case with torch's, and warn if they differ."""
    error = float((found - expected).abs().max() / expected.abs().max())
    if error <= tolerance:
        return True
    failed.add(kernel)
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
def _load(instructions: str, tag: str) -> ctypes.CDLL | None:
    try:
        loaded = _open(instructions, tag)
        loaded.set_runtime(_torch().torch_parallel_for)
    except (OSError, AttributeError, subprocess.SubprocessError) as error:
        _log.warning(
            "The C kernels were not loaded (%s), so speech on the CPU will be slower. Install the "
            "project with pip, which builds them, or install a compiler: pip install ziglang",
            one_line(error),
        )
        return None
    return loaded


def _torch() -> ctypes.CDLL:
    """Open the library that has torch's stable C functions, which torch has already loaded."""
    if sys.platform == "win32":
        return ctypes.CDLL("torch_cpu.dll")
    return ctypes.CDLL(torch._C.__file__)  # a search goes on into the libraries that it links to


def _open(instructions: str, tag: str) -> ctypes.CDLL:
    name = toolchain.library_name(instructions, tag)
    if (toolchain.PREBUILT / name).exists():
        return ctypes.CDLL(str(toolchain.PREBUILT / name))
    compiler = _compiler()
    by = hashlib.sha256(repr("zig" if compiler == toolchain.ZIG else compiler).encode())
    target = platformdirs.user_cache_path("tts-workbench") / f"{by.hexdigest()[:8]}-{name}"
    if _is_intact(target):
        return ctypes.CDLL(str(target))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        built = Path(folder, name)
        toolchain.compile_library(instructions, tag, built, compiler)
        return ctypes.CDLL(str(target if _cache(built.read_bytes(), target) else built))


def _compiler() -> tuple[str, ...]:
    if named := shlex.split(os.environ.get("CC", ""), posix=sys.platform != "win32"):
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
