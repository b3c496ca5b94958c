"""What runs in a process in which a launch compiles its kernel for some GPUs, and runs nothing.

It goes through Triton's own launch path, so arguments are typed and specialised as on a GPU.
"""

import re
import subprocess
import tempfile
import traceback
from dataclasses import dataclass, field
from types import SimpleNamespace

import torch

from tests.models.conftest import FEW_GRAPHS
from tests.models.fused import cases
from tests.standin import api, counts, cuda
from workbench.models.kernels import selection


@dataclass(frozen=True)
class Compiled:
    name: str
    capability: int
    shared_bytes: int
    registers: int
    stack_bytes: int  # of each thread. Registers that do not fit go there
    ptx: str = field(repr=False)
    is_from_a_trial: bool


def _describe(kernel, capability):
    from triton import knobs

    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        command = [knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = re.search(r"REG:(\d+) STACK:(\d+)", subprocess.check_output(command, text=True))
    sizes = kernel.metadata.shared, *map(int, usage.groups())
    in_trial = any(frame.name == "choose_kernels" for frame in traceback.extract_stack())
    return Compiled(kernel.name, capability, *sizes, kernel.asm["ptx"], in_trial)


def _compile_launches(capabilities):
    """Give the dictionary that will get each kernel, when it is first compiled."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import JITFunction, driver

    compiled = {}

    def launcher(function, grid):
        def launch(*arguments, **options):
            with cuda.as_on_a_cpu():
                for capability in capabilities:
                    card = SimpleNamespace(
                        get_current_device=lambda capability=capability: capability,
                        get_current_stream=lambda _: 0,
                        get_current_target=lambda c=capability: GPUTarget("cuda", c, 32),
                    )
                    driver.set_active(card)
                    kernel = function.run(*arguments, grid=grid, warmup=True, **options)
                    if kernel.hash not in compiled:
                        compiled[kernel.hash] = _describe(kernel, capability)
                if function.__name__ == "sample":  # its tokens are used as indices
                    arguments[function.arg_names.index("out")].zero_()

        return launch

    JITFunction.__getitem__ = launcher
    return compiled


def compile_cases(names, dtype, capabilities):
    compiled = _compile_launches(capabilities)
    for name in names:
        cases.CASES[name](cases.Maker(dtype, "cpu"))(selection.load_fused(), False)
    return [*compiled.values()]


def compile_qwen(dtype, capabilities):
    """Give what Qwen3-TTS 1.7B compiles as it loads and speaks, on the stand-in for CUDA."""
    compiled = _compile_launches(capabilities)
    api.install()
    options = {"device": "cuda", "dtype": dtype, "profile": FEW_GRAPHS}
    with counts.dry_engine("qwen3-tts-1.7b", **options) as engine:
        texts = ["Hi there. " * count for count in (1, 4, 9)]
        for speech in [engine.speak(text, max_frames=3, realtime=False) for text in texts]:
            speech.result()
    return [*compiled.values()]


def reason_for_a_broken_kernel():
    """Give why the fused kernels are refused when a block's size is not a power of two."""
    from workbench.models.kernels.fused import launch

    def trial(_):
        cases.CASES["norm"](cases.Maker(torch.float32, "cpu"))(launch.FusedKernels(), False)

    _compile_launches([90])
    launch.next_power_of_2 = lambda size: size
    with selection.reporting_fallbacks("model") as reasons:
        selection.choose_kernels(torch.device("cuda"), trial)
    return reasons
