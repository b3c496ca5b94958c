"""LaTeX formulas in a text: where they are, and their signs, numbers and groups.

The patterns follow the scanner's rules. A dollar sign is usually money, so it opens a formula only
if all that follows could be one. In prose that is settled within a word or two.
"""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from html.entities import html5

import regex

_MAX_DEPTH = 20
_FRACTIONS = ("frac", "dfrac", "tfrac", "cfrac")
_TEXTS = "text|textbf|textit|textrm|mathrm|mbox|operatorname"
_ACCENTS = {"hat": "hat", "widehat": "hat", "bar": "bar", "overline": "bar", "tilde": "tilde"}
_ACCENTS |= {"dot": "dot", "ddot": "double dot"}
_UNSAID = frozenset(
    """left right big Big bigg Bigg bigl bigr Bigl Bigr middle quad qquad displaystyle textstyle
    limits nonumber boxed vec mathbb mathbf mathcal mathit mathsf boldsymbol bm underline
    underbrace overbrace hline""".split()
)
# HTML has the same names for most signs. These are the ones that it lacks or uses otherwise.
_SIGNS = {"cdot": "×", "ast": "×", "to": "→", "infty": "∞", "neq": "≠", "partial": "∂", "neg": "¬"}
_SIGNS |= {"land": "∧", "lor": "∨", "exists": "∃", "circ": "°", "degree": "°", "implies": "⇒"}
_SIGNS |= {"leqslant": "≤", "geqslant": "≥", "prime": "'", "mid": "|", "vert": "|", "lvert": "|"}
_SIGNS |= {"rvert": "|", "ldots": "…", "cdots": "…", "dots": "…", "sup": "sup", "bmod": "mod"}
_SIGNS |= {"pmod": "mod", "top": "T", "sim": "∼", "ell": "l", "langle": "(", "rangle": ")"}

_ATOM = (
    rf"\\(?:{_TEXTS}|begin|end)\{{[^{{}}$]{{0,200}}\}}|\\[A-Za-z]++|\\[^A-Za-z]"
    r"|[A-Za-z]{1,3}(?=[^A-Za-z])|[A-Za-z]{4,30}(?= ?[^\sA-Za-z.,])|\.(?=[0-9.,])|(?<=\.)\."
    r"|[-0-9 +*/=<>^_{}()\[\]|,:;!'&%\p{Sm}\p{Greek}°]"
)
_GROUP = r"\{[^{}]{0,200}+\}"
for _ in range(3):  # levels of braces, in a command that has no marks around it
    _GROUP = rf"\{{(?:[^{{}}]|{_GROUP}){{0,200}}+\}}"
_BARE = """times cdot div pm approx le leq ge geq ne neq equiv infty cup cap subset subseteq
    rightarrow Rightarrow alpha beta gamma delta epsilon theta lambda mu pi sigma phi omega
    Delta Sigma Omega""".split()
_PATTERNS = {
    "$": (
        rf"\$\$(?P<said>(?:{_ATOM}|\r?\n(?=[^\r\n])|\.(?=\s{{0,9}}[$\\])){{1,2000}}+)\$\$",
        # As in Pandoc, there is no space inside either mark, and no digit after the second.
        rf"(?<![\w$])\$(?=[^\s,:;)/])(?![0-9.,]{{1,20}}[,:;!)] )(?P<said>(?:{_ATOM}){{1,400}}+)"
        r"(?<=[\w)\]}|!'%°*∞])\$(?=[^0-9])",
    ),
    "\\": (
        r"\\\((?P<said>(?:[^\\]|\\[^()]){1,2000}+)\\\)",
        # Markdown escapes brackets in the same way, around words.
        rf"\\\[(?P<said>(?:(?!\\[\[\]])(?:{_ATOM}|\s|\.)){{1,2000}}+)\\\]",
        rf"(?P<said>\\(?:{'|'.join(_FRACTIONS)}|binom){_GROUP}{_GROUP})",
        rf"(?P<said>\\(?:sqrt(?:\[\w{{1,9}}\])?|boxed|{_TEXTS}){_GROUP})",
    ),
}
FORMULAS = {mark: [*map(regex.compile, patterns)] for mark, patterns in _PATTERNS.items()}
BARE_SIGN = rf"\\({'|'.join(_BARE)}|sqrt)(?=\P{{L}})"

