"""Who may use a server: its API key, public mode, and the proxies that it trusts."""

import hashlib
import hmac
import logging
import os
from collections.abc import Iterable

from fastapi import Response
from fastapi.requests import HTTPConnection

from workbench.errors import WorkbenchError
from workbench.server.cors import AllowedOrigins
from workbench.server.origin import EVERY_ADDRESS, LOOPBACK, is_loopback, parse_proxies

_log = logging.getLogger(__name__)
_COOKIE_S = 30 * 24 * 3600
_FRAMED = "SameSite=None; Secure; Partitioned"


class Access:
    """The access options of `create_app` and `launch`, checked."""

    def __init__(
        self,
        api_key: str | None = None,
        public: bool = False,
        trusted_network: bool = False,
        trusted_proxies: str | Iterable[str] = (),
        share: bool = False,
        allow_origins: str | Iterable[str] = (),
    ) -> None:
        self.key = None if api_key is None else ApiKey(api_key)
        self.is_public = public or share or is_space()
        self.is_loopback_only = not (self.is_public or self.key or trusted_network)
        self.proxies = parse_proxies(trusted_proxies)
        self.gateways = parse_proxies(EVERY_ADDRESS if is_space() else LOOPBACK if share else ())
        self.origins = AllowedOrigins(allow_origins)
        if self.origins.is_everyone and not (self.is_public or self.key):
            _log.warning(
                "Every origin is allowed and there is no key, so any web site that you open can "
                "speak with your saved voices. Name the origins, or add --api-key."
            )

    def listen_on(self, host: str) -> None:
        """Turn public mode on if other machines could otherwise use the server without limits."""
        if self.is_loopback_only and not is_loopback(host):
            self.is_public, self.is_loopback_only = True, False
            _log.warning(
                "Other machines can reach %s and there is no key, so public mode is on: visitors "
                "have limits, and your saved voices are hidden. --api-key or --trusted-network "
                "lifts it.",
                host,
            )


class ApiKey:
    def __init__(self, secret: str) -> None:
        if not (isinstance(secret, str) and secret and secret.isascii() and secret.isprintable()):
            raise WorkbenchError("The API key goes in a header, so write it in printable ASCII.")
        if secret != secret.strip():
            raise WorkbenchError("The API key has a space at one end. Take it off.")
        self._secret, self.cookie = secret, SecretCookie(secret, "workbench")

    def matches(self, given: str) -> bool:
        return is_same_secret(given, self._secret)

    def is_sent_by(self, connection: HTTPConnection) -> bool:
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.matches(given.strip())
        is_socket = connection.scope["type"] == "websocket"  # a browser cannot set its headers
        return is_socket and self.matches(connection.query_params.get("api_key", ""))

    def admits(self, connection: HTTPConnection) -> bool:
        """Whether the connection has the key, or the cookie that logging in sets."""
        return self.is_sent_by(connection) or self.cookie.is_sent_by(connection)


class SecretCookie:
    """Proves that a browser once gave a secret.

    It holds only a hash, because a browser sends a host's cookies to all of that host's ports.
    """

    def __init__(self, secret: str, purpose: str) -> None:
        digest = hashlib.pbkdf2_hmac("sha256", secret.encode(), purpose.encode(), 10_000).hex()
        self.id, self.value = digest[:8], digest[8:]

    def is_sent_by(self, connection: HTTPConnection) -> bool:
        return any(is_same_secret(value, self.value) for value in connection.cookies.values())

    def set_on(self, response: Response, name: str) -> None:
        # With no `Path`, a cookie covers the page's own folder, which may be a proxy's prefix.
        common = f"{self.value}; Max-Age={_COOKIE_S}; HttpOnly"
        response.headers.append("set-cookie", f"{name}={common}; SameSite=Lax")
        # A frame on another site, such as a notebook's or a Space's, keeps only this second kind.
        # Browsers accept it over HTTPS, and from a loopback address.
        framed = f"{name}-framed={common}; {_FRAMED}"
        response.headers.append("set-cookie", framed)

    def clear_on(self, response: Response, connection: HTTPConnection) -> None:
        """Expire both kinds, under whatever names the browser has sent them."""
        for name, value in connection.cookies.items():
            if is_same_secret(value, self.value):
                kind = _FRAMED if name.endswith("-framed") else "SameSite=Lax"
                response.headers.append("set-cookie", f"{name}=; Max-Age=0; HttpOnly; {kind}")


def is_same_secret(given: str, wanted: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def is_space() -> bool:
    return "SPACE_ID" in os.environ
