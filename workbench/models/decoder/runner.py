"""The base of every runner that has a backbone and a KV pool, for speech or for text."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from workbench.models.contract import Placement, Runner, StreamT
from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.backend import Backend, DecoderSequence, NativeBackend
from workbench.models.decoder.graphs import Step
from workbench.models.decoder.shape import Shape
from workbench.models.decoder.vllm_backend import VllmBackend
from workbench.models.footprint import Footprint
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference

ConfigT = TypeVar("ConfigT")
TokenizerT = TypeVar("TokenizerT")


class DecoderRunner(Runner[StreamT], Generic[ConfigT, TokenizerT, StreamT]):
    """Its streams read its `config` and `tokenizer`, and need not know the subclass."""

    tokenizer: TokenizerT
    backend: Backend
    speaks = True
    first_frames = 0  # if set, the size of the first chunk of a request that runs alone

    def __init__(
        self,
        name: str,
        config: ConfigT,
        locate: Locate | None,
        placement: Placement,
        estimate: Footprint,
    ) -> None:
        """`estimate` gives the length of a frame and the limits of a step."""
        self.config, self.placement, self.is_dummy = config, placement, locate is None
        self.device, self.dtype = torch.device(placement.device), getattr(torch, placement.dtype)
        with inference(self.device):
            for checkpoint in self.load(locate):
                checkpoint.finish()
        rate, pool = self.sample_rate, self.backend.pool
        frame_samples = estimate.frame_s * rate
        super().__init__(name, rate, frame_samples, 1, estimate.limits, pool, speaks=self.speaks)
        self.spec.first_frames = self.first_frames

    @abstractmethod
    def load(self, locate: Locate | None) -> Sequence[Checkpoint]:
        """Set `sample_rate` and `tokenizer`, read the weights, and call `load_backend`.

        Without `locate`, use random weights. Give back the checkpoints that were read, which
        must have no tensor left over.
        """

    def load_backend(self, read: WeightReader, shape: Shape, head: Step, max_tokens: int) -> None:
        """Read the backbone's weights, for sequences of at most `max_tokens`.

        `head` takes a step's hidden states and its other inputs, and gives the step's results.
        The last result is a sum of each row's logits, to check for NaN. `head` is replayed as a
        CUDA graph, so it must not read a tensor's values on the host.
        """
        if self.placement.backend == "vllm":
            self.backend = VllmBackend(read, shape, head, self.placement, max_tokens)
        else:
            self.backend = NativeBackend(Backbone.read(read, shape), head, self.placement)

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

    def step_sequences(self, sequences: list[DecoderSequence], *inputs: Tensor) -> list[Tensor]:
        """Run the backbone and the head, check the head's sums, and give its other results."""
        *results, sums = self.backend.step(sequences, *inputs)
        check_finite(sums)
        return results


AnyDecoderRunner = DecoderRunner[Any, Any, Any]
