"""The base of every runner that has a backbone and a KV pool, for speech or for text."""

from collections.abc import Mapping, Sequence

import torch

from workbench.models.contract import Placement, Runner, StreamT
from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.backend import Backend, DecoderSequence, NativeBackend, kv_pool
from workbench.models.decoder.graphs import Step
from workbench.models.decoder.shape import Shape
from workbench.models.decoder.vllm_backend import VllmBackend
from workbench.models.loading.weight_reader import WeightReader
from workbench.scheduler.work import BatchLimits, Phase


class DecoderRunner(Runner[StreamT]):
    """A subclass calls `__init__` first, then reads its weights, and then `load_backend`."""

    backend: Backend

    def __init__(
        self,
        name: str,
        placement: Placement,
        shape: Shape,
        sample_rate: int,
        samples_per_frame: float,
        limits: Mapping[Phase, BatchLimits],
        *,
        is_dummy: bool = False,
        speaks: bool = True,
    ) -> None:
        pool = kv_pool(shape, placement)
        super().__init__(name, sample_rate, samples_per_frame, 1, limits, pool, speaks=speaks)
        self.device, self.dtype = torch.device(placement.device), getattr(torch, placement.dtype)
        self._placement, self._shape, self.is_dummy = placement, shape, is_dummy

    def load_backend(self, read: WeightReader, head: Step, max_tokens: int) -> None:
        """Read the backbone's weights, for sequences of at most `max_tokens`.

        `head` takes a step's hidden states and its other inputs, and gives the step's results.
        It is replayed as a CUDA graph, so it must not read a tensor's values on the host.
        """
        if self._placement.backend == "vllm":
            self.backend = VllmBackend(read, self._shape, head, self._placement, max_tokens)
        else:
            self.backend = NativeBackend(Backbone.read(read, self._shape), head, self._placement)

    def prefill_sequences(self, batch: Sequence[tuple[DecoderSequence, int]]) -> None:
        """Prefill up to that many rows of each. If it raises, new sequences hold no pages."""
        work = [(s, min(count, s.to_prefill)) for s, count in batch if s.to_prefill]
        try:
            if work:
                self.backend.prefill(work)
        except Exception:
            for sequence, _ in work:
                if not sequence.length:
                    self.backend.release(sequence)
            raise
