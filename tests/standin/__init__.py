"""A stand-in for CUDA on a CPU build of torch, which `pytest --standin` installs."""

from tests.standin import cuda, fused
from workbench.models.kernels import selection


def install():
    cuda.install()
    selection.load_fused = fused.StandInKernels
