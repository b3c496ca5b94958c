"""Batched sampling with settings for each row. On a GPU it never branches on a tensor's values."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from torch import Tensor

from workbench.models.kernels.plain import Kernels
from workbench.models.kernels.selection import choose_kernels
from workbench.models.options import SpeechOptions

_ALL_TOKENS = 1 << 24  # more than any vocabulary, and exact in float32


@dataclass(frozen=True, slots=True)
class Sampling:
    temperature: float = 1.0  # 0 is greedy
    top_k: int = 0  # 0 keeps all
    top_p: float = 1.0
    repetition_penalty: float = 1.0

    def overridden(self, options: SpeechOptions) -> "Sampling":
        given = replace(self, **options.model_dump(include=set(self.__slots__), exclude_none=True))
        # Far beyond these, logits would overflow.
        return replace(given, repetition_penalty=min(max(given.repetition_penalty, 1e-2), 1e2))

    def settings(self) -> NDArray[np.float32]:
        """Give its four fields as a row for the device. Greedy sampling is a top k of 1."""
        top_k = min(self.top_k or _ALL_TOKENS, _ALL_TOKENS) if self.temperature else 1
        temperature = min(max(self.temperature, 1e-5), 1e5)
        return np.array([temperature, top_k, self.top_p, self.repetition_penalty], np.float32)


class SamplingDefaults(BaseModel):
    """A generation_config.json, with transformers' own defaults."""

    do_sample: bool = False
    temperature: Annotated[float, Field(ge=0)] = 1.0
    top_k: Annotated[int, Field(ge=0)] | None = 50
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    repetition_penalty: Annotated[float, Field(gt=0)] = 1.0
    eos_token_id: int | list[int] | None = None

    def sampling(self) -> Sampling:
        temperature = self.temperature if self.do_sample else 0.0
        return Sampling(temperature, self.top_k or 0, self.top_p, self.repetition_penalty)


def with_tokens(seen: int, tokens: Iterable[int]) -> int:
    """Add to a set of tokens, which is an integer with a bit for each."""
    for token in tokens:
        seen |= 1 << token
    return seen


def to_bits(seen: int, vocabulary: int) -> NDArray[np.uint8]:
    """Give a set of tokens as `penalize` takes it."""
    return np.frombuffer(seen.to_bytes(-(-vocabulary // 8), "little"), np.uint8)


def apply_penalties(logits: Tensor, penalties: Tensor) -> Tensor:
    """`penalties` is 1 for a token that has not been seen."""
    return torch.where(logits > 0, logits / penalties, logits * penalties)


def penalize(logits: Tensor, seen: Tensor, settings: Tensor) -> Tensor:
    """Apply each row's repetition penalty to the tokens whose bits are set in `seen`."""
    places = torch.arange(8, dtype=torch.uint8, device=seen.device)
    bits = (seen[..., None] >> places & 1).flatten(-2)[..., : logits.shape[-1]]
    penalties = settings[:, 3].reshape(-1, *[1] * (logits.ndim - 1))
    return apply_penalties(logits.float(), torch.where(bits.bool(), penalties, 1.0))


class Sampler:
    """Draws tokens of one vocabulary, as `Kernels.sample` describes."""

    def __init__(self, vocabulary: int, device: torch.device, *, top_p_first: bool = False) -> None:
        self._top_p_first = top_p_first

        def trial(kernels: Kernels) -> None:
            kinds = Sampling(0), Sampling(), Sampling(0.9, 50), Sampling(1.5, 25, 0.8)
            settings = torch.tensor(np.stack([kind.settings() for kind in kinds]), device=device)
            logits = torch.randn(4, 16, vocabulary, generator=torch.Generator().manual_seed(0))
            keys = torch.arange(4, device=device)
            kernels.sample(2 * logits.to(device), settings, keys, 1, top_p_first)

        self._kernels = choose_kernels(device, trial)

    def __call__(self, logits: Tensor, settings: Tensor, keys: Tensor, draw: int = 0) -> Tensor:
        """From `[rows, vocabulary]`, or `[rows, draws, vocabulary]` for draws from `draw` on.

        Draws that share a key must have different numbers.
        """
        each = logits.float().view(len(logits), -1, logits.shape[-1])
        tokens = self._kernels.sample(each, settings, keys, draw, self._top_p_first)
        return tokens.view(logits.shape[:-1])
