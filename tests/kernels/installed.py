"""What an installed wheel must do. It runs on the wheel's platform, with `test_kernels.py`."""

import ctypes
import threading
from pathlib import Path

import pytest
import torch

from workbench.models.kernels import attention, native, snake, toolchain, winograd


def test_this_cpu_has_kernels():
    assert native.chosen()


@pytest.mark.parametrize("instructions", native.supported())
def test_each_library_came_built_and_its_kernels_pass_their_cases(instructions):
    assert Path(native.library(instructions)._name).parent == toolchain.PREBUILT
    assert all(kernel.library(instructions) for kernel in (winograd, attention, snake))


def test_torch_lends_its_threads():
    seen, before = set(), torch.get_num_threads()

    @ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
    def note(*_):
        seen.add(threading.get_ident())

    torch.set_num_threads(2)
    native._torch().torch_parallel_for(*map(ctypes.c_int64, (0, 2, 1)), note, None)
    torch.set_num_threads(before)
    assert len(seen) == 2
