"""Calls the worker through the `spaces` package."""

import os
from collections.abc import Generator
from functools import cache, partial
from typing import Any

import gradio as gr
from gradio.context import LocalContext

from workbench.errors import FaultError, QueueFullError
from workbench.ui.zerogpu.service import RunOnGpu
from workbench.ui.zerogpu.tokens import TOKEN_HEADER
from workbench.ui.zerogpu.worker import GpuCall, GpuOutput, run_call

_DURATION_S = 60  # a call that asks for more than is left of its visitor's quota is refused


def is_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


def connect(blocks: gr.Blocks) -> RunOnGpu:
    with blocks:  # a ZeroGPU Space must have a GPU function that is bound to an event
        call = gr.State()
        gr.Button(visible=False).click(_gpu_function(), call, call, api_visibility="private")
    return partial(_run, blocks)


@cache
def _gpu_function() -> Any:
    import spaces.zero  # only ZeroGPU hardware has it, and importing it there patches torch

    function = spaces.GPU(run_call, duration=_DURATION_S)
    spaces.zero.startup()  # `spaces` would do this in `Blocks.launch`, which we do not call
    return function


def _run(blocks: gr.Blocks, call: GpuCall, token: str | None) -> Generator[GpuOutput, None, None]:
    # `spaces` finds the token and the server only in the context that a Gradio event would have.
    LocalContext.request.set(gr.Request(headers={TOKEN_HEADER: token} if token else {}))
    LocalContext.blocks.set(blocks)
    try:
        yield from _gpu_function()(call)
    except gr.Error as error:
        kind = FaultError if "worker" in error.title else QueueFullError
        problem = str(error.message).strip(". ")
        advice = (
            "Connect again for a new one" if "Expired" in problem else "A CPU model still works"
        )
        raise kind(f"{error.title}: {problem}. {advice}.") from None
