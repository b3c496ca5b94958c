"""Checks a raw voice embedding that a user gives."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import WorkbenchError

_LARGEST = 1e3  # far above any real one's values, and far below an overflow in the model


def to_array(given: Any, name: str) -> NDArray[np.float32]:
    """Convert an array, a tensor or lists, and drop the axes of length one."""
    try:
        plain = given.detach().cpu().float().numpy() if hasattr(given, "detach") else given
        array = np.array(plain, np.float32).squeeze()
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise WorkbenchError(
            f"{name} is of type {type(given).__name__}. Give a name, or an array of numbers."
        ) from None
    if not np.all(np.abs(array) < _LARGEST):
        raise WorkbenchError(
            f"{name} is damaged: it has huge values, or ones that are not numbers."
        )
    return array
