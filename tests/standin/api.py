"""The stand-in's `torch.cuda`: graphs, streams, events and readings of memory."""

import contextlib
import itertools
import threading
import weakref
from collections import Counter
from types import SimpleNamespace

import torch

from tests.standin.cuda import (
    NAME,
    DispatchMode,
    FunctionMode,
    arriving,
    as_on_a_cpu,
    card,
    counts,
    deliver,
    host_transfer,
    local,
    memory,
    tensors_in,
)

_captures, _pool_users = [], Counter()


class Graph:
    def __init__(self):
        self.tape, self.counts, self.peak = [], Counter(), 0

    def replay(self):
        counts.update({f"replayed_{key}": n for key, n in self.counts.items()}, replays=1)
        with as_on_a_cpu():
            for func, args, kwargs, old in self.tape:
                made = tensors_in(func(*args, **kwargs))
                for target, new in zip(tensors_in(old), made, strict=False):
                    target.copy_(new)


@contextlib.contextmanager
def _capture(graph, pool=None, stream=None, capture_error_mode="global"):
    """The allocator reuses a block only on the stream that it was made on."""
    _synchronize()  # so a second capture at once raises
    base = graph.peak = memory.live
    local.graph = graph
    _captures.append(graph)
    try:
        yield
    finally:
        local.graph = None
        _captures.remove(graph)
    counts.update(captures=1, captured_launches=graph.counts["launches"])
    key = pool, stream and stream.cuda_stream
    memory.pools[key] = max(memory.pools[key], graph.peak - base)
    _pool_users[key] += 1
    weakref.finalize(graph, _leave_pool, key).atexit = False


def _leave_pool(key):
    _pool_users[key] -= 1
    if not _pool_users[key]:
        del memory.pools[key]


def _synchronize(*_):
    if _captures:  # in any thread
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
    host_transfer("syncs")


class _Event:
    def __init__(self, **_):
        self._copies = []

    def record(self, _=None):
        self._copies = arriving.copy()

    def synchronize(self):
        if local.graph:
            host_transfer("syncs")
        counts["syncs"] += 1
        deliver(self._copies)


def _in_modes(run):
    def wrapped(self):
        with FunctionMode(), DispatchMode():
            return run(self)

    return wrapped


def install():
    """It changes the whole process, for good."""
    streams, pools = itertools.cycle(range(32)), itertools.count()  # torch has 32 streams to lend

    class Stream:
        def __init__(self, *_):
            self.cuda_stream, self.wait_stream = next(streams), lambda _: None

    def snapshot():
        return [{"segment_pool_id": key[0], "total_size": n} for key, n in memory.pools.items()]

    def reserved(*_):
        return memory.live + memory.pools.total()

    default = SimpleNamespace(
        wait_stream=lambda _: None, synchronize=lambda: host_transfer("syncs")
    )
    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=lambda: 1,
        get_device_capability=lambda *_: card.capability,
        get_device_name=lambda *_: NAME,
        get_device_properties=lambda *_: SimpleNamespace(total_memory=card.total_bytes),
        memory_allocated=lambda *_: memory.live,
        memory_reserved=reserved,
        max_memory_reserved=lambda *_: memory.peak,
        reset_peak_memory_stats=lambda *_: setattr(memory, "peak", reserved()),
        mem_get_info=lambda *_: (
            card.total_bytes - reserved() - (500 << 20),
            card.total_bytes,
        ),  # less the context
        memory_snapshot=snapshot,
        Event=_Event,
        empty_cache=lambda: None,
        synchronize=_synchronize,
        Stream=Stream,
        current_stream=lambda *_: default,
        stream=contextlib.nullcontext,
        device=contextlib.nullcontext,
        graph_pool_handle=lambda: (0, next(pools)),
        CUDAGraph=Graph,
        graph=_capture,
    )
    threading.Thread.run = _in_modes(threading.Thread.run)  # modes belong to a thread
    FunctionMode().__enter__()
    DispatchMode().__enter__()
