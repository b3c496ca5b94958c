"""Compiles a C kernel for this CPU on first use. With no compiler, torch's kernels are used."""

import ctypes
import hashlib
import logging
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs
import torch

from workbench.errors import WorkbenchError, one_line
from workbench.files import replacing

_log = logging.getLogger(__name__)
_CHECKSUM_BYTES = 32
_INSTRUCTIONS = {"AVX512": ["-mavx512f", "-mfma"], "AVX2": ["-mavx2", "-mfma"]}


def load_library(source: Path, instructions: str | None = None) -> ctypes.CDLL | None:
    """None where it cannot be built, or where `WORKBENCH_NATIVE_KERNELS=0` forbids it.

    Linux only: there `-fopenmp` binds to the OpenMP runtime that torch has already loaded, so the
    two share their threads.
    """
    flags = _INSTRUCTIONS.get(instructions or torch.backends.cpu.get_cpu_capability())
    if sys.platform != "linux" or not flags or os.environ.get("WORKBENCH_NATIVE_KERNELS") == "0":
        return None
    compiler = shlex.split(os.environ.get("CC") or "gcc")
    command = [*compiler, "-O2", "-shared", "-fPIC", "-fopenmp", "-ffp-contract=fast", *flags]
    digest = hashlib.sha256(repr(command).encode() + source.read_bytes()).hexdigest()[:16]
    target = platformdirs.user_cache_path("tts-workbench") / f"{source.stem}-{digest}.so"
    try:
        if _is_intact(target):
            return ctypes.CDLL(str(target))
        with tempfile.TemporaryDirectory() as folder:
            built = Path(folder, target.name)
            subprocess.run(
                [*command, source, "-o", built], check=True, capture_output=True, timeout=120
            )
            return ctypes.CDLL(str(target if _cache(built.read_bytes(), target) else built))
    except (OSError, subprocess.SubprocessError) as error:
        _log.warning(
            "The fast float32 kernel was not built with %s (%s), so speech on the CPU will take "
            "about twice as long. Install gcc to have it.",
            compiler[0],
            one_line(error),
        )
        return None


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
