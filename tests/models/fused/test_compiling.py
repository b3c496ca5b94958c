"""The kernels compile for a T4, an L4 and an H100, with no GPU at hand."""

import subprocess
import sys

import pytest
import torch

from tests.models.fused import cases, compiler

SHARED_BYTES = {75: 64 << 10, 89: 99 << 10, 90: 227 << 10}  # the most that a program may have
KERNELS = {"add_norm", "gated_silu", "snake", "store", "decode", "prefill", "sample"}
TARGETS = [("float32", [75, 89, 90]), ("bfloat16", [89, 90])]


def assert_fit(compiled):
    """The fast sine is wrong at large angles, and the fast logarithm near 1."""
    for kernel in compiled:
        assert kernel.shared_bytes <= SHARED_BYTES[kernel.capability], kernel
        assert kernel.stack_bytes <= 128, kernel
        rough = [w for w in ("tf32", "sin.approx", "cos.approx", "lg2.approx") if w in kernel.ptx]
        assert not rough, kernel


def test_a_step_compiles_for_a_t4(compiling):
    names = ["store of Qwen3-TTS", "attend in a step of Qwen3-TTS"]
    compiled = compiling(compiler.compile_cases, names, torch.float32, [75])
    assert [kernel.name for kernel in compiled] == ["store", "decode"]
    assert not any(kernel.is_from_a_trial for kernel in compiled)
    assert_fit(compiled)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("dtype", "capabilities"), TARGETS)
def test_qwen_compiles_all_its_kernels_in_its_trials(compiling, dtype, capabilities):
    compiled = compiling(compiler.compile_qwen, dtype, capabilities)
    made = {(kernel.name, kernel.capability) for kernel in compiled}
    assert made == {(name, capability) for name in KERNELS for capability in capabilities}
    assert not [kernel for kernel in compiled if not kernel.is_from_a_trial]
    assert_fit(compiled)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("dtype", "capability"), [(torch.float32, 75), (torch.bfloat16, 90)])
def test_awkward_shapes_compile(compiling, dtype, capability):
    compiled = compiling(compiler.compile_cases, [*cases.CASES], dtype, [capability])
    assert {kernel.name for kernel in compiled} == KERNELS
    assert all(kernel.shared_bytes <= SHARED_BYTES[75] for kernel in compiled)


@pytest.mark.slow
def test_a_kernel_that_does_not_compile_is_refused_in_the_compilers_words(compiling):
    assert compiling(compiler.reason_for_a_broken_kernel) == ["arange's range must be a power of 2"]


@pytest.mark.slow
def test_speech_on_a_cpu_does_not_import_triton(tmp_path):
    script = """
import sys, pathlib, workbench
from tests.models.qwen3_tts import tiny
folder = tiny.build(pathlib.Path(sys.argv[1]), "0.6B-CustomVoice")
with workbench.Engine(folder, device="cpu", threaded=False) as engine:
    engine.speak("Hi.", max_frames=2).result()
print("triton" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "False\n"
