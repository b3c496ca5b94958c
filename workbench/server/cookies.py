"""The cookies by which a browser shows that it once gave a secret."""

import hashlib
import hmac

from starlette.requests import HTTPConnection
from starlette.responses import Response

_COOKIE_S = 30 * 24 * 3600


class SecretCookie:
    """It holds a hash and not the secret: a browser sends a host's cookies to all of its ports."""

    def __init__(self, secret: str, purpose: str) -> None:
        digest = hashlib.pbkdf2_hmac("sha256", secret.encode(), purpose.encode(), 10_000).hex()
        self.id, self.value = digest[:8], digest[8:]

    def is_sent_by(self, connection: HTTPConnection) -> bool:
        return any(is_same(value, self.value) for value in connection.cookies.values())

    def set_on(self, reply: Response, name: str) -> None:
        """With no `Path`, a cookie is for the page's own folder, which may be a proxy's prefix."""
        common = f"{self.value}; Max-Age={_COOKIE_S}; HttpOnly"
        reply.headers.append("set-cookie", f"{name}={common}; SameSite=Lax")
        # A frame on another site, such as a notebook's or a Space's, keeps only this kind.
        # Browsers take it over HTTPS, and from a loopback address.
        framed = f"{name}-framed={common}; SameSite=None; Secure; Partitioned"
        reply.headers.append("set-cookie", framed)


def is_same(given: str, wanted: str) -> bool:
    """Compare secrets in constant time."""
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())
