"""Finds a request's client address, and checks its origin."""

import os
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from fastapi.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.errors import WorkbenchError

LOOPBACK = ("127.0.0.0/8", "::1")
EVERY_ADDRESS = ("0.0.0.0/0", "::/0")
_IS_PROXIED = "workbench.is_proxied"

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


def parse_proxies(names: str | Iterable[str]) -> list[Network]:
    try:
        given = [names] if isinstance(names, str) else names
        return [ip_network(str(name), strict=False) for name in given]
    except (ValueError, TypeError) as error:
        raise WorkbenchError(
            f"Bad trusted proxy: {error}. Give an IP address, or a network such as 10.0.0.0/8."
        ) from None


class ForwardedFor:
    """Middleware that takes the client from `X-Forwarded-For`, if a trusted proxy sent the request.

    `proxies` are those that the user named. `gateways` are where a hosting service connects from:
    a Space's proxy, or a shared link's tunnel. Such a service has more proxies, on private
    addresses that we are not told.
    """

    def __init__(self, app: ASGIApp, proxies: list[Network], gateways: list[Network]) -> None:
        self._app, self._proxies, self._gateways = app, proxies, gateways

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        peer = _parse_address((scope.get("client") or ("",))[0])
        if peer and _is_within(peer, self._proxies + self._gateways):
            client = self._find_client(peer, HTTPConnection(scope))
            scope = {**scope, "client": (str(client), 0), _IS_PROXIED: True}
        await self._app(scope, receive, send)

    def _find_client(self, peer: Address, connection: HTTPConnection) -> Address:
        """Each proxy appends an address, and the client may invent any before its own."""
        client, is_hosted = peer, _is_within(peer, self._gateways)
        hops = ",".join(connection.headers.getlist("x-forwarded-for")).split(",")
        while hops and (hop := _parse_address(hops.pop().strip())):
            client = hop
            if not (_is_within(hop, self._proxies) or (is_hosted and not hop.is_global)):
                break
        return client


def is_same_origin(connection: HTTPConnection) -> bool:
    """False for a page of another site, which browsers allow to post here or open a WebSocket."""
    headers, scope = connection.headers, connection.scope
    origin = headers.get("origin")
    if origin is None:  # not a browser
        return True
    # Browsers send this only over HTTPS or to localhost, where DNS rebinding cannot fake it.
    if headers.get("sec-fetch-site") == "same-origin":
        return True
    if (space := os.environ.get("SPACE_HOST")) and origin == f"https://{space}":
        return True
    # A page can put forwarding headers on its own requests, but not on a WebSocket.
    is_proxied = scope.get(_IS_PROXIED) or (
        scope["type"] == "websocket"
        and ("x-forwarded-host" in headers or "x-forwarded-for" in headers)
    )
    host = headers.get("host", "")
    if is_proxied:
        host = headers.get("x-forwarded-host", host).split(",")[0].strip()
    scheme, _, origin_host = origin.partition("://")
    if not host or origin_host.lower() != host.lower():
        return False
    if is_proxied or scheme == "https":  # only a proxy can have served the page over HTTPS
        return True
    # DNS rebinding: any site can point its own name at 127.0.0.1, and its origin would then match.
    server = scope.get("server") or ("",)
    return _is_local(origin) or not is_loopback(server[0])


def caller_of(connection: HTTPConnection) -> tuple[str, str]:
    """Whose a request is: its client's address, and its `Authorization` header.

    A browser's socket gives the key in its URL, and then sends that header with other requests.
    """
    key = connection.query_params.get("api_key") if connection.scope["type"] == "websocket" else ""
    authorization = connection.headers.get("authorization", f"Bearer {key}" if key else "")
    return client_address(connection), authorization


def client_address(connection: HTTPConnection) -> str:
    """The address that identifies a client. For IPv6 it is the /64, which one household has."""
    host = connection.client.host if connection.client else ""
    address = _parse_address(host)
    if isinstance(address, IPv6Address):
        return str(IPv6Address(int(address) >> 64 << 64))
    return str(address or host)


def arrived_by_network(connection: HTTPConnection) -> bool:
    """Whether it came to an IP address beyond loopback. Unix sockets and test clients have none."""
    address = _parse_address((connection.scope.get("server") or ("",))[0])
    return address is not None and not address.is_loopback


def is_loopback(host: str) -> bool:
    if address := _parse_address(host):
        return address.is_loopback
    return host == "localhost" or host.endswith(".localhost")


def _parse_address(text: str) -> Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_within(address: Address, networks: list[Network]) -> bool:
    return any(address in network for network in networks)


def _is_local(url: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return is_loopback(host) or host in ("0.0.0.0", "::")
    return False
