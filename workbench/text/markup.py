"""The patterns of Markdown, HTML and emoji, for the scanner. They are tried in order.

A Markdown parser needs a whole block before it gives the first word, which would delay speech.
These patterns need a few characters and no closing mark, since speech ignores emphasis.
"""

import regex

from workbench.text import latex, unsaid

Rules = list[tuple[str, regex.Pattern[str]]]

MAX_ADDRESS_CHARS, MAX_MARKUP_CHARS = 2000, 8000
LINE_ENDS = r"\n\r\x0b\x0c\x85\u2028\u2029"
NEWLINE = rf"(?:\r\n|[{LINE_ENDS}])"
EMOJI = regex.compile(
    r"[[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}\uFE0F\u20E3]--[©]]",
    regex.V1,
)

_AT_LINE_END = rf"(?=[{LINE_ENDS}])"
_LABEL = r"(?P<label>[0-9]{1,3}[.)])(?=[ \t]{1,4}\S)"
_VALUE = r"""(?:"[^"]{0,2000}"|'[^']{0,2000}'|[^\s"'<>]{1,2000})"""
_FLAG = r"(?:async|checked|controls|defer|disabled|hidden|open|selected)"
# Without a value among its attributes, "a<b and c>d" is no tag.
_ATTRIBUTES = rf"(?:\s{{1,40}}(?:[\w:-]{{1,40}} ?= ?{_VALUE}|{_FLAG})){{1,30}}"
_BLOCK_TAGS = """address article aside blockquote body br caption dd details div dl dt figcaption
    figure footer form h1 h2 h3 h4 h5 h6 head header hr html li main nav ol option p pre section
    summary table tbody tfoot thead title tr ul""".split()
_INLINE_TAGS = """a abbr b big button center cite code del em font i img ins kbd label mark q s samp
    small span speak strike strong sub sup time tt u var wbr""".split()
_HIDDEN_TAGS = ["script", "style", *unsaid.MODELS_TAGS]
_KNOWN_TAG = "|".join([*_BLOCK_TAGS, *_INLINE_TAGS, *_HIDDEN_TAGS, "td", "th"])
_RAISED = str.maketrans("0123456789-−", f"{unsaid.SUPERSCRIPTS}⁻⁻")
_RATING = regex.compile(r"""[("'“‘]*(?:[1-6][-–])?[0-7](?:\.[0-9])?""")
_COMPOUND_STARTS = frozenset(
    """well self half twenty thirty forty fifty sixty seventy eighty ninety two three four five
    long short high full old""".split()
)


def _rules(*pairs: tuple[str, str]) -> Rules:
    return [(kind, regex.compile(pattern, regex.V1)) for kind, pattern in pairs]


FENCE = regex.compile(rf"(`{{3,9}}|~{{3,9}})[^`~{LINE_ENDS}]{{0,200}}{_AT_LINE_END}")
PRE = regex.compile(rf"<(?i:(pre))(?:{_ATTRIBUTES})?\s{{0,40}}>")
IN_FENCE: Rules = [("fence", FENCE)]
LINE_STARTS = IN_FENCE + _rules(
    ("rule", rf"[-=*_|:+][-=*_|:+ \t]{{2,400}}{_AT_LINE_END}"),
    ("heading", rf"#{{1,6}} {_LABEL}"),
    ("lettered heading", r"#{1,6} (?=[IVX])"),
    ("heading", r"#{1,6}(?=[ \t])"),
    ("bullet", r"[-*+] \[[ xX]\]"),
    ("bullet", r"[-*+–](?=[ \t])"),
    ("bullet", r"[•‣◦▪●·]"),
    ("label", _LABEL),
    ("quote", r">(?![=0-9])"),
    ("row", r"\|"),
    ("reference", rf"\[[^\]\s]{{1,40}}\]: https?://[^{LINE_ENDS}]{{1,2000}}{_AT_LINE_END}"),
)

