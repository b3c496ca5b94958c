"""Opens the socket that a server listens on."""

import errno
import os
import socket

from workbench.errors import WorkbenchError, one_line

_BACKLOG = 2048
_PORTS_TRIED = 100


def listen(host: str, port: int | None) -> socket.socket:
    """With no `port`, take the first free one from 7860."""
    first = int(os.environ.get("GRADIO_SERVER_PORT", 7860)) if port is None else port
    last = first + _PORTS_TRIED - 1 if port is None else port
    for each in range(first, last + 1):
        try:
            return _listen_on(host, each)
        except (OSError, UnicodeError, OverflowError) as error:
            code = getattr(error, "errno", None)
            if each < last and code in (errno.EADDRINUSE, errno.EACCES):  # Windows reserves ports
                continue
            if code != errno.EADDRINUSE:
                raise WorkbenchError(
                    f"Cannot listen on {host}:{each}: {one_line(error)}. Check --host and --port."
                ) from error
    raise WorkbenchError(f"Port {first} is already in use. Free it, or choose another with --port.")


def check_address(host: str, port: int) -> None:
    """Fail now, before seconds go into loading a model."""
    listen(host, port).close()


def _listen_on(host: str, port: int) -> socket.socket:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    # Not `socket.create_server`: asyncio sets TCP_NODELAY only if a socket names its protocol.
    listener = socket.socket(family, kind, protocol)
    try:
        if os.name == "posix":  # on Windows this option would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        listener.bind(address)
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    listener.setblocking(False)
    return listener
