"""Other platforms' own Python and torch, run by qemu-user and Wine on Linux x86-64."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from tests.helpers import need
from tests.installs.venvs import ROOT, read_pins, run, uv
from workbench.models.kernels.toolchain import ZIG

CACHE = platformdirs.user_cache_path("tts-workbench-emulators")
_ARM_LIBC = Path("/usr/aarch64-linux-gnu")
_TOOLS = ("hypothesis", "pytest", "pytest-timeout")


@dataclass(frozen=True)
class Emulator:
    command: tuple[str, ...]
    python: str  # within its conda prefix
    conda_platform: str
    uv_platform: str
    torch: str
    variables: dict[str, str]
    path_separator: str

    def install(self, folder, *arguments):
        host = ("--python-platform", self.uv_platform, "--python-version", "3.11")
        uv("pip", "install", "--target", folder, *host, *arguments)

    def prepare(self):
        """Give a folder with its Python and the tested dependencies. It is kept for next time."""
        need(shutil.which(self.command[0]), self.command[0])
        need(self.command[0] == "wine" or _ARM_LIBC.is_dir(), "libc6-arm64-cross")
        pins = read_pins((ROOT / "requirements.txt").read_text()) | {"torch": self.torch}
        wanted = [f"{name}=={pins[name]}" for name in pins if name != "transformers"] + [*_TOOLS]
        folder = CACHE / self.conda_platform
        ready = folder / hashlib.sha256(repr(wanted).encode()).hexdigest()
        CACHE.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not (folder / "python" / self.python).exists():
                conda = need(shutil.which("micromamba"), "micromamba")
                where = ("--prefix", folder / "python", "--platform", self.conda_platform)
                run(conda, "create", "--yes", "--quiet", *where, "-c", "conda-forge", "python=3.11")
            if not ready.exists():
                self.install(folder / "packages", *wanted)
                if self.command[0] == "wine":
                    _add_random_library(folder / "python")
                ready.touch()
        return folder

    def run(self, installed, *arguments, cwd, **variables):
        """Run Python with the project that is `installed` in a folder, and no compiler."""
        folder = self.prepare()
        path = self.path_separator.join(map(str, (installed, folder / "packages")))
        variables |= {"PYTHONPATH": path, "CC": "no-compiler", "WINEPREFIX": str(folder / "wine")}
        kept = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        done = subprocess.run(
            [*self.command, folder / "python" / self.python, *arguments],
            cwd=cwd,
            env=kept | self.variables | variables,
            input="",  # under Wine, Python needs a pipe for each standard stream
            capture_output=True,
            errors="replace",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def _add_random_library(folder):
    """Rust extensions, such as pydantic's, import a function that Wine 8 has by an older name."""
    with tempfile.TemporaryDirectory() as scratch:
        sources = Path(scratch, "entry.c"), Path(scratch, "exports.def")
        sources[0].write_text("int DllMainCRTStartup() { return 1; }")
        sources[1].write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        target = ("--target=x86_64-windows-gnu", "-shared", "-nostdlib", "-O2", "-s")
        run(*ZIG, *target, *sources, "-o", folder / "bcryptprimitives.dll")


EMULATORS = {
    "manylinux2014_aarch64": Emulator(
        command=("qemu-aarch64", "-cpu", "neoverse-n1", "-L", str(_ARM_LIBC)),
        python="bin/python",
        conda_platform="linux-aarch64",
        uv_platform="aarch64-manylinux_2_28",
        torch="2.10.0",  # PyPI's later builds for ARM need gigabytes of CUDA
        variables={},
        path_separator=":",
    ),
    "win_amd64": Emulator(
        command=("wine",),
        python="python.exe",
        conda_platform="win-64",
        uv_platform="windows",
        torch="2.11.0",  # the oldest that is allowed
        # Wine 8 lacks calls that NumPy makes in the C library, and that OpenMP makes for affinity.
        variables={
            "WINEDLLOVERRIDES": "ucrtbase=n,b",
            "KMP_AFFINITY": "disabled",
            "WINEDEBUG": "-all",
        },
        path_separator=";",
    ),
}
