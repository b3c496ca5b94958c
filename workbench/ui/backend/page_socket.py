"""The page's socket, which rewords each error for someone who has only a browser."""

import json
import re

from fastapi import WebSocket
from starlette.types import Message

# Only the start of a message is searched, since most are frames, and a result can be megabytes.
_ERROR_REPLY = re.compile(
    r'\{"type": ?"(error|not \w+|\w+ failed|answer", ?"number": ?\d+, ?"error)"'
)
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)""")  # the visitor's own words
_SENTENCE_END = re.compile(r"(?<=[.?!]) (?=[A-Z`-])")
_CLAUSE_START = re.compile(r"(?=, (?:or|which|such as|then|with) |(?<!,) or (?:give|set|use|run) )")
# A flag, a keyword argument, a call or a header. The page has no place to give any of them.
_FOR_CODE = (
    r"(?<![\w-])--[a-z]|\b[a-z_]+=(?:True|False|None|\.)|\w\(\w*\)|\braise [a-z]+_\w+"
    r"|`Authorization|the extra body"
)
# A command or an environment variable, which only whoever runs the server can use.
_FOR_OWNER = r"`(?:workbench|hf|ray|ulimit)\b|\bpip install|\b(?:HF|WORKBENCH|CUDA)_[A-Z_]+"
_REWORDINGS = [
    (r", or is not a str\b", ""),
    (r" \((HTTP \d+|--[a-z-]+)\)", ""),
    (r"answered HTTP \d+", "answered with an error"),
    (r"(answered \d+): \s*(?:<|HTTP/).*", r"\1, with a web page in place of audio."),
    (r'(answered \d+): \{.*?"(?:message|detail|error)": ?"((?:[^"\\]|\\.)*).*', r"\1: \2"),
    (r"HTTPS?ConnectionPool\(.*?(?=\. [A-Z]|$)", "there is no connection"),
    (r"\[Errno -?\d+\] ", ""),
    (r"HF_HUB_OFFLINE is set\. Unset it,", "downloads are turned off. Unset HF_HUB_OFFLINE,"),
    (r", or give a local file", ""),
    (r"Mark the end of a text once it is all sent", "Press Enter to end a text"),
]


class PageSocket(WebSocket):
    """Stands in for a socket that is already accepted."""

    def __init__(self, socket: WebSocket, is_owner: bool) -> None:
        super().__init__(socket.scope, socket.receive, socket.send)
        self._socket, self._is_owner = socket, is_owner

    async def receive(self) -> Message:
        return await self._socket.receive()

    async def send(self, message: Message) -> None:
        if _ERROR_REPLY.match(text := message.get("text") or ""):
            reply = json.loads(text)
            field = "error" if "error" in reply else "message"
            if reply.get(field):
                reply[field] = for_page(reply[field], self._is_owner)
                message = {**message, "text": json.dumps(reply)}
        await self._socket.send(message)


def for_page(message: str, is_owner: bool) -> str:
    """An error without HTTP's own text, and without the advice that its reader cannot follow."""
    for pattern, wording in _REWORDINGS:
        message = re.sub(pattern, wording, message, flags=re.DOTALL)
    unusable = re.compile(_FOR_CODE if is_owner else f"{_FOR_CODE}|{_FOR_OWNER}")
    cause, *advice = _split(message, _SENTENCE_END)
    kept = [_usable_part(cause, unusable) or cause, *(_usable_part(s, unusable) for s in advice)]
    return " ".join(filter(None, kept))


def _usable_part(sentence: str, unusable: re.Pattern[str]) -> str:
    """The sentence up to its first clause that has something `unusable`."""
    clauses = _split(sentence, _CLAUSE_START)
    for index, clause in enumerate(clauses):
        if unusable.search(_without_quotes(clause)):
            return "".join(clauses[:index]) + "." if index else ""
    return sentence


def _split(text: str, separator: re.Pattern[str]) -> list[str]:
    """Like `separator.split`, but never inside quotes."""
    cuts = [match.span() for match in separator.finditer(_without_quotes(text))]
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def _without_quotes(text: str) -> str:
    return _QUOTED.sub(lambda match: "'" * len(match[0]), text)
