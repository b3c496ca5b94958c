"""For dummy weights: made-up tokens, and a depth that the machine can hold."""

import zlib
from collections.abc import Iterable

from workbench.models.contract import Placement
from workbench.models.runtime.memory import read_memory

_SHARE = 0.25  # of the device, which leaves room for the pool, for loading, and for other models


def dummy_tokens(pieces: Iterable[str], vocabulary: int) -> list[int]:
    return [zlib.crc32(piece.encode(errors="ignore")) % vocabulary for piece in pieces]


def dummy_depth(layers: int, layer_bytes: float, other_bytes: float, placement: Placement) -> int:
    """All of the layers where they fit with ease, and else as many as do, from one."""
    share = _SHARE if placement.is_cpu else 3 * _SHARE
    room = share * read_memory(placement.device).total_bytes - other_bytes
    return max(1, min(layers, int(room // layer_bytes)))


def depth_caveat(kept: int, layers: int) -> str:
    return (
        f"It has {kept} of the real model's {layers} layers, which is what fits here, "
        "so it is faster and smaller than that model."
    ) * (kept < layers)
