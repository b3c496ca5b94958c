"""Checks the address to listen on, before seconds go into loading a model."""

import errno
import os
import socket

from workbench.errors import WorkbenchError, one_line


def check_address(host: str, port: int) -> None:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as probe:
            if os.name == "posix":  # on Windows this option would let a taken port pass
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except (OSError, UnicodeError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise WorkbenchError(
                f"Port {port} is already in use. Free it, or choose another with --port."
            ) from error
        raise WorkbenchError(
            f"Cannot listen on {host}:{port}: {one_line(error)}. Check --host and --port."
        ) from error
