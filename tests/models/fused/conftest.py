import multiprocessing
from contextlib import contextmanager
from importlib.util import find_spec

import pytest
import torch

from tests.models.fused import interpreter
from workbench.models.kernels import selection


def _need_triton():
    if not find_spec("triton"):
        pytest.skip("needs Triton, which has wheels only for Linux")


@contextmanager
def _process(start=None):
    """Give a function that calls another in a new process. A process has one mode of Triton."""
    _need_triton()
    with multiprocessing.get_context("spawn").Pool(1, start) as pool:
        yield lambda function, *arguments: pool.apply(function, arguments)


@pytest.fixture(scope="session")
def interpreted(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_HOME", str(tmp_path_factory.mktemp("home")))
        with _process(interpreter.start) as call:
            patch.undo()
            yield call


@pytest.fixture
def compiling(monkeypatch, tmp_path):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with _process() as call:
        yield call


@pytest.fixture(params=["interpreted", pytest.param("on a GPU", marks=pytest.mark.gpu)])
def with_kernels(request):
    """Calls a function with the real fused kernels, their device, and more arguments."""
    if request.param == "interpreted":
        call = request.getfixturevalue("interpreted")
        return lambda *arguments: call(interpreter.on_the_cpu, *arguments)
    if request.config.getoption("standin"):
        pytest.skip("the stand-in cannot run Triton's kernels")
    _need_triton()

    def on_the_gpu(function, *arguments):
        if torch.bfloat16 in arguments and torch.cuda.get_device_capability() < (8, 0):
            pytest.skip("this GPU has no bfloat16")
        return function(selection.load_fused(), "cuda", *arguments)

    return on_the_gpu
