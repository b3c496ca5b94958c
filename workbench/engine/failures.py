"""Any exception from a request's work, as the error that its caller is given."""

import logging

from workbench.errors import FaultError, WorkbenchError, one_line
from workbench.models.runtime.memory import is_out_of_memory

_log = logging.getLogger(__name__)


def as_failure(error: Exception, where: str) -> WorkbenchError:
    """A new error, because the original's traceback would keep the step's tensors alive."""
    if isinstance(error, WorkbenchError):
        return type(error)(str(error))
    if is_out_of_memory(error):
        return FaultError(
            f"Memory ran out in {where}, even with the request alone. "
            "Free some, or lower the memory budget to what the device really has."
        )
    log_failure(error, where)
    return FaultError(
        f"The request failed in {where}: {one_line(error)}. Other requests go on; try it again."
    )


def log_failure(error: Exception, where: str) -> None:
    _log.error("A request failed in %s", where, exc_info=error)
