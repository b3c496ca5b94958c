"""The instruction sets of the C kernels, and the commands that compile `csrc` for them.

The build hook loads this file by its path, so it imports only the standard library.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).with_name("csrc")
PREBUILT = Path(__file__).with_name("lib")  # where an install puts the libraries
ZIG = (sys.executable, "-m", "ziglang", "cc")


class InstructionSet(NamedTuple):
    machine: str
    flags: tuple[str, ...]
    needs: tuple[str, ...]  # keys of `torch.cpu.get_capabilities()`


_AVX2 = ("-mavx2", "-mfma")
_AVX512 = (
    *(*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"),
    "-mprefer-vector-width=512",  # or clang may split each vector in two
)
_HAS_AVX512 = ("avx512_f", "avx512_bw", "avx512_dq", "avx512_vl")
INSTRUCTION_SETS = {  # the fastest first
    "avx512": InstructionSet("x86_64", _AVX512, _HAS_AVX512),
    "avx2": InstructionSet("x86_64", _AVX2, ("avx2", "fma3")),
    "neon": InstructionSet("aarch64", (), ()),  # every 64-bit ARM CPU has it
}


class Platform(NamedTuple):
    system: str  # `sys.platform`
    machine: str
    suffix: str
    zig_flags: tuple[str, ...]


PLATFORMS = {  # by the wheel's tag
    "manylinux2014_x86_64": Platform(
        "linux", "x86_64", ".so", ("--target=x86_64-linux-gnu", "-nostdlib")
    ),
    "manylinux2014_aarch64": Platform(
        "linux", "aarch64", ".so", ("--target=aarch64-linux-gnu", "-nostdlib")
    ),
    "macosx_11_0_arm64": Platform("darwin", "aarch64", ".dylib", ("--target=aarch64-macos.11.0",)),
    "win_amd64": Platform(
        "win32",
        "x86_64",
        ".dll",
        ("--target=x86_64-windows-gnu", "-nostdlib", "-DWINDOWS_WITHOUT_LIBC"),
    ),
}
_FLAGS: tuple[str, ...] = (
    *("-O2", "-shared", "-fPIC", "-ffreestanding", "-fvisibility=hidden", "-ffp-contract=fast"),
    *("-fno-math-errno", "-fno-strict-aliasing", "-fno-stack-protector"),
)


def instruction_sets(platform: str) -> list[str]:
    machine = PLATFORMS[platform].machine
    return [name for name, each in INSTRUCTION_SETS.items() if each.machine == machine]


def library_name(instructions: str, platform: str) -> str:
    """Name a library by a hash of its sources and flags, so that a stale one is never found."""
    flags = (*_FLAGS, *INSTRUCTION_SETS[instructions].flags, *PLATFORMS[platform].zig_flags)
    sources = {path.name: path.read_text("utf-8") for path in SOURCES.glob("*.[ch]")}
    digest = hashlib.sha256(ascii((flags, sorted(sources.items()))).encode()).hexdigest()[:16]
    return f"kernels-{instructions}-{digest}{PLATFORMS[platform].suffix}"


def compile_library(
    instructions: str, platform: str, output: Path, compiler: Sequence[str] = ZIG
) -> None:
    """Compile every source into one library, or raise `OSError` with the compiler's words.

    Only `ZIG` compiles for another platform than the one that it runs on.
    """
    if not shutil.which(compiler[0]):
        raise OSError(f"there is no compiler named {compiler[0]}")
    command = [*compiler, *_FLAGS, *INSTRUCTION_SETS[instructions].flags]
    if compiler == ZIG:
        command += ["-s", *PLATFORMS[platform].zig_flags]
    command += [*sorted(map(str, SOURCES.glob("*.c"))), "-o", str(output)]
    with tempfile.TemporaryDirectory() as cache:  # the user's own may be read-only
        variables = os.environ | {"ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
        done = subprocess.run(
            command, env=variables, capture_output=True, errors="replace", timeout=600
        )
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise OSError("\n".join(errors) or done.stderr or f"exit status {done.returncode}")
