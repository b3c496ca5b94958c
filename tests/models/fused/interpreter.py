"""What runs in a process in which Triton interprets its kernels, on CPU tensors."""

import os
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

import workbench
from tests.models import parity
from tests.models.fused import cases
from tests.models.qwen3_tts import goldens, tiny
from workbench.models.decoder import backbone, sampling
from workbench.models.families.qwen3_tts import codec
from workbench.models.kernels import selection


def start():
    """Triton reads the variable as it is imported.

    Its interpreter keeps bfloat16 as integers: it truncates to them, and multiplies matrices of
    them as integers. A GPU rounds to the nearest, and multiplies their values.
    """
    os.environ["TRITON_INTERPRET"] = "1"
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    cast, dot = InterpreterBuilder.cast_impl, InterpreterBuilder.create_dot

    def widened(x):
        if x.dtype.scalar != tl.bfloat16:
            return x
        return TensorHandle((x.data.astype(np.uint32) << 16).view(np.float32), tl.float32)

    def rounding_cast(builder, x, kind):
        if kind.scalar != tl.bfloat16:
            return cast(builder, widened(x), kind)
        return TensorHandle(torch.tensor(x.data).bfloat16().view(torch.uint16).numpy(), tl.bfloat16)

    InterpreterBuilder.cast_impl = rounding_cast
    InterpreterBuilder.create_dot = lambda self, a, b, *rest: dot(
        self, widened(a), widened(b), *rest
    )
    np.seterr(all="ignore")
    torch.set_num_threads(1)


def on_the_cpu(function, *arguments):
    return function(selection.load_fused(), "cpu", *arguments)


def work_of(name):
    """Give the kernels that a case launches, and torch's operations other than views."""
    from triton.runtime.interpreter import GridExecutor

    work, launch = [], GridExecutor.__call__

    def counted(executor, *arguments, **options):
        work.append("kernel")
        with _disable_current_modes():
            launch(executor, *arguments, **options)

    class Recording(TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls):
            return False

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if not (func.is_view or "empty" in func.__name__):
                work.append(func.__name__)
            return func(*args, **kwargs or {})

    run = cases.CASES[name](cases.Maker(torch.float32, "cpu"))
    with mock.patch.object(GridExecutor, "__call__", counted), Recording():
        run(selection.load_fused(), False)
    return work


@contextmanager
def _fused_on_the_cpu():
    """Have each part choose its kernels as it does on a GPU. It gives the choices."""
    choose, chosen = selection.choose_kernels, []

    def as_on_a_gpu(_, trial):
        chosen.append(choose(torch.device("cuda"), trial))
        return chosen[-1]

    with pytest.MonkeyPatch.context() as patch:
        for module in (backbone, sampling, codec):
            patch.setattr(module, "choose_kernels", as_on_a_gpu)
        yield chosen


def _tiny_qwen(folder, dtype):
    folder = tiny.build(folder, "1.7B-CustomVoice")
    return workbench.Engine(folder, device="cpu", dtype=dtype, threaded=False)


def speak_the_golden(folder):
    """Give whether every part was fused, whether the codes are equal, and the waveform's SNR."""
    with (
        _fused_on_the_cpu() as chosen,
        _tiny_qwen(folder, "float32") as engine,
        pytest.MonkeyPatch.context() as patch,
    ):
        codes = parity.record_frames(engine, patch)
        results = goldens.compare("instructed", goldens.start(engine, "instructed", None), codes)
    return {kernels.is_fused for kernels in chosen} == {True}, *results


def passes_its_trials(folder, dtype, share):
    """Whether tiny Qwen3-TTS gets the fused kernels, with that share of the tolerance."""
    tolerances = {kind: share * most for kind, most in selection._TOLERANCES.items()}
    with (
        mock.patch.object(selection, "_TOLERANCES", tolerances),
        _fused_on_the_cpu() as chosen,
        _tiny_qwen(folder, dtype),
    ):
        return {kernels.is_fused for kernels in chosen} == {True}
