"""Changes the speed, loudness and sample rate of audio as it streams, with FFmpeg's filters."""

import math
from contextlib import suppress

import av
import numpy as np

from workbench.audio.chunk import Samples

_KNEE = 0.8  # `soft_limit` changes no sample below this
# It looks 2 ms ahead, and lowers the volume around a peak, which distorts less than `soft_limit`.
_LIMITER = "limit=0.9:attack=2:release=50:level=false:latency=true"
_STRETCH_FRAME = 256  # atempo gives frames that match those it takes, and holds an unfinished one


def soft_limit(samples: Samples) -> Samples:
    """Bend the peaks so that none passes 1."""
    size = np.abs(samples)
    if size.max(initial=0) <= _KNEE:
        return samples
    bent = _KNEE + (1 - _KNEE) * np.tanh((size - _KNEE) / (1 - _KNEE))
    return np.where(size > _KNEE, np.copysign(bent, samples), samples)


class StreamFilter:
    """The output does not depend on how the input is cut. `stretch` above 1 is faster."""

    def __init__(self, in_rate: int, out_rate: int, stretch: float, limits_peaks: bool) -> None:
        self._in_rate, self._ratio = in_rate, out_rate / in_rate / stretch
        stages = math.ceil(abs(math.log2(stretch)))  # beyond twofold, atempo skips samples
        self._filters = [("atempo", f"{stretch ** (1 / stages):.9f}") for _ in range(stages)]
        if stretch > 1:  # told half the rate, atempo halves its window, and keeps short sounds
            halve, restore = ("asetrate", str(in_rate // 2)), ("asetrate", str(in_rate))
            self._filters = [halve, *self._filters, restore]
        self._frame = _STRETCH_FRAME if stages else None
        if limits_peaks:
            self._filters.append(("alimiter", _LIMITER))
        if out_rate != in_rate:
            self._filters.append(("aresample", str(out_rate)))
        self._graph: av.filter.Graph | None = None
        self._taken = self._given = 0  # samples, since the last `drain`

    @property
    def is_holding(self) -> bool:
        return self._graph is not None

    def add(self, samples: Samples) -> Samples:
        if not (self._filters and len(samples)):
            return samples
        graph = self._graph = self._graph or self._build()
        size = self._frame or len(samples)
        for start in range(0, len(samples), size):
            part = np.ascontiguousarray(samples[None, start : start + size])
            frame = av.AudioFrame.from_ndarray(part, "flt", "mono")
            frame.sample_rate, frame.pts = self._in_rate, self._taken + start
            graph.push(frame)
        self._taken += len(samples)
        return self._pull(graph)

    def drain(self) -> Samples:
        """What is held back, made up to the exact length. More may be added afterwards."""
        if self._graph is None:
            return np.empty(0, np.float32)
        missing = max(0, round(self._taken * self._ratio) - self._given)
        tail = self.add(np.zeros(self._in_rate // 4, np.float32))[:missing]  # pushes the rest out
        self._graph, self._taken, self._given = None, 0, 0
        return tail

    def _build(self) -> av.filter.Graph:
        graph = av.filter.Graph()
        source = graph.add_abuffer(format="flt", sample_rate=self._in_rate, layout="mono")
        filters = [graph.add(*each) for each in [*self._filters, ("aformat", "flt")]]
        graph.link_nodes(source, *filters, graph.add("abuffersink")).configure()
        return graph

    def _pull(self, graph: av.filter.Graph) -> Samples:
        parts = [np.empty(0, np.float32)]
        with suppress(BlockingIOError):
            while True:
                parts.append(graph.pull().to_ndarray()[0])
        self._given += sum(map(len, parts))
        return np.concatenate(parts)
