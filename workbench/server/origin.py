"""Who is at the other end of a connection."""

import ipaddress
import os
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

_RELAY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def is_same_origin(connection: HTTPConnection) -> bool:
    """Browsers let any page open a WebSocket to us, or post to us."""
    headers = connection.headers
    origin = headers.get("origin")
    if origin is None:  # not a browser
        return True
    # Browsers say this only over HTTPS or of localhost, where a name cannot be pointed elsewhere.
    if headers.get("sec-fetch-site") == "same-origin":
        return True
    if (space := os.environ.get("SPACE_HOST")) and origin == f"https://{space}":
        return True
    # A page cannot set the forwarding headers, so they come from a proxy.
    host = headers.get("x-forwarded-host", headers.get("host", "")).split(",")[0].strip()
    if not host or origin.partition("://")[2].lower() != host.lower():
        return False
    if "x-forwarded-host" in headers or "x-forwarded-for" in headers:
        return True
    # Any site can point its own name at 127.0.0.1, and its origin would then match.
    server = connection.scope.get("server") or ("",)
    return _is_local(origin) or not is_loopback(server[0])


def is_owner(connection: HTTPConnection) -> bool:
    """Whoever sits at this machine. Through a proxy or a tunnel, anyone would seem to."""
    headers = connection.headers
    host = f"//{headers.get('host', '')}"
    return (
        bool(connection.client and is_loopback(connection.client.host))
        and _is_local(host)
        and _is_local(headers.get("origin", host))
        and not any(name in headers for name in _RELAY_HEADERS)
    )


def client_address(connection: HTTPConnection) -> str:
    """The nearest public address. Each proxy appends one, and the client may invent the first."""
    forwarded = ",".join(connection.headers.getlist("x-forwarded-for")).split(",")
    nearest = peer = connection.client.host if connection.client else ""
    for hop in filter(None, map(str.strip, [peer, *reversed(forwarded)])):
        try:
            address = ipaddress.ip_address(hop)
        except ValueError:
            break
        address = getattr(address, "ipv4_mapped", None) or address
        # One household has a whole /64.
        nearest = str(
            address if address.version == 4 else ipaddress.ip_address(int(address) >> 64 << 64)
        )
        if address.is_global:
            break
    return nearest


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _is_local(url: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return is_loopback(host) or host in ("0.0.0.0", "::")
    return False
