"""What an installed wheel must do. It runs on the wheel's platform, with `test_kernels.py`."""

import ctypes
import importlib
import pkgutil
import threading
from pathlib import Path

import pytest
import torch

from workbench.models import kernels
from workbench.models.kernels import native, toolchain

_names = [each.name for each in pkgutil.iter_modules(kernels.__path__) if not each.ispkg]
_modules = [importlib.import_module(f"{kernels.__name__}.{name}") for name in _names]
KERNELS = [module for module in _modules if hasattr(module, "library") and module is not native]


def test_this_cpu_has_kernels():
    assert native.chosen()


@pytest.mark.parametrize("instructions", native.supported())
def test_each_library_came_built_and_its_kernels_pass_their_cases(instructions):
    assert Path(native.library(instructions)._name).parent == toolchain.PREBUILT
    assert len(KERNELS) >= 3
    assert not [kernel for kernel in KERNELS if not kernel.library(instructions)]


def test_torch_lends_its_threads():
    seen, before = set(), torch.get_num_threads()

    @ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
    def note(*_):
        seen.add(threading.get_ident())

    torch.set_num_threads(2)
    native._torch().torch_parallel_for(*map(ctypes.c_int64, (0, 2, 1)), note, None)
    torch.set_num_threads(before)
    assert len(seen) == 2