_PIECE = regex.compile(
    rf"\\(?:{_TEXTS}) ?\{{[^{{}}]*\}}|\\(?:begin|end|label|tag)\{{[^{{}}]*\}}|\\[A-Za-z]+|\\."
    r"|[0-9]+(?:,[0-9]{3}(?![0-9]))*(?:\.[0-9]+)?|(?<!\.)\.[0-9]+|\.\.\.|[A-Za-z]+|[<>!]=|\S",
    regex.S,
)


@dataclass(frozen=True, slots=True)
class Group:
    parts: tuple["Part", ...]
    has_brackets: bool = False  # as against braces, which are not printed


@dataclass(frozen=True, slots=True)
class Name:
    """A command such as `sin`, or the words of a `text`."""

    text: str
    is_command: bool = True


Part = str | Name | Group


def parse(source: str) -> Group:
    source = regex.sub(r"(\\[dtc]?frac) ?([0-9]) ?([0-9])", r"\1{\2}{\3}", source)
    return _group(iter(_PIECE.findall(source.replace("{,}", ","))), 0)


def split_ending(source: str) -> tuple[str, str]:
    """A formula, and the sentence's period or comma, which a displayed one has inside its marks."""
    source = source.rstrip()
    has_ending = source.endswith((".", ",")) and not source.endswith(("..", "\\,", "\\right."))
    return (source[:-1], source[-1]) if has_ending else (source, "")


def in_signs(part: Part) -> str:
    """As it would be typed without LaTeX, for a language that has no words for it here."""
    if not isinstance(part, Group):
        return part if isinstance(part, str) else part.text
    return " ".join(map(in_signs, part.parts))


def sign_of(command: str) -> str | None:
    if command in _SIGNS:
        return _SIGNS[command]
    if command == "sqrt":
        return "√"
    letter = command.removeprefix("var").upper().replace("LAMBDA", "LAMDA")
    with suppress(KeyError):
        return unicodedata.lookup(f"GREEK SMALL LETTER {letter}")
    sign = html5.get(f"{command};", "")
    return sign if regex.fullmatch(r"\p{Sm}", sign) else None


def _group(pieces: Iterator[str], depth: int, has_brackets: bool = False) -> Group:
    parts: list[Part] = []
    for piece in pieces:
        if piece in ("}", ")", "]", r"\}", r"\rangle"):
            if depth:
                break
        elif part := _part(piece, pieces, depth):
            parts.append(part)
    return Group(tuple(parts), has_brackets)


def _part(piece: str, pieces: Iterator[str], depth: int) -> Part | None:
    if piece in ("{", "(", "[", r"\{", r"\langle"):
        return _group(pieces, depth + 1, piece != "{") if depth < _MAX_DEPTH else None
    if not piece.startswith("\\"):
        return {"&": None, "~": None, "...": "…", "−": "-"}.get(piece, piece)
    command, _, words = piece[1:].removesuffix("}").partition("{")
    if piece.endswith("}"):
        return Name(words, False) if regex.fullmatch(_TEXTS, command.strip()) else None
    if not command.isalpha():
        return {"\\": ";", "%": "%", "$": "$", "|": "|"}.get(command)
    if command in _UNSAID:
        return None
    return _command(command, pieces, depth) if depth < _MAX_DEPTH else Name(command)


def _command(command: str, pieces: Iterator[str], depth: int) -> Part:
    def argument() -> Part:
        return _part(next(pieces, "{"), pieces, depth + 1) or Group(())

    if command in _FRACTIONS:
        return Group((argument(), "/", argument()))
    if command == "binom":
        return Group((argument(), Name("choose", False), argument()))
    if command in _ACCENTS:
        return Group((argument(), Name(_ACCENTS[command], False)))
    if command == "sqrt":
        first = argument()
        if isinstance(first, Group) and first.has_brackets:
            return Group((argument(), "^", Group(("1", "/", *first.parts))))
        return Group(("√", first))
    return sign_of(command) or Name(command)
