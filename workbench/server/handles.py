"""A shortage of file handles passes, so callers are told to try again."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.errors import FaultError, QueueFullError

IS_OVERFLOW = "workbench.is_overflow"  # in the state of a connection that there is no room for
_SHORTAGES = (errno.EMFILE, errno.ENFILE)


def out_of_handles() -> QueueFullError:
    return QueueFullError("The server has too many connections and files open. Try again soon.")


@contextmanager
def refusing_if_out_of_handles() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_handles(error):
            raise out_of_handles() from error
        raise


def is_out_of_handles(error: BaseException | None) -> bool:
    """Whether that is this error's cause, however it has been wrapped."""
    while error:
        if isinstance(error, OSError) and error.errno in _SHORTAGES:
            return True
        # The engine and its replicas pass on a failure's words, and not its cause.
        if isinstance(error, FaultError) and os.strerror(errno.EMFILE) in str(error):
            return True
        error = error.__cause__ or error.__context__
    return False
