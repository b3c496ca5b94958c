"""The instruction sets of the C kernels, and the commands that compile `csrc` for them.

The build hook loads this file by its path, so it imports only the standard library.
"""

import hashlib
import subprocess
import sys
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
_AVX512 = (*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl")
_AVX512 += ("-mprefer-vector-width=512",)  # or clang may split each vector in two
_HAS_AVX512 = ("avx512_f", "avx512_bw", "avx512_dq", "avx512_vl")
INSTRUCTION_SETS = {  # the fastest first
    "avx512vnni": InstructionSet(
        "x86_64", (*_AVX512, "-mavx512vnni"), (*_HAS_AVX512, "avx512_vnni")
    ),
    "avx512": InstructionSet("x86_64", _AVX512, _HAS_AVX512),
    "avx2": InstructionSet("x86_64", _AVX2, ("avx2", "fma3")),
    "neon": InstructionSet("aarch64", (), ()),  # every 64-bit ARM CPU has it
}


class System(NamedTuple):
    suffix: str
    zig_target: str
    zig_flags: tuple[str, ...]


SYSTEMS = {  # by `sys.platform`
    "linux": System(".so", "linux-gnu", ("-nostdlib",)),
    "darwin": System(".dylib", "macos.11.0", ()),
    "win32": System(".dll", "windows-gnu", ()),
}
_FLAGS = ("-O2", "-shared", "-fPIC", "-ffreestanding", "-fvisibility=hidden")
_FLAGS += ("-ffp-contract=fast", "-fno-math-errno", "-fno-strict-aliasing", "-fno-stack-protector")


def library_name(instructions: str, system: str = sys.platform) -> str:
    """Name a library by a hash of its sources and flags, so that a stale one is never found."""
    recipe = repr((_FLAGS, INSTRUCTION_SETS[instructions], SYSTEMS[system]))
    sources = [(path.name, path.read_text("utf-8")) for path in sorted(SOURCES.glob("*.[ch]"))]
    digest = hashlib.sha256(repr((recipe, sources)).encode()).hexdigest()[:16]
    return f"kernels-{instructions}-{digest}{SYSTEMS[system].suffix}"


def compile_library(
    instructions: str, output: Path, compiler: Sequence[str] = ZIG, system: str = sys.platform
) -> None:
    """Compile every source into one library. Only `ZIG` compiles for another machine or system."""
    machine, flags, _ = INSTRUCTION_SETS[instructions]
    command = [*compiler, *_FLAGS, *flags]
    if compiler == ZIG:
        _, target, zig_flags = SYSTEMS[system]
        command += ["-target", f"{machine}-{target}", "-s", *zig_flags]
    command += [*map(str, sorted(SOURCES.glob("*.c"))), "-o", str(output)]
    subprocess.run(command, check=True, capture_output=True, timeout=600)
