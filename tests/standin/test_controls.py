"""The stand-in can fail: each of these is an error on CUDA, or gives stale values there."""

import pytest
import torch

from tests.standin import cuda

pytestmark = pytest.mark.standin


def captured(function):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = function()
    return graph, output


ERRORS = {
    "mixed add": lambda x: x + torch.ones(3),
    "mixed cat": lambda x: torch.cat([x, torch.ones(3)]),
    "numpy": lambda x: x[1:].numpy(),
    "device index": lambda x: torch.ones(3)[x.long()],
    "index_put": lambda x: x.index_put_([x[:2].long()], torch.ones(2)),
    "generator": lambda x: torch.rand(2, device="cuda", generator=torch.Generator()),
    "item in a capture": lambda x: captured(lambda: x.sum().item()),
    "list index in a capture": lambda x: captured(lambda: x[[0, 1]]),
    "upload in a capture": lambda x: captured(lambda: torch.tensor([1], device="cuda")),
    "two captures": lambda x: captured(lambda: captured(lambda: x + 1)),
    "kernel on the host": lambda x: cuda.kernel(lambda y: [y], x.cpu(), shapes=[]),
}


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
@pytest.mark.parametrize("name", ERRORS)
def test_it_raises_where_cuda_would(name, mode):
    x = torch.ones(3, device="cuda")
    with mode(), pytest.raises((RuntimeError, TypeError, ValueError), match=r"(?i)cuda|device|cpu"):
        ERRORS[name](x)


def test_a_graph_reads_new_tensors_and_keeps_old_numbers():
    x, factor = torch.ones(3, device="cuda"), [2]
    graph, output = captured(lambda: x * factor[0])
    factor[0] = 5
    x.add_(1)
    graph.replay()
    assert output.tolist() == [4, 4, 4]


def test_a_download_is_garbage_until_it_is_waited_for():
    x, pinned = torch.ones(3, device="cuda"), torch.zeros(3, pin_memory=True)
    before = cuda.counts.copy()
    pinned.copy_(x, non_blocking=True)
    (event := torch.cuda.Event()).record()
    x.add_(1)
    assert pinned.isnan().all()
    event.synchronize()
    assert pinned.tolist() == [1, 1, 1]
    assert (cuda.counts - before)["syncs"] == 1


def test_a_copy_from_pageable_memory_blocks_whatever_was_asked():
    before = cuda.counts.copy()
    torch.ones(3).to("cuda", non_blocking=True)
    torch.ones(3, pin_memory=True).to("cuda", non_blocking=True)
    counted = cuda.counts - before
    assert (counted["uploads"], counted["async_uploads"]) == (1, 1)
