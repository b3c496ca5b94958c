"""The `--device` of the benchmarks. Peers run on the same device, or say that they cannot."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from workbench.lab.hardware import describe_machine

_CUDA_PROVIDER = "CUDAExecutionProvider"


def _checked(device: str) -> str:
    """The CPU needs no check, and so no torch in a process that only waits for others."""
    if device == "cpu":
        return device
    from workbench.errors import WorkbenchError
    from workbench.models.runtime.devices import choose_placement

    try:
        return choose_placement(device, None).device
    except WorkbenchError as error:
        raise BadParameter(str(error)) from None


Device = Annotated[str, Option(help="cpu, cuda or cuda:N.", callback=_checked)]


def describe(device: str) -> str:
    if device == "cpu":
        return describe_machine()
    import torch

    return f"{torch.cuda.get_device_name(device)}, with {describe_machine()}"


def gpu_index(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def has_bfloat16(device: str) -> bool:
    """Without bfloat16 instructions, bfloat16 is many times slower."""
    import torch  # here, so that it adds nothing to a peer's RAM

    if device == "cpu":
        return bool(torch.cpu._is_avx512_bf16_supported())
    return torch.cuda.get_device_capability(device)[0] >= 8


def leave_out(peer: str, device: str, reason: str) -> None:
    print(f"{peer} is left out, since it cannot use {device}: {reason}.", file=sys.stderr)


def onnx_runs_on(device: str, peer: str) -> bool:
    import onnxruntime

    if device == "cpu" or _CUDA_PROVIDER in onnxruntime.get_available_providers():
        return True
    leave_out(peer, device, "it needs onnxruntime-gpu in place of onnxruntime")
    return False


def onnx_session(path: Path, threads: int, device: str) -> Any:
    """onnxruntime would fall back to the CPU, and its figures would then pass for a GPU's."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if device == "cpu":
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    # Its default searches for the best convolution at each new length.
    settings = {"device_id": gpu_index(device), "cudnn_conv_algo_search": "HEURISTIC"}
    session = onnxruntime.InferenceSession(path, options, [(_CUDA_PROVIDER, settings)])
    if _CUDA_PROVIDER not in session.get_providers():
        raise RuntimeError(f"onnxruntime could not start on {device}")
    return session
