"""The build hook that compiles the C kernels into a wheel, or into the tree for `pip install -e`.

`WORKBENCH_WHEEL_PLATFORM` builds for another of the platforms in `toolchain.PLATFORMS`.
`WORKBENCH_NATIVE_KERNELS=0` builds no kernels.
"""

import os
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

ZIGLANG = "ziglang>=0.17,<0.18"
ROOT = Path(__file__).parent
toolchain = SimpleNamespace(**runpy.run_path(str(ROOT / "workbench/models/kernels/toolchain.py")))


def wheel_platform() -> str | None:
    """Name the platform to compile for. With none, the wheel is pure Python."""
    if os.environ.get("WORKBENCH_NATIVE_KERNELS") == "0":
        return None
    if named := os.environ.get("WORKBENCH_WHEEL_PLATFORM"):
        if named not in toolchain.PLATFORMS:
            known = ", ".join(toolchain.PLATFORMS)
            raise ValueError(f"WORKBENCH_WHEEL_PLATFORM is {named!r}. Use one of: {known}.")
        return named
    return next((tag for tag in platform_tags() if tag in toolchain.PLATFORMS), None)


class KernelsHook(BuildHookInterface):
    folder: Path | None = None

    def dependencies(self) -> list[str]:
        """Ask for the compiler only where it is used, since it has no wheels for some systems."""
        return [ZIGLANG] if wheel_platform() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not (tag := wheel_platform()):
            return
        self.folder = Path(mkdtemp())
        libraries = compile_all(tag, self.folder)
        if version == "editable":
            shutil.rmtree(toolchain.PREBUILT, ignore_errors=True)
            toolchain.PREBUILT.mkdir(exist_ok=True)
            for path in libraries:
                target = toolchain.PREBUILT / path.name
                if not target.exists():  # Windows cannot remove one that is in use
                    shutil.copy(path, target.with_suffix(".partial")).replace(target)
        else:
            inside = toolchain.PREBUILT.relative_to(ROOT).as_posix()
            build_data["force_include"] |= {str(p): f"{inside}/{p.name}" for p in libraries}
            build_data |= {"pure_python": False, "tag": f"py3-none-{tag}"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.folder:
            shutil.rmtree(self.folder)


def compile_all(tag: str, folder: Path) -> list[Path]:
    def compile_one(instructions: str) -> Path:
        path = folder / toolchain.library_name(instructions, tag)
        toolchain.compile_library(instructions, tag, path)
        return path

    with ThreadPoolExecutor() as pool:
        return list(pool.map(compile_one, toolchain.instruction_sets(tag)))
