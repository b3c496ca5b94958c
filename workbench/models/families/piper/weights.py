"""Reads a Piper voice's tensors from its ONNX graph, by the names of VITS's modules."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workbench.models.kernels.linear import Affine
from workbench.models.kernels.norm import Norm
from workbench.models.loading.onnx_file import OnnxFile, conv_attribute, loading
from workbench.models.own_thread import in_own_thread

if TYPE_CHECKING:
    import onnx

_SPEAKERS = "emb_g.weight"
_FOLDS: dict[str, Callable[[Tensor], Tensor]] = {
    "Identity": torch.clone,
    "Cast": torch.clone,
    "Neg": torch.neg,
    "Exp": torch.exp,
}


class Weights(OnnxFile):
    """Exporters rename a tensor when they fold something into it, but never a bias.

    So a convolution is found by its bias, and the few other renamed tensors by their place in the
    graph. A name that is missing raises `KeyError`.
    """

    def __init__(self, path: Path, device: torch.device) -> None:
        super().__init__(path, device)
        self._producers = {name: node for node in self.nodes for name in node.output}
        self._convs: dict[str, onnx.NodeProto] = {}
        self._aliases: dict[str, str] = {}
        for node in self.nodes:
            self._identify(node)

    def _identify(self, node: "onnx.NodeProto") -> None:
        inputs = node.input
        if node.op_type in ("Conv", "ConvTranspose"):
            name = inputs[2].removesuffix(".bias") if len(inputs) > 2 else "dec.conv_post"
            self._convs[name] = node
        elif node.op_type == "Gather" and inputs[1] in ("input", "sid"):
            table = "enc_p.emb.weight" if inputs[1] == "input" else _SPEAKERS
            self._aliases[table] = inputs[0]
        elif node.op_type == "Mul":
            source = self._producers.get(inputs[0])
            if source and source.op_type == "Sub" and source.input[1] == "dp.flows.0.m":
                self._aliases["dp.flows.0.scale"] = inputs[1]

    def __contains__(self, name: str) -> bool:
        return name in self._convs

    def __getitem__(self, name: str) -> Tensor:
        name = self._aliases.get(name, name)
        if self.has(name):
            return self.tensor(name)
        node = self._producers[name]  # a constant that the exporter left unfolded
        if node.op_type not in _FOLDS:
            raise KeyError(name)
        return _FOLDS[node.op_type](self[node.input[0]])

    def speakers(self) -> Tensor | None:
        return self[_SPEAKERS] if _SPEAKERS in self._aliases else None

    def numbered(self, pattern: str) -> Iterator[str]:
        """The convolutions `pattern.format(0)`, `pattern.format(1)`, … while they exist."""
        for index in count():
            if pattern.format(index) not in self:
                return
            yield pattern.format(index)

    def kernel(self, name: str) -> Tensor:
        return self[self._convs[name].input[1]]

    def conv(self, name: str) -> Affine:
        return self.kernel(name), self[f"{name}.bias"]

    def linear(self, name: str) -> Affine:
        weight, bias = self.conv(name)
        return weight.squeeze(2), bias

    def norm(self, name: str) -> Norm:
        return Norm(self[f"{name}.gamma"], self[f"{name}.beta"], 1e-5)

    def attribute(self, name: str, key: str) -> int:
        return conv_attribute(self._convs[name], key)


def read_speakers(path: Path) -> NDArray[np.float32]:
    return _read_speakers(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _read_speakers(path: Path, _changed: int) -> NDArray[np.float32]:
    cpu = torch.device("cpu")
    with loading(path, "a Piper voice with several speakers"):
        return in_own_thread(lambda: Weights(path, cpu)[_SPEAKERS].numpy())
