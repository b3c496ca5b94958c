"""The operations that have a fused kernel on a GPU, as torch and the CPU's kernels do them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.kernels import noise
from workbench.models.kernels.attention import Rows, attend, store
from workbench.models.kernels.linear import Linear
from workbench.models.kernels.norm import Norm
from workbench.models.kernels.snake import Snake


class Kernels:
    """The plain path. A fused subclass does each method in one launch, apart from a `linear`."""

    is_fused = False

    def norm(self, x: Tensor, norm: Norm) -> Tensor:
        return norm(x)

    def add_norm(
        self, linear: Linear, x: Tensor, residual: Tensor, norm: Norm
    ) -> tuple[Tensor, Tensor]:
        """Give `residual + linear(x)`, and its norm."""
        residual = linear(x, add=residual)
        return residual, norm(residual)

    def gated_silu(self, x: Tensor) -> Tensor:
        """The first half of each row is the gate."""
        half = x.shape[1] // 2
        return F.silu(x[:, :half]) * x[:, half:]

    def snake(self, x: Tensor, snake: Snake) -> Tensor:
        return snake.unscaled(x)

    def store(
        self,
        heads: Tensor,
        norm: Norm | None,
        frequencies: Tensor | None,
        rows: Rows,
        keys: Tensor,
        values: Tensor,
    ) -> Tensor:
        """Apply QK norm and RoPE, write the cache, and give the queries as `attend` takes them.

        `heads` is `[rows, heads, size]`: those of the queries, the keys and then the values. The
        norm's weight has a row for each of the first two kinds.
        """
        return store(heads, norm, frequencies, rows, keys, values)

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, rows: Rows, window: int | None
    ) -> Tensor:
        return attend(queries, keys, values, rows, window)

    def sample(
        self, logits: Tensor, settings: Tensor, keys: Tensor, first_draw: int, top_p_first: bool
    ) -> Tensor:
        """Draw `[rows, draws]` tokens from `[rows, draws, vocabulary]`, by the Gumbel-max trick.

        A row's `settings` start with its temperature, top k and top p, and it has one of the
        `keys`. A token's noise has the counter `(first_draw + draw << 32) + token`, so
        rounding in other tokens cannot change the choice.

        Top-p applies to the top k tokens. With `top_p_first` it applies to all of the tokens, and
        always keeps three, as ChatTTS was tuned.
        """
        _, draws, vocabulary = logits.shape
        temperature, top_k, top_p = settings[:, :3, None, None].unbind(1)
        # A graph must serve every top k. A CPU can look at them, and sort less.
        width = min(vocabulary, int(top_k.max())) if logits.is_cpu else vocabulary
        if width == 1:
            return logits.argmax(2)
        ranks = torch.arange(width, device=logits.device)
        scores = (logits.float() - logits.amax(2, keepdim=True)) / temperature
        scores, tokens = (scores.log_softmax(2) if top_p_first else scores).topk(width)
        scores = scores.masked_fill(ranks >= top_k, -torch.inf)
        chances = scores.exp() if top_p_first else scores.softmax(2)
        may_cut = (top_p < 1) & (ranks >= (3 if top_p_first else 1))
        scores = scores.masked_fill((chances.cumsum(2) - chances >= top_p) & may_cut, -torch.inf)
        numbers = torch.arange(first_draw, first_draw + draws, device=logits.device)[:, None]
        noisy = scores + noise.gumbel(keys[:, None, None], tokens + (numbers << 32))
        return tokens.gather(2, noisy.argmax(2, keepdim=True))[:, :, 0]
