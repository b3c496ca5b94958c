"""Counts the bytes of tensors: those that an object keeps, and the most that some work holds."""

import weakref
from collections.abc import Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_CLOSED = (type, ModuleType, FunctionType, MethodType, str)


def kept_bytes(root: object, device: str) -> int:
    """Count the tensors on a device that `root` reaches through containers and attributes."""
    sizes, seen, waiting = {}, set(), [root]
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, _CLOSED):
            continue
        seen.add(id(item))
        if isinstance(item, Tensor):
            if item.is_mkldnn:  # it shows no storage
                sizes[id(item)] = item.numel() * item.element_size()
            elif item.device.type == torch.device(device).type:
                sizes[item.untyped_storage().data_ptr()] = item.untyped_storage().nbytes()
        elif isinstance(item, Mapping):
            waiting += item.values()
        elif isinstance(item, list | tuple):
            waiting += item
        else:
            waiting += getattr(item, "__dict__", {}).values()
            waiting += (getattr(item, name, None) for name in getattr(item, "__slots__", ()))
    return sum(sizes.values())


class PeakMeter(TorchDispatchMode):
    """Measures the peak bytes of this thread's new tensors, so other models may run meanwhile."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._live: dict[int, int] = {}
        self.peak_bytes = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # to skip it, torch would import it, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = {storage.data_ptr() for storage in _storages((args, kwargs))}
        for storage in _storages(result):
            if (address := storage.data_ptr()) not in given:
                self._live[address] = storage.nbytes()
                weakref.finalize(storage, self._live.pop, address, None).atexit = False
        self.peak_bytes = max(self.peak_bytes, sum(self._live.copy().values()))
        return result


def _storages(tree: object) -> list[torch.UntypedStorage]:
    tensors = [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
    return [tensor.untyped_storage() for tensor in tensors if not tensor.is_mkldnn]
