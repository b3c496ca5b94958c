"""Replays a runner's steps as CUDA graphs, which are all captured while it loads."""

import gc
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.models.runtime.memory import CAPTURE_LOCK
from workbench.models.runtime.tensors import PeakMeter
from workbench.models.runtime.transfers import Array, Download, pack, packed_bytes, unpack, upload

# It reads no tensor's values on the host, and keeps whatever outlives it in preallocated tensors.
StepFunction = Callable[..., Sequence[Tensor]]
_FRAGMENTATION = 1.4  # the pool's size, over the most that one step holds at once
_TORCH_STREAMS = 32  # that it hands out in rotation
_stream_owners = weakref.WeakValueDictionary[int, "GraphPool"]()


def size_buckets(largest: int, least: int = 1, given: Sequence[int] = ()) -> list[int]:
    """Give the sizes to capture: by default 1, 2, 4, 8, 16, 24, 32, 48… and always `largest`."""
    powers = [1 << n for n in range(largest.bit_length())]
    sizes = given or [*powers, *(3 * size // 2 for size in powers if size >= 16)]
    return sorted({largest, *(size for size in sizes if least <= size < largest)})


def bucket_of(size: int, buckets: Sequence[int]) -> int:
    """Give the first bucket that holds `size`, or else `size` itself."""
    return next((bucket for bucket in buckets if bucket >= size), size)


def pad_rows(array: Array, rows: int) -> Array:
    """Repeat the last row. A repeat writes the same values to the same slots, so needs none."""
    return array if len(array) == rows else array[np.arange(rows).clip(max=len(array) - 1)]


@dataclass(frozen=True, slots=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    outputs: Sequence[Tensor]  # valid until the next replay of any graph in the pool


class GraphPool:
    """A runner's graphs share one memory pool, and one buffer for their inputs."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.memory_bytes = 0
        self.misses = 0  # calls of a captured function whose shapes had no graph
        self._wanted: list[tuple[StepFunction, Sequence[Array]]] = []
        self._graphs: dict[StepFunction, dict[object, _Graph]] = {}

    @property
    def count(self) -> int:
        return sum(map(len, self._graphs.values()))

    def add(self, function: StepFunction, examples: Iterable[Sequence[Array]]) -> None:
        """Ask for a graph for each example's shapes. An example's values must be safe to run."""
        self._wanted += [(function, example) for example in examples]

    def new_buffer(self, like: Tensor, *shape: int) -> Tensor:
        """Make a tensor for an input that is already on the device."""
        buffer = like.new_zeros(shape)
        self.memory_bytes += buffer.nbytes
        return buffer

    def capture(self) -> None:
        """Capture all that was added. Each function's last example must be its largest."""
        size = max(packed_bytes(example) for _, example in self._wanted)
        self._inputs = torch.empty(size, dtype=torch.uint8, device=self.device)
        stream, pool = self._take_stream(), torch.cuda.graph_pool_handle()
        working_bytes = self._warm_up(stream)
        gc.collect()  # an old graph that was freed during a capture would break it
        for function, example in reversed(self._wanted):
            inputs, graph = unpack(self._upload(example), example), torch.cuda.CUDAGraph()
            # Other threads may be running other models meanwhile.
            with CAPTURE_LOCK, torch.cuda.graph(graph, pool, stream, "thread_local"):
                if not self._graphs:
                    # A capture cannot merge or return blocks, so all are cut from one large one.
                    self._inputs.new_empty(round(_FRAGMENTATION * working_bytes))
                outputs = function(*inputs)
            self._graphs.setdefault(function, {})[_shapes(example)] = _Graph(graph, outputs)
        # A graph's first replay is slow, and each capture has freed torch's pinned blocks.
        for function, example in self._wanted:
            self.launch(function, *example).wait()
        self._wanted.clear()
        segments = torch.cuda.memory_snapshot()  # type: ignore[no-untyped-call]
        own = (s["total_size"] for s in segments if tuple(s["segment_pool_id"]) == tuple(pool))
        self.memory_bytes += size + sum(own)

    def _take_stream(self) -> torch.cuda.Stream:
        """All its graphs have one stream, since the allocator reuses a block only on its stream.

        No other pool may have it: freeing a graph frees cuBLAS's workspace for that stream.
        """
        with CAPTURE_LOCK:
            for _ in range(_TORCH_STREAMS):
                stream = torch.cuda.Stream(self.device)  # type: ignore[no-untyped-call]
                if _stream_owners.setdefault(stream.cuda_stream, self) is self:
                    return stream
        raise WorkbenchError(
            f"One process can hold CUDA graphs for {_TORCH_STREAMS} models. Close another engine."
        )

    def _warm_up(self, stream: torch.cuda.Stream) -> int:
        """Run each example, since compiling and library setup cannot be captured.

        Give the most memory that one of them took.
        """
        meters: dict[StepFunction, PeakMeter] = {}
        for function, example in reversed(self._wanted):
            inputs = unpack(self._upload(example), example)
            stream.wait_stream(torch.cuda.current_stream())
            is_largest = function not in meters
            meter = meters.setdefault(function, PeakMeter())
            with torch.cuda.stream(stream), meter if is_largest else nullcontext():
                Download(function(*inputs)).wait()
        return max(meter.peak_bytes for meter in meters.values())

    def clear(self) -> None:
        """The functions refer to their owners, which refer to the pool."""
        self._graphs.clear()
        self._wanted.clear()

    def launch(self, function: StepFunction, *arrays: Array) -> Download:
        """Start `function` on the arrays: as a graph if their shapes have one, or else eagerly."""
        if found := self._graphs.get(function, {}).get(_shapes(arrays)):
            self._upload(arrays)
            found.graph.replay()
            return Download(found.outputs)
        self.misses += function in self._graphs
        return Download(function(*upload(arrays, self.device)))

    def _upload(self, arrays: Sequence[Array]) -> Tensor:
        pinned = pack(arrays)
        return self._inputs[: len(pinned)].copy_(pinned, non_blocking=True)


def _shapes(arrays: Sequence[Array]) -> object:
    return tuple((array.shape, array.dtype) for array in arrays)
