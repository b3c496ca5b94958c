"""A stand-in for CUDA on a CPU build of torch, which `pytest --standin` installs."""

from tests.standin import api, fused
from workbench.models.kernels import selection


def install():
    api.install()
    selection.load_fused = fused.StandInKernels
