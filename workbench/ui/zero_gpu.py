"""A ZeroGPU Space, whose GPU exists only inside a decorated call, in a forked worker."""

import os
from collections.abc import Generator
from functools import cache, partial
from typing import Any

import gradio as gr
from gradio.context import LocalContext

from workbench.engine.worker import Order, run_order
from workbench.errors import FaultError, QueueFullError
from workbench.server.borrowed import BorrowedGpu, News
from workbench.server.gpu_tokens import TOKEN_HEADER

_DURATION_S = 60  # a call that asks for more than is left of its visitor's quota is refused


def is_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


def borrow_gpu(blocks: gr.Blocks) -> BorrowedGpu:
    """Call inside `blocks`: the Space starts only if the function is bound to an event."""
    order = gr.State()
    gr.Button(visible=False).click(_decorated(), order, order, api_visibility="private")
    return partial(_call, blocks)


@cache
def _decorated() -> Any:
    import spaces  # ZeroGPU hardware has it, and importing it there patches torch

    return spaces.GPU(run_order, duration=_DURATION_S)


def _call(blocks: gr.Blocks, order: Order, token: str | None) -> Generator[News, None, None]:
    # As in one of Gradio's events: whose quota pays, and whose sockets the worker must close.
    LocalContext.request.set(gr.Request(headers={TOKEN_HEADER: token} if token else {}))
    LocalContext.blocks.set(blocks)
    try:
        yield from _decorated()(order)
    except gr.Error as error:
        kind = FaultError if "worker" in error.title else QueueFullError
        problem = str(error.message).strip(". ")
        advice = (
            "Connect again for a new one" if "Expired" in problem else "A CPU model still works"
        )
        raise kind(f"{error.title}: {problem}. {advice}.") from None
