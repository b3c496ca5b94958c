"""Chooses the device and dtype, and has helpers for running inference on them."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workbench.audio.chunk import Samples
from workbench.errors import FaultError, WorkbenchError, unknown_name
from workbench.extras import install_command
from workbench.models.contract import Placement
from workbench.models.kernels import winograd
from workbench.models.runtime.threads import keep_to_quota

_BACKENDS = ("native", "vllm")
_DTYPES = ("float32", "bfloat16")


def choose_placement(device: str | None, dtype: str | None, backend: str = "native") -> Placement:
    """By default, choose CUDA if it is present, and bfloat16 where that is faster."""
    keep_to_quota()
    if device in (None, "auto"):
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(device).partition(":")
    if device != "cpu" and not (kind == "cuda" and (device == "cuda" or index.isdecimal())):
        raise unknown_name("device", str(device), ["cpu", "cuda", "cuda:N"])
    if kind == "cuda":
        if int(index or 0) >= torch.cuda.device_count():
            raise WorkbenchError(
                f"There is no device {device!r}: torch sees {torch.cuda.device_count()} CUDA "
                "devices. Use the device 'cpu', or install a CUDA build of torch."
            )
        device = f"cuda:{int(index or 0)}"
    if backend not in _BACKENDS:
        raise unknown_name("backend", str(backend), _BACKENDS)
    if backend == "vllm" and not importlib.util.find_spec("vllm"):
        raise WorkbenchError(f"vLLM is not installed. Install it with: {install_command('vllm')}")
    if dtype in (None, "auto"):
        dtype = "bfloat16" if _prefers_bfloat16(str(device)) else "float32"
    if dtype not in _DTYPES:
        raise unknown_name("dtype", str(dtype), _DTYPES)
    return Placement(str(device), str(dtype), backend)


def _prefers_bfloat16(device: str) -> bool:
    """On a CPU with the fast float32 kernels, bfloat16 would be no faster."""
    if device == "cpu":
        return bool(torch.cpu._is_avx512_bf16_supported()) and not winograd.library()
    return torch.cuda.get_device_capability(device)[0] >= 8


def check_finite(x: Tensor | NDArray[np.float32]) -> None:
    if not (x.isfinite() if isinstance(x, Tensor) else np.isfinite(x)).all():
        raise FaultError(
            "The model gave values that are not numbers, so its file or the voice's is corrupt. "
            "Replace it."
        )


def to_samples(pieces: list[Tensor]) -> list[Samples]:
    """Check the samples, and move them off the device in one copy."""
    joined = torch.cat(pieces).cpu()
    check_finite(joined.sum())
    return [piece.numpy().copy() for piece in torch.split(joined, [*map(len, pieces)])]


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """Turn off autograd, and cuDNN's rounding of float32 to TF32."""
    with torch.inference_mode():
        if device.type == "cuda":
            with torch.cuda.device(device), torch.backends.cudnn.flags(True, allow_tf32=False):
                yield
        else:
            yield
