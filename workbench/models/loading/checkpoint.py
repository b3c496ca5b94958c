"""Reads tensors by name from safetensors files, or makes up random ones. Loading is strict."""

import copy
import math
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from workbench.errors import WorkbenchError, one_line
from workbench.models.loading.hub import Locate
from workbench.models.loading.model_files import shards
from workbench.models.runtime.memory import give_back_memory

_TRIM_EVERY_VALUES = 30_000_000


class Checkpoint:
    """Each tensor is taken with the shape that the config implies, and none may be left over."""

    _values_since_trim = 0  # values that have been read since the heap was trimmed

    def __init__(self, locate: Locate, device: torch.device, stem: str = "model") -> None:
        """Open `STEM.safetensors`, or the shards that its index names."""
        self.device = device
        self._files: dict[str, Any] = {}
        self._taken: set[str] = set()
        paths = shards(locate, f"{stem}.safetensors")
        self._name = repr(str(paths[0]))
        for path in paths:
            try:
                file: Any = safetensors.safe_open(path, "pt")
            except (OSError, safetensors.SafetensorError) as error:
                raise WorkbenchError(
                    f"The model file {str(path)!r} is corrupt ({one_line(error)}). Fetch it again."
                ) from error
            self._files |= dict.fromkeys(file.keys(), file)

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def shape_of(self, name: str) -> tuple[int, ...]:
        if name not in self._files:
            raise self._mismatch(f"lacks the tensor {name}")
        held = self._files[name]
        return tuple(held.shape if isinstance(held, Tensor) else held.get_slice(name).get_shape())

    def check(self, name: str, *shape: int) -> None:
        """Count a tensor as known, without reading it."""
        if (found := self.shape_of(name)) != shape:
            raise self._mismatch(f"has {name} in the shape {found}, not {shape}")
        self._taken.add(name)

    def take(self, name: str, *shape: int, dtype: torch.dtype | None = torch.float32) -> Tensor:
        """Read a tensor of that shape. With `dtype=None`, it keeps its stored dtype."""
        self.check(name, *shape)
        self._trim_heap(shape)
        held = self._files[name]
        tensor: Tensor = held if isinstance(held, Tensor) else held.get_tensor(name)
        # It is copied, so that the file can be unmapped.
        return tensor.to(self.device, dtype or tensor.dtype, copy=True)

    def _trim_heap(self, shape: tuple[int, ...]) -> None:
        """Converting weights leaves holes in the heap, which would add a third to the peak."""
        self._values_since_trim += math.prod(shape)
        if self._values_since_trim > _TRIM_EVERY_VALUES:
            self._values_since_trim = 0
            give_back_memory()

    def on_cpu(self) -> "Checkpoint":
        """Give a view that loads to the CPU, and shares the record of what has been taken."""
        other = copy.copy(self)
        other.device = torch.device("cpu")
        return other

    def skip(self, prefixes: Iterable[str]) -> None:
        self._taken.update(name for name in self._files if name.startswith(tuple(prefixes)))

    def finish(self) -> None:
        if unknown := sorted(self._files.keys() - self._taken):
            more = f" and {len(unknown) - 1} more" if len(unknown) > 1 else ""
            raise self._mismatch(f"has the unknown tensor {unknown[0][:200]}{more}")

    def _mismatch(self, problem: str) -> WorkbenchError:
        return WorkbenchError(
            f"The model file {self._name} {problem}. "
            "Use the weights that came with its config.json."
        )


class InMemoryCheckpoint(Checkpoint):
    """Tensors that were already read from a pickle at `path`."""

    def __init__(self, tensors: Mapping[str, Tensor], path: Path, device: torch.device) -> None:
        self.device, self._files, self._taken = device, dict(tensors), set()
        self._name = repr(str(path))


class DummyCheckpoint(Checkpoint):
    """Random weights of any shape that is asked for, at a scale that keeps values finite."""

    def __init__(self, device: torch.device) -> None:
        self.device, self._files, self._taken = device, {}, set()

    def check(self, name: str, *shape: int) -> None:
        pass

    def take(self, name: str, *shape: int, dtype: torch.dtype | None = torch.float32) -> Tensor:
        self._trim_heap(shape)
        generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        size = math.prod(shape)
        if len(shape) == 1:
            is_gain = name.endswith(("weight", "usage", "initialized"))
            values = torch.rand(size, generator=generator) * 0.1 + (1 if is_gain else 0)
        else:  # drawing a billion numbers would take longer than loading them
            block = torch.randn(min(size, 1_000_003), generator=generator)
            block = (block * 0.5 / math.prod(shape[1:]) ** 0.5).bfloat16()
            values = block.repeat(-(-size // len(block)))[:size]
        return values.view(shape).bfloat16().to(self.device, dtype or torch.bfloat16)


def open_checkpoint(locate: Locate | None, device: torch.device, stem: str = "model") -> Checkpoint:
    """Open safetensors weights, or without `locate`, random ones."""
    return Checkpoint(locate, device, stem) if locate else DummyCheckpoint(device)
