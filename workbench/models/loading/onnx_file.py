"""Reads tensors from an ONNX file. Its graph is used to find them, and is never run."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from runpy import run_path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from workbench.errors import WorkbenchError, one_line
from workbench.models.runtime.memory import is_out_of_memory

if TYPE_CHECKING:
    import onnx


@cache
def _model_message() -> "type[onnx.ModelProto]":
    """ONNX's schema alone. Its package imports ml_dtypes, which takes most of a second."""
    schema = distribution("onnx").locate_file("onnx/onnx_ml_pb2.py")
    message: type[onnx.ModelProto] = run_path(str(schema))["ModelProto"]
    return message


class OnnxFile:
    def __init__(self, path: Path, device: torch.device) -> None:
        graph = _model_message().FromString(path.read_bytes()).graph
        self.nodes, self.device = graph.node, device
        self._stored = {tensor.name: tensor for tensor in graph.initializer}

    def has(self, name: str) -> bool:
        return name in self._stored

    def tensor(self, name: str) -> Tensor:
        stored = self._stored[name]
        if stored.data_location == stored.EXTERNAL:  # it could name any file on the machine
            raise ValueError("its tensors are stored in other files")
        if stored.data_type == stored.FLOAT and stored.HasField("raw_data"):
            array = np.frombuffer(stored.raw_data, "<f4").reshape(tuple(stored.dims))
        else:
            from onnx import numpy_helper

            array = numpy_helper.to_array(stored)
        return torch.tensor(array).to(self.device, torch.float32)


def conv_attribute(node: "onnx.NodeProto", key: str) -> int:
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
