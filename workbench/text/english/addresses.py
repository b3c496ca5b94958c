"""Web and e-mail addresses, paths and file names."""

import regex

from workbench.text.english.numbers import cardinal, digits
from workbench.text.tokens import Context

_HOST = r"[\w-]+(?:\.[\w-]+)+"
_DOMAINS = "com|org|net|edu|gov|io|ai|co|dev|app|info|uk|de|fr|eu|ca|au|ly|tv"
_PATH = r"(?:~|\.{0,2})/[\w.-]+(?:/[\w.-]*)+|[A-Z]:\\.+|(?:[\w.-]+/)+[\w-]+\.[a-z]\w*"
_ADDRESS = regex.compile(
    r"(?i:[a-z]{2,6}://(?:www\.)?|www\.)(?P<said>[^?#]+)(?:[?#].*)?"
    rf"|(?:mailto:)?(?P<said>[\w.+%'-]+@{_HOST})"
    rf"|(?P<said>(?:[\w-]+\.)+(?:{_DOMAINS})(?:[:/][^?#]*)?)(?:[?#].*)?"
    rf"|(?P<said>{_PATH})"
)
_PIECE = regex.compile(r"[0-9]+|[\p{L}\p{M}']+|.")
_SIGNS = {".": "dot", "/": "slash", "@": "at", "-": "dash", "_": "underscore", "+": "plus"}
_SIGNS |= {":": "colon", "\\": "backslash", "~": "tilde", "=": "equals"}


def read(context: Context) -> str | None:
    """The scheme, a leading `www`, the query and the fragment are not spoken."""
    match = None if context.core.isalpha() else _ADDRESS.fullmatch(context.core.strip("<>"))
    if match is None:
        return None
    said = regex.sub("%[0-9A-Fa-f]{2}", " ", match["said"].rstrip("/"))
    return " ".join(map(_say, _PIECE.findall(said)))


def _say(piece: str) -> str:
    if piece.isdecimal():
        return cardinal(piece) if len(piece) <= 2 else digits(piece)
    return piece if piece[0].isalpha() else _SIGNS.get(piece, "")
