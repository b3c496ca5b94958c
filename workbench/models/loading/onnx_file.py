"""Reads tensors from an ONNX file. Its graph is used to find them, and is never run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from workbench.errors import WorkbenchError, one_line
from workbench.models.runtime.memory import is_out_of_memory


class OnnxFile:
    def __init__(self, path: Path, device: torch.device) -> None:
        # External data would let a model file name any other file on the machine.
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
        self.nodes, self.device = graph.node, device
        self._stored = {tensor.name: tensor for tensor in graph.initializer}

    def has(self, name: str) -> bool:
        return name in self._stored

    def tensor(self, name: str) -> Tensor:
        stored = self._stored[name]
        if stored.data_location == onnx.TensorProto.EXTERNAL:
            raise ValueError("its tensors are stored in other files")
        return torch.tensor(numpy_helper.to_array(stored)).to(self.device, torch.float32)


def conv_attribute(node: onnx.NodeProto, key: str) -> int:
    """Give a convolution's `dilations` or `strides`."""
    return next((a.ints[0] for a in node.attribute if a.name == key), 1)


@contextmanager
def loading(path: Path, expected: str) -> Iterator[None]:
    """Turns whatever goes wrong while layers are built from the file into one clear line."""
    try:
        yield
    except Exception as error:  # protobuf, numpy and torch raise many kinds
        if is_out_of_memory(error):
            raise
        problem = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise WorkbenchError(
            f"The model file {str(path.resolve())!r} is corrupt or is not {expected} "
            f"({problem}). Replace it, or delete it if it was downloaded."
        ) from error
