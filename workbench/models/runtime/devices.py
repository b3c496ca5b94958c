"""Chooses the device and dtype, and has helpers for running inference on them."""

import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workbench.audio.chunk import Samples
from workbench.errors import FaultError, WorkbenchError, one_line, unknown_name
from workbench.extras import install_command
from workbench.models.contract import Placement
from workbench.models.kernels import winograd
from workbench.models.runtime.memory import free_bytes, is_out_of_memory
from workbench.models.runtime.threads import keep_to_quota

_BACKENDS = ("native", "vllm")
_DTYPES = ("float32", "bfloat16")
# The errors after which CUDA refuses every call of the process, as torch and Triton word them.
_FATAL = re.compile(
    r"(CUDA (driver )?error|Triton Error \[CUDA\]): .*(illegal (memory access|instruction)"
    r"|misaligned address|device-side assert|launch (failure|timed out)|uncorrectable"
    r"|hardware stack error|invalid program counter)"
)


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


def check_dtype(placement: Placement) -> None:
    """Refuse bfloat16 on a GPU from before Ampere, such as a T4."""
    device = placement.device
    if placement.dtype == "bfloat16" and not (placement.is_cpu or _prefers_bfloat16(device)):
        raise WorkbenchError(
            f"The GPU ({torch.cuda.get_device_name(device)}) has no bfloat16, which needs compute "
            "capability 8.0. Use the dtype 'float32'."
        )


def fatal_gpu_error(device: str, error: BaseException | None = None) -> str | None:
    """Say why this process can no longer use CUDA, if that is so.

    The device is asked too, since cuBLAS and cuDNN report such an error as one of their own.
    """
    if isinstance(error, RuntimeError) and _FATAL.match(str(error)):
        return one_line(error)
    if device != "cpu":
        try:
            free_bytes(device)
        except RuntimeError as refusal:
            return None if is_out_of_memory(refusal) else one_line(refusal)
    return None


def check_finite(x: Tensor | NDArray[np.float32]) -> None:
    """Raise an error that blames the model's file or the voice's, if a value is not finite."""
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
    """Turn off autograd in this thread, and make `device` its current one."""
    with torch.inference_mode():
        if device.type == "cuda":
            _turn_off_cudnn_attention()
            with torch.cuda.device(device):
                yield
        else:
            yield


# torch has these two settings only for the whole process. They are never turned on again, since
# another thread may be in a step.


def _turn_off_cudnn_attention() -> None:
    """torch prefers it on Hopper, and it builds a plan for each new shape."""
    cuda = torch.backends.cuda
    if cuda.math_sdp_enabled():  # type: ignore[no-untyped-call]  # or no kernel might be left
        cuda.enable_cudnn_sdp(False)


def turn_off_tf32_in_lstms() -> None:
    """Convolutions lose it too: where the two differ, reading `cudnn.allow_tf32` raises."""
    cudnn: Any = torch.backends.cudnn
    if cudnn.rnn.fp32_precision == "tf32":
        cudnn.allow_tf32 = False
        cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
