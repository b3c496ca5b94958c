"""Collects the arrays that a step's layers need, so that they reach the device in one copy."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from workbench.models.runtime.transfers import Array, upload

Staged = Callable[[], Tensor]


class Staging:
    """All arrays that are waiting go up when one is first asked for. So add them all first."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.is_cpu = device, device.type == "cpu"
        self._arrays: list[Array] = []
        self._tensors: list[Tensor] = []

    def add(self, array: Array) -> Staged:
        self._arrays.append(array)
        return partial(self._tensor, len(self._arrays) - 1)

    def _tensor(self, index: int) -> Tensor:
        if index >= len(self._tensors):
            self._tensors += upload(self._arrays[len(self._tensors) :], self.device)
        return self._tensors[index]