_WRAP = rf"[ \t]{{0,9}}{NEWLINE}[ \t]{{0,40}}(?=\p{{Ll}})"
_ADDRESS = rf"(?:[^\s()]|\([^\s()]{{0,200}}\)){{0,{MAX_ADDRESS_CHARS}}}"
INLINE: dict[str, Rules] = {
    "*": _rules(
        ("keep", r"(?<=[0-9)])\*\*?(?=[0-9(])"),
        ("keep", r"(?<=[0-9a-z)])\*(?=[0-9]|[a-z]\P{L})"),
        ("keep", r"(?<= )\*(?= )"),
        ("star", r"(?<=[0-9])\*(?=[^\w*])"),
        ("emphasis", r"\*"),
    ),
    **dict.fromkeys("★☆⭐", _rules(("star", r"(?<=[0-9])."), ("space", "."))),
    "_": _rules(("keep", r"(?<=[^\W_])_(?=[^\W_])"), ("drop", "_")),
    "`": _rules(("keep", r"(?<=\p{L})`(?=(?:t|ll|re|ve)\W)"), ("drop", "`")),
    "~": _rules(("drop", "~~")),
    "!": _rules(("space", r"(?<!\p{L})!\[")),
    "[": _rules(
        ("citation", r"\[(?:\^\w{1,20}|citation needed)(?=\])"),
        ("citation", rf"(?<=[.,;:!?\]]){unsaid.REFERENCES}"),
        ("references", rf"(?<=\s){unsaid.REFERENCES}"),
        ("space", r"(?<=\w)\[(?=[0-9])"),
        ("drop", r"\["),
    ),
    "]": _rules(
        ("drop", rf"""\]\({_ADDRESS}(?: "[^"]{{0,200}}"| '[^']{{0,200}}')?\)"""),
        ("drop", r"\]\[(?=[^0-9])[\w -]{0,40}\]"),
        ("drop", r"\]"),
    ),
    "<": _rules(
        ("raised", r"<sup>\[?([-−]?[0-9][-–0-9, ]{0,20})\]?</sup>"),
        ("drop", "(?<=[0-9])<sup>(?=st|nd|rd|th)"),
        ("hide", "<!--"),
        ("space", r"<(?i:!doctype|\?xml)[^<>]{0,400}>"),
        ("tag", rf"<(?i:({_KNOWN_TAG})) ?/?>"),
        ("tag", r"</([A-Za-z][\w:-]{0,40}) ?>"),
        ("tag", rf"<([A-Za-z][\w:-]{{0,40}}){_ATTRIBUTES}\s{{0,40}}/?>"),
    ),
    "&": _rules(("entity", r"&(?:[A-Za-z][A-Za-z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")),
    "|": _rules(("cell", r"\|")),
    "\\": _rules(
        ("sign", latex.BARE_SIGN),
        ("drop", r"\\(?=[^\w\s])"),
    ),
    "【": _rules(("citation", "【[^【】†]{0,40}†[^【】]{0,200}】")),
    "\ue200": _rules(("citation", "\ue200cite[^\ue201]{0,400}\ue201")),
    **dict.fromkeys(unsaid.SUPERSCRIPTS, _rules(("raised", "(.)"))),
    **dict.fromkeys(
        "✅✓✔☑❌✗✘✖", _rules(("check", r".\uFE0F?(?= {0,40}\|)"), ("space", EMOJI.pattern))
    ),
    "-": _rules(("wrap", rf"(?<=\p{{L}})-{_WRAP}")),
    "‐": _rules(("wrap", rf"(?<=\p{{L}})‐{_WRAP}")),
    "\xad": _rules(("drop", rf"\xad{_WRAP}")),
    "\x1b": _rules(("drop", r"\x1b\[[0-9;]{0,40}[A-Za-z]")),
    **dict.fromkeys(":;", _rules(("space", r"(?<=\s)[:;]-?[()DP](?=[\s.,!?])"))),
}
OTHER_INLINE: Rules = [("space", EMOJI)]


def tag_effect(tag: regex.Match[str]) -> str:
    name = tag[1].lower()
    if name in _HIDDEN_TAGS and not tag[0].startswith("</") and not tag[0].endswith("/>"):
        return "hide"
    if name in ("td", "th"):
        return "cell"
    return "break" if name in _BLOCK_TAGS else "space" if name in ("img", "sup") else "drop"


def closer_of(opener: regex.Match[str]) -> regex.Pattern[str]:
    return regex.compile("-->" if opener[0] == "<!--" else f"(?i)</{opener[1]} ?>")


def closer_of_fence(marks: str) -> regex.Pattern[str]:
    return regex.compile(rf"{NEWLINE}[ \t>]{{0,40}}{marks}{marks[0]}{{0,9}} {{0,9}}{_AT_LINE_END}")


def plain_form(match: regex.Match[str]) -> str:
    return {"**": "^", "`": "'"}.get(match[0], match[0])


def raised(number: str) -> str:
    return number.translate(_RAISED)


def is_rating(word: str) -> bool:
    """Whether a star after this word is spoken. After a price or a year, it marks a footnote."""
    return bool(_RATING.fullmatch(word))


def keeps_hyphen(first_part: str) -> bool:
    """Whether a hyphen at the end of a line was there before the line was wrapped."""
    return "-" in first_part or first_part.lower() in _COMPOUND_STARTS
