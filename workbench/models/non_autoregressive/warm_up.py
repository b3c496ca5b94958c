"""Builds the kernels for common shapes, smallest first, so that no listener waits on it."""

import time
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import NamedTuple

import torch

from workbench.models.layers.packing import bucket_on
from workbench.models.runtime.devices import inference
from workbench.models.runtime.memory import give_back_memory

LIMIT_S = {"cpu": 1.5, "cuda": 5.0}


class Shapes(NamedTuple):
    """One phase's buckets, from `multiple` up to the one that holds `most`."""

    run: Callable[[int], object]  # does work of that size
    multiple: int
    most: int


def _sizes(shapes: Shapes, device: torch.device) -> Iterator[int]:
    size = 0
    while size < shapes.most:
        yield (size := bucket_on(device, size + 1, shapes.multiple))


def warm_up(device: torch.device, *phases: Shapes) -> None:
    until_s = time.monotonic() + LIMIT_S[device.type]
    with inference(device):
        for sizes in zip_longest(*(_sizes(phase, device) for phase in phases)):
            if time.monotonic() >= until_s:
                break
            for phase, size in zip(phases, sizes, strict=True):
                if size:
                    phase.run(size)
            if device.type == "cuda":  # the allocator would keep blocks of every smaller size
                torch.cuda.current_stream(device).synchronize()
                give_back_memory()
