"""Reads a checkpoint's tensors as layers."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from workbench.models.kernels.linear import Affine, Linear, to_linear
from workbench.models.kernels.norm import Norm
from workbench.models.loading.checkpoint import Checkpoint

Projection = Callable[[Tensor], Tensor]
_WEIGHT_NORMS = (
    ("weight_g", "weight_v"),
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
)


class WeightReader:
    """Reads the tensors under one prefix."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        prefix: str,
        dtype: torch.dtype,
        note: Callable[[str, Tensor], object] = lambda name, tensor: None,
    ) -> None:
        self._note = note
        self._checkpoint, self._prefix, self.dtype = checkpoint, prefix, dtype

    def under(self, prefix: str) -> "WeightReader":
        return WeightReader(self._checkpoint, f"{self._prefix}{prefix}.", self.dtype, self._note)

    def recording(self, taken: dict[str, Tensor]) -> "WeightReader":
        """Give a reader that also stores each tensor in `taken`, by its name under this prefix."""

        def note(name: str, tensor: Tensor) -> None:
            taken[name.removeprefix(self._prefix)] = tensor

        return WeightReader(self._checkpoint, self._prefix, self.dtype, note)

    def take(self, name: str, *shape: int) -> Tensor:
        tensor = self._checkpoint.take(self._prefix + name, *shape, dtype=self.dtype)
        self._note(self._prefix + name, tensor)
        return tensor

    def table(self, name: str, *shape: int) -> Tensor:
        """Read an embedding table in its stored dtype, since few of its rows are ever used."""
        return self._checkpoint.take(f"{self._prefix}{name}.weight", *shape, dtype=None)

    def affine(self, name: str, *shape: int, biased: bool = True) -> Affine:
        weight = self.take(f"{name}.weight", *shape)
        return weight, self.take(f"{name}.bias", shape[0]) if biased else weight.new_zeros(shape[0])

    def normed(self, name: str, *shape: int) -> Tensor:
        """Read a weight, folding in its weight norm if it is stored with one."""
        for gain, direction in _WEIGHT_NORMS:
            if f"{self._prefix}{name}.{gain}" in self._checkpoint:
                take = partial(self._checkpoint.take, dtype=torch.float32)
                gains = take(f"{self._prefix}{name}.{gain}", shape[0], *[1] * (len(shape) - 1))
                weight = take(f"{self._prefix}{name}.{direction}", *shape)
                norms: Tensor = weight.flatten(1).norm(dim=1).view_as(gains)
                return (weight * gains / norms).to(self.dtype)
        return self.take(f"{name}.weight", *shape)

    def pointwise(self, name: str, out: int, size: int, biased: bool = True) -> Affine:
        """A convolution of one tap, as a linear layer's weight and bias."""
        weight = self.normed(name, out, size, 1)[:, :, 0]
        return weight, self.take(f"{name}.bias", out) if biased else weight.new_zeros(out)

    def codebook(self, sums: str, size: int, width: int) -> Tensor:
        """Read a codebook that is stored as running sums and counts."""
        usage = self.take("cluster_usage", size).clamp(min=1e-5)
        return self.take(sums, size, width) / usage[:, None]

    def width(self, bias: str, released: int) -> int:
        """Give a layer's width from its bias, or `released` if the checkpoint has no such bias."""
        name = self._prefix + bias
        if name not in self._checkpoint:
            return released
        return max(self._checkpoint.shape_of(name), default=1)

    def linear(self, name: str, out: int, size: int, biased: bool = False) -> Linear:
        return to_linear(self.affine(name, out, size, biased=biased))

    def projection(self, name: str, out: int, size: int, biased: bool = False) -> Projection:
        """Read a linear layer that a model has only where the two widths differ."""
        return self.linear(name, out, size, biased) if out != size else torch.nn.Identity()

    def norm(self, name: str, size: int, epsilon: float, biased: bool = False) -> Norm:
        weight, bias = self.affine(name, size, biased=biased)
        return Norm(weight, bias if biased else None, epsilon)
