"""Replays a step as a CUDA graph, one for each bucket of shapes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Step = Callable[..., tuple[Tensor, ...]]  # of tensors that all have a row for each sequence


def bucket_of(size: int, buckets: Sequence[int]) -> int:
    """With no `buckets`: 1, 2, 4, 8, then multiples of 8."""
    usual = 1 << (size - 1).bit_length() if size <= 8 else -(-size // 8) * 8
    return min((bucket for bucket in buckets if bucket >= size), default=usual)


def max_batch_rows(sequences: int, buckets: Sequence[int]) -> int:
    """Give the largest padded batch, which a head's own cache must be able to hold."""
    return max(bucket_of(size, buckets) for size in range(1, sequences + 1))


class CudaGraphRunner:
    """Pads a batch by repeating its last row. A repeat writes the same slot, so needs no page."""

    def __init__(self, step: Step, device: torch.device, buckets: Sequence[int]) -> None:
        self._step, self._device, self._buckets = step, device, buckets
        self._graphs: dict[object, tuple[list[Tensor], Callable[[], tuple[Tensor, ...]]]] = {}
        self._memory = torch.cuda.graph_pool_handle() if device.type == "cuda" else None

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        count = len(inputs[0])
        size = bucket_of(count, self._buckets)
        key = (size, *(tensor.shape[1:] for tensor in inputs))
        if key not in self._graphs:
            buffers = [t.new_empty(size, *t.shape[1:], device=self._device) for t in inputs]
            _fill(buffers, inputs)
            self._graphs[key] = buffers, self._capture(buffers)
        buffers, replay = self._graphs[key]
        _fill(buffers, inputs)
        return tuple(output[:count].clone() for output in replay())

    def _capture(self, buffers: list[Tensor]) -> Callable[[], tuple[Tensor, ...]]:
        if self._memory is None:
            return lambda: self._step(*buffers)
        with torch.cuda.device(self._device):
            aside = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            aside.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(aside):  # a warm-up, since library setup cannot be captured
                self._step(*buffers)
            torch.cuda.current_stream().wait_stream(aside)
            graph = torch.cuda.CUDAGraph()
            # Another thread may be loading a voice meanwhile.
            with torch.cuda.graph(graph, self._memory, aside, capture_error_mode="thread_local"):
                outputs = self._step(*buffers)

        def replay() -> tuple[Tensor, ...]:
            graph.replay()
            return outputs

        return replay


def _fill(buffers: list[Tensor], inputs: Sequence[Tensor]) -> None:
    for buffer, tensor in zip(buffers, inputs, strict=True):
        buffer[: len(tensor)] = tensor
        buffer[len(tensor) :] = buffer[len(tensor) - 1]


def uses_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


def with_graphs(step: Step, device: torch.device, buckets: Sequence[int]) -> Step:
    return CudaGraphRunner(step, device, buckets) if uses_graphs(device) else step
