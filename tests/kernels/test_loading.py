"""Choosing, building, loading and checking the C kernels. `test_wheels.py` has the wheels."""

import shutil
import subprocess
import threading

import pytest
import torch
import torch.nn.functional as F

from tests.helpers import snr_db
from tests.kernels.installed import KERNELS
from workbench.check.machine import read_kernels, read_machine
from workbench.errors import WorkbenchError
from workbench.models.kernels import attention, conv, native, snake, toolchain, winograd

needs_kernels = pytest.mark.skipif(not native.chosen(), reason="needs the C kernels")


def forget():
    native._load.cache_clear()
    native.failed.clear()
    for kernel in KERNELS:
        kernel.library.cache_clear()


@pytest.fixture
def tree(monkeypatch, tmp_path):
    """A copy of the sources that was never installed, and an empty cache."""
    monkeypatch.setattr(toolchain, "SOURCES", shutil.copytree(toolchain.SOURCES, tmp_path / "csrc"))
    monkeypatch.setattr(toolchain, "PREBUILT", tmp_path / "lib")
    monkeypatch.setattr(toolchain, "_FLAGS", (*toolchain._FLAGS, "-O1"))
    monkeypatch.setattr(native.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    forget()
    yield toolchain.SOURCES
    forget()


@pytest.fixture
def small_tree(tree):
    """It has no kernels, so it compiles quickly."""
    for path in tree.glob("*.c"):
        path.unlink()
    (tree / "runtime.c").write_text('__attribute__((visibility("default"))) void set_runtime() {}')
    return tree


def pretend(monkeypatch, system, machine, *has):
    known = {need for each in toolchain.INSTRUCTION_SETS.values() for need in each.needs}
    monkeypatch.setattr(native, "sys", type("sys", (), {"platform": system}))
    monkeypatch.setattr(native.platform, "machine", lambda: machine)
    monkeypatch.setattr(native.sysconfig, "get_platform", lambda: machine)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {n: n in has for n in known})
    monkeypatch.delenv("WORKBENCH_NATIVE_KERNELS", raising=False)


AVX2 = ("avx2", "fma3")
AVX512 = (*AVX2, "avx512_f", "avx512_bw", "avx512_dq", "avx512_vl")


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (("win32", "win-amd64", *AVX512), "avx512"),
        (("linux", "x86_64", *AVX2, "avx512_f"), "avx2"),
        (("linux", "x86_64", "avx2"), None),
        (("linux", "aarch64"), "neon"),
        (("darwin", "arm64"), "neon"),
        (("win32", "win-arm64"), None),
        (("linux", "ppc64le"), None),
        (("freebsd14", "amd64", *AVX2), None),
    ],
)
def test_the_fastest_instruction_set_that_runs_is_chosen(monkeypatch, caplog, machine, expected):
    pretend(monkeypatch, *machine)
    assert native.chosen() == expected
    assert expected or (native.library() is None and not caplog.text)


def test_the_variable_turns_the_kernels_off_or_names_a_set_that_runs(monkeypatch):
    pretend(monkeypatch, "linux", "x86_64", *AVX512)
    for value, expected in {"0": None, "1": "avx512", "avx2": "avx2"}.items():
        monkeypatch.setenv("WORKBENCH_NATIVE_KERNELS", value)
        assert native.chosen() == expected
    monkeypatch.setenv("WORKBENCH_NATIVE_KERNELS", "neon")
    with pytest.raises(WorkbenchError, match="one of: avx512, avx2, 0"):
        native.library()


@needs_kernels
def test_an_installed_library_is_used_until_a_source_changes(small_tree, monkeypatch, caplog):
    target = native.chosen(), native.this_platform()
    toolchain.PREBUILT.mkdir()
    toolchain.compile_library(*target, toolchain.PREBUILT / toolchain.library_name(*target))
    monkeypatch.setenv("CC", "no-such-compiler")
    assert native.library()
    (small_tree / "vector.h").write_text("")
    forget()
    assert native.library() is None
    assert "no-such-compiler" in caplog.text
    assert "pip install ziglang" in caplog.text


@needs_kernels
def test_a_source_that_does_not_compile_is_reported_in_the_compilers_words(small_tree, caplog):
    (small_tree / "broken.c").write_text("#error not today\n")
    assert native.library() is None
    assert "not today" in caplog.text


@needs_kernels
def test_a_cached_library_is_built_again_only_if_it_is_damaged(small_tree, monkeypatch, tmp_path):
    assert native.library()
    [path] = (tmp_path / "cache").iterdir()
    whole = path.read_bytes()
    path.unlink()  # this process has the whole one mapped
    path.write_bytes(whole[: len(whole) // 2])
    forget()
    assert native.library()
    assert path.stat().st_size == len(whole)
    forget()
    monkeypatch.delattr(subprocess, "run")
    assert native.library()


@needs_kernels
def test_a_cache_that_cannot_be_written_is_not_needed(small_tree, tmp_path):
    (tmp_path / "cache").touch()
    assert native.library()


@needs_kernels
def test_a_wrong_build_is_found_and_torchs_kernels_are_used(tree, caplog):
    """Only the maximum is wrong, which Snake does not use."""
    with (tree / "vector.h").open("a") as header:
        header.write("#undef larger\n#define larger(a, b) ((a) * 30 + (b))\n")
    assert (winograd.library(), attention.library()) == (None, None)
    assert snake.library()
    assert "The C convolution kernel differs from torch's" in caplog.text
    weight, bias, x = native.case(32, 32, 3), native.case(32), native.case(50, 32)
    expected = F.conv1d(x.T, weight, bias, padding=1).T
    with torch.inference_mode():
        assert snr_db(expected, conv.make_conv(weight, bias)(x)) > 90
    found = read_kernels(None, "cpu")
    assert found.kind == "plain"
    assert "attention kernel failed" in found.reason


@pytest.mark.parametrize("wrong", [torch.nan, torch.inf, 1.01])
def test_a_case_fails_on_one_wrong_value(wrong, monkeypatch):
    monkeypatch.setattr(native, "failed", set())
    assert native.agrees("test", torch.ones(2), torch.ones(2))
    assert not native.agrees("test", torch.tensor([1, wrong]), torch.ones(2))


@needs_kernels
def test_the_cases_ignore_the_callers_settings_and_leave_its_thread_alone(monkeypatch):
    threads, agrees = set(), native.agrees

    def noting(*arguments, **named):
        threads.add(threading.current_thread())
        return agrees(*arguments, **named)

    monkeypatch.setattr(native, "agrees", noting)
    forget()
    state = torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"), torch.autocast("cpu"):
            assert all(kernel.library() for kernel in KERNELS)
    finally:
        torch.set_default_dtype(torch.float32)
        forget()
    assert torch.equal(state, torch.get_rng_state())
    assert threading.current_thread() not in threads


@needs_kernels
def test_the_check_names_the_instruction_set(monkeypatch):
    assert next(read_machine("cpu", None)).instructions == native.chosen()
    monkeypatch.setenv("WORKBENCH_NATIVE_KERNELS", "0")
    assert next(read_machine("cpu", "float32")).instructions is None
