"""Web and e-mail addresses, paths and file names."""

import regex

from workbench.text.english.numbers import cardinal, digits
from workbench.text.tokens import Context

_HOST = r"[\w-]+(?:\.[\w-]+)+"
_DOMAINS = (
    "com|org|net|edu|gov|io|ai|co|dev|app|info|uk|de|fr|eu|ca|au|ly|tv|es|it|pt|br|mx|ch|nl|in"
)
_FILES = "csv|docx?|html|jpe?g|json|pdf|png|txt|xlsx?|zip"
_PATH = r"(?:~|\.{0,2})/[\w.-]+(?:/[\w.-]*)+|[A-Z]:\\.+|(?:[\w.-]+/)+[\w-]+\.[a-z]\w*"
_ADDRESS = regex.compile(
    r"(?i:[a-z]{2,6}://(?:www\.)?|www\.)(?P<said>[^?#]+)(?:[?#].*)?"
    rf"|(?:mailto:)?(?P<said>[\w.+%&'-]+@{_HOST}(?:/[^?#]*)?)"
    rf"|(?P<said>(?:[\w-]+\.)+(?:{_DOMAINS})(?:[:/][^?#]*)?)(?:[?#].*)?"
    rf"|(?P<said>{_PATH}|@{_HOST}|[\w-]+\.(?:{_FILES}))"
)
_PIECE = regex.compile(r"[0-9]+|[\p{L}\p{M}']+|.")
_SIGNS = {".": "dot", "/": "slash", "@": "at", "-": "dash", "_": "underscore", "+": "plus"}
_SIGNS |= {":": "colon", "\\": "backslash", "~": "tilde", "=": "equals", "&": "and"}


def pieces(text: str) -> list[str]:
    """An address's words, numbers and signs, without the scheme, `www`, query and fragment."""
    match = None if text.isalpha() else _ADDRESS.fullmatch(text.strip("<>"))
    if match is None:
        return []
    return _PIECE.findall(regex.sub("%[0-9A-Fa-f]{2}", " ", match["said"].rstrip("/")))


def read(context: Context) -> str:
    return " ".join(map(_say, pieces(context.core)))


def _say(piece: str) -> str:
    if piece.isdecimal():
        return cardinal(piece) if len(piece) <= 2 else digits(piece)
    return piece if piece[0].isalpha() else _SIGNS.get(piece, "")
