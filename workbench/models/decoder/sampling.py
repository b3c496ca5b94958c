"""Batched sampling with settings for each row. It never branches on a tensor's values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from workbench.models.contract import SpeechOptions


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

    def width(self, vocabulary: int) -> int:
        """Count the tokens that could be drawn."""
        return 1 if self.temperature == 0 else min(self.top_k or vocabulary, vocabulary)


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


def to_settings(samplings: Sequence[Sampling], vocabulary: int) -> Tensor:
    """Give each row's temperature, top k and top p. Greedy sampling is a top k of 1."""
    return torch.tensor(
        [[min(max(s.temperature, 1e-5), 1e5), s.width(vocabulary), s.top_p] for s in samplings]
    )


def to_ranks(samplings: Sequence[Sampling], vocabulary: int, rows: int) -> Tensor:
    """Give the ranks 0, 1, 2… of the candidates, so that the whole vocabulary need not be sorted.

    Their number is passed as a shape, which has three possible sizes, to keep CUDA graphs few.
    """
    most = max(sampling.width(vocabulary) for sampling in samplings)
    return torch.arange(min(size for size in (1, 64, vocabulary) if size >= most)).expand(rows, -1)


def draw_noise(seed: Sequence[int], *shape: int) -> Tensor:
    """Draw a value for each token, so that rounding in other tokens cannot change the choice."""
    return torch.from_numpy(np.random.default_rng(seed).standard_exponential(shape, np.float32))


def apply_penalties(logits: Tensor, penalties: Tensor) -> Tensor:
    """`penalties` is 1 for a token that has not been seen."""
    return torch.where(logits > 0, logits / penalties, logits * penalties)


def sample(
    logits: Tensor, settings: Tensor, ranks: Tensor, noise: Tensor, *, top_p_first: bool = False
) -> Tensor:
    """Draw a token for each row, by the Gumbel-max trick.

    Top-p applies to the top k tokens. With `top_p_first` it applies to all of the tokens, and
    always keeps three, as ChatTTS was tuned.
    """
    ranks = ranks[:, : logits.shape[1]]
    temperature, top_k, top_p = settings[:, :, None].unbind(1)
    may_cut = top_p < 1
    if top_p_first:
        scores = ((logits - logits.amax(1, keepdim=True)) / temperature).log_softmax(1)
        scores, tokens = scores.topk(ranks.shape[1])
        scores = scores.masked_fill(ranks >= top_k, -torch.inf)
        chances, may_cut = scores.exp(), may_cut & (ranks >= 3)
    else:
        best, tokens = logits.float().topk(ranks.shape[1])
        scores = ((best - best[:, :1]) / temperature).masked_fill(ranks >= top_k, -torch.inf)
        chances = scores.softmax(1)
    scores = scores.masked_fill((chances.cumsum(1) - chances >= top_p) & may_cut, -torch.inf)
    noisy = scores - noise.gather(1, tokens).clamp(min=1e-20).log()
    return tokens.gather(1, noisy.argmax(1, keepdim=True))[:, 0]
