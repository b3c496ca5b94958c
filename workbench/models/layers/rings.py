"""The KV cache of a codec's transformer, whose window slides: a ring of pages for each stream."""

from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.kernels.attention import PAGE


class Rings:
    def __init__(self, backbone: Backbone, chunk_rows: int, sequences: int) -> None:
        assert backbone.shape.window is not None
        self.pages_each = each = -(-(backbone.shape.window + chunk_rows) // PAGE)
        self.cache = backbone.new_cache(sequences * each)
        self.bytes_each = self.cache.nbytes // sequences
        self._free = [[*range(n * each, (n + 1) * each)] for n in reversed(range(sequences))]

    def open(self, primed: Tensor | None = None) -> list[int]:
        """`primed` is a cache of one ring, to start from."""
        pages = self._free.pop()
        if primed is not None:
            self.cache.narrow(2, pages[0] * PAGE, self.pages_each * PAGE).copy_(primed)
        return pages

    def release(self, pages: list[int]) -> None:
        self._free.append(pages)
