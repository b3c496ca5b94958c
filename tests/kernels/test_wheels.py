"""Each platform's wheel, built here, and tested as cibuildwheel would where it can be run."""

import hashlib
import re
import shlex
import shutil
import struct
import sys
import tomllib
import zipfile
from functools import cache

import pytest

from tests.helpers import need
from tests.installs.venvs import ROOT, run, uv
from tests.kernels.emulators import EMULATORS
from workbench.models.kernels import native, toolchain

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
CIBUILDWHEEL = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["cibuildwheel"]
LINUX, ARM, MAC, WINDOWS = toolchain.PLATFORMS
# ARM's tests take as long as all the others.
arm, rest = pytest.mark.xdist_group("arm"), pytest.mark.xdist_group("rest")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    @cache
    def build(tag):
        folder = tmp_path_factory.mktemp("wheel")
        command = [sys.executable, "-m", "uv", "build", "--quiet", "--wheel", "-o", folder, ROOT]
        run(*command, WORKBENCH_WHEEL_PLATFORM=tag)
        [path] = folder.glob(f"*-py3-none-{tag}.whl")
        return path

    return build


def libraries(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if "/kernels/lib/" in name]
        return {name.rpartition("/")[2]: archive.read(name) for name in names}


def exported():
    sources = "".join(path.read_text() for path in toolchain.SOURCES.glob("*.c"))
    return set(re.findall(r"^EXPORT [\w *]*?(\w+)\(", sources, re.MULTILINE))


def kernel_tests(folder):
    """Copy what cibuildwheel copies, and give its command's arguments for the C kernels alone."""
    for name in CIBUILDWHEEL["test-sources"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    only = "(installed or not (onednn or torch))"
    return [
        *shlex.split(CIBUILDWHEEL["test-command"])[1:],
        "-q",
        "-k",
        only,
        "--timeout=900",
        "--durations=3",
    ]


@pytest.mark.parametrize("tag", [pytest.param(ARM, marks=arm), pytest.param(WINDOWS, marks=rest)])
def test_the_kernels_pass_their_tests_in_an_emulator(wheel, tag, tmp_path):
    emulator = EMULATORS[tag]
    emulator.install(tmp_path / "installed", "--no-deps", wheel(tag))
    print(emulator.run(tmp_path / "installed", *kernel_tests(tmp_path), cwd=tmp_path))


@rest
def test_the_linux_wheel_needs_no_compiler_and_no_version_of_libc(wheel, tmp_path):
    need(native.this_platform() == LINUX and shutil.which("readelf"), "Linux x86-64 with readelf")
    uv("pip", "install", "--target", installed := tmp_path / "installed", "--no-deps", wheel(LINUX))
    alone = {"PYTHONPATH": str(installed), "PATH": "", "CC": "no-compiler"}
    print(run(sys.executable, *kernel_tests(tmp_path), cwd=tmp_path, **alone))
    paths = [*installed.glob("workbench/models/kernels/lib/*")]
    assert len(paths) == len(toolchain.instruction_sets(LINUX))
    for path in paths:
        headers = run("readelf", "--dynamic", "--version-info", "--program-headers", "-W", path)
        assert not re.search(r"NEEDED|GLIBC|GNU_STACK.*RWE", headers)


@rest
def test_gcc_builds_kernels_that_pass_their_tests(tmp_path):
    """A Space builds them so."""
    need(shutil.which("gcc"), "gcc")
    unbuilt = shutil.ignore_patterns("lib", "__pycache__")
    shutil.copytree(ROOT / "workbench", tmp_path / "workbench", ignore=unbuilt)
    arguments = [each for each in kernel_tests(tmp_path) if not each.endswith("installed.py")]
    run(sys.executable, *arguments, cwd=tmp_path, CC="gcc", XDG_CACHE_HOME=str(tmp_path / "cache"))
    assert len([*tmp_path.glob("cache/*/*.so")]) == len(native.supported())


@rest
def test_the_macos_library_is_one_that_apple_silicon_would_load(wheel):
    """Nothing here can run it, so this reads its Mach-O load commands."""
    [(name, data)] = libraries(wheel(MAC)).items()
    assert name == toolchain.library_name("neon", MAC)
    magic, cpu, _, kind, count = struct.unpack_from("<5I", data)
    assert (magic, cpu, kind) == (0xFEEDFACF, 0x0100000C, 6)  # a 64-bit ARM dylib
    commands, at = {}, 32
    for _ in range(count):
        command, size = struct.unpack_from("<2I", data, at)
        commands.setdefault(command, []).append(data[at + 8 : at + size])
        at += size
    [symbols], [version], [linked], [signed] = (commands[each] for each in (0x2, 0x32, 0xC, 0x1D))
    assert struct.unpack_from("<2I", version) == (1, 11 << 16)  # macOS, from 11.0
    assert b"/usr/lib/libSystem.B.dylib" in linked

    table, count, strings, _ = struct.unpack("<4I", symbols)
    entries = [struct.unpack_from("<IB", data, table + 16 * n) for n in range(count)]
    public = {data[strings + at :].partition(b"\0")[0] for at, kind in entries if kind == 0xF}
    assert public >= {f"_{name}".encode() for name in exported()} > {b"_set_runtime"}

    signature, _ = struct.unpack("<2I", signed)
    directory = signature + struct.unpack_from(">I", data, signature + 16)[0]
    magic, _, _, flags, hashes, _, _, pages, end = struct.unpack_from(">9I", data, directory)
    assert (magic, flags & 2, end) == (0xFADE0C02, 2, signature)  # ad hoc, and of the whole file
    page = 1 << data[directory + 39]
    found = [hashlib.sha256(data[:end][at : at + page]).digest() for at in range(0, end, page)]
    assert data[directory + hashes :][: 32 * pages] == b"".join(found)


@rest
def test_an_unsupported_system_gets_a_wheel_of_pure_python_from_the_sdist(tmp_path):
    musl = "import packaging.tags as t; t.platform_tags = lambda: iter(['musllinux_1_2_s390x'])"
    uv("build", "--sdist", "--out-dir", tmp_path, ROOT)
    shutil.unpack_archive(next(tmp_path.glob("*.tar.gz")), tmp_path / "source")
    script = f"""{musl}
from hatchling import build
assert not build.get_requires_for_build_wheel()
print(build.build_wheel({str(tmp_path)!r}))"""
    python = ("run", "--no-project", "--isolated", "--with", "hatchling", "python")
    name = uv(*python, "-c", script, cwd=next((tmp_path / "source").iterdir())).strip()
    assert name.endswith("-py3-none-any.whl")
    assert not libraries(tmp_path / name)
