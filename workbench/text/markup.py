"""The patterns of Markdown, HTML and emoji, for the scanner. They are tried in order.

A Markdown parser needs a whole block before it gives the first word, which would delay speech.
These patterns need a few characters and no closing mark, since speech ignores emphasis.
"""

import regex

from workbench.text import latex, unsaid
from workbench.text.tokens import Block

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
ATTRIBUTES = rf"(?:\s{{1,40}}(?:[\w:-]{{1,40}}\s{{0,9}}=\s{{0,9}}{_VALUE}|{_FLAG})){{1,30}}"
_BLOCK_TAGS = """address article aside blockquote body br caption dd details div dl dt figcaption
    figure footer form h1 h2 h3 h4 h5 h6 head header hr html li main nav ol option p pre section
    summary table tbody tfoot thead title tr ul""".split()
BLOCKS = {
    **dict.fromkeys(_BLOCK_TAGS, Block.PARAGRAPH),
    **dict.fromkeys("dd div dt li option tbody tfoot thead tr".split(), Block.ITEM),
    **dict.fromkeys("h1 h2 h3 h4 h5 h6 title".split(), Block.HEADING),
    "br": Block.SENTENCE,
    "hr": Block.SCENE,
}
_INLINE_TAGS = """a abbr b big button center cite code del em font i img ins kbd label mark q s samp
    small span strike strong sub sup time tt u var wbr""".split()
_HIDDEN_TAGS = ["script", "style", *unsaid.MODELS_TAGS]
_OTHER_HTML_TAGS = """area base bdi bdo canvas col colgroup data dfn dialog embed fieldset iframe
    input legend link meta noscript object path picture select source svg textarea video""".split()
_IGNORED_SSML_TAGS = "audio desc emphasis lang lexicon lookup metadata token w".split()
_KNOWN_TAG = "|".join([*_BLOCK_TAGS, *_INLINE_TAGS, *_HIDDEN_TAGS, "td", "th"])
_TAG_NAME = r"([A-Za-z][\w:-]{0,40})"
_RAISED = str.maketrans("0123456789-−", f"{unsaid.SUPERSCRIPTS}⁻⁻")
_RATING = regex.compile(r"""[("'“‘]*(?:[1-6][-–])?[0-7](?:\.[0-9])?""")
_COMPOUND_STARTS = frozenset(
    """well self half twenty thirty forty fifty sixty seventy eighty ninety two three four five
    long short high full old""".split()
)


def _rules(*pairs: tuple[str, str]) -> Rules:
    return [(kind, regex.compile(pattern, regex.V1)) for kind, pattern in pairs]


FENCE = regex.compile(rf"(`{{3,9}}|~{{3,9}})[^`~{LINE_ENDS}]{{0,200}}{_AT_LINE_END}")
PRE = regex.compile(rf"<(?i:(pre))(?:{ATTRIBUTES})?\s{{0,40}}>")
IN_FENCE: Rules = [("fence", FENCE)]
LINE_STARTS = IN_FENCE + _rules(
    ("underline", rf"(?:-{{3,400}}|={{3,400}})[ \t]{{0,40}}{_AT_LINE_END}"),
    ("scene", rf"(?:\\?[-=*_~•·◆◇❖✦—–#][ \t]{{0,9}}){{3,400}}{_AT_LINE_END}"),
    ("scene", rf"(?:\\?[#*]|##|⁂|❦)[ \t]{{0,40}}{_AT_LINE_END}"),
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
# The block that ends before each kind of line. It also ends after the line, but for an item.
LINE_BLOCKS = {
    **dict.fromkeys(("rule", "reference"), Block.SENTENCE),
    **dict.fromkeys(("bullet", "label", "row"), Block.ITEM),
    "fence": Block.PARAGRAPH,
    "heading": Block.HEADING,
    "scene": Block.SCENE,
}

_SPEAKER = r"(?:(?:\p{Lu}[\p{L}'’-]{0,30}|Mrs?\.|Ms\.|Dr\.) ){1,3}"
_SAID = """added answered asked asks barked begged bellowed breathed called cried cries demanded
    echoed exclaimed gasped growled hissed inquired insisted laughed murmured muttered pleaded
    repeated replied replies roared said says screamed shouted shouts shrieked sighed snapped sobbed
    whispered whispers wondered yelled yells""".split()
_VOICE_TAG = r"(?:\[voice[^\[\]\n]{0,200}\]|</?voice[^<>]{0,400}>){0,2}"
# From the mark that ends a quotation to the sign that its sentence goes on.
QUOTE_GOES_ON = regex.compile(
    rf"""(?:[?!…]|\.\.\.)[?!]{{0,4}}[*_]{{0,3}}(?:["”“’'»«)]{{1,3}}|[ \xa0\u202f]»)[*_]{{0,3}}"""
    rf"{_VOICE_TAG}(?: {{1,3}}| ?{NEWLINE}){_VOICE_TAG} ?"
    rf"(?:\p{{Ll}}[^.)]|{_SPEAKER}(?:{'|'.join(_SAID)})(?:[.,;]| \p{{Ll}}))"
)

ENTITY = regex.compile(r"&(?:[A-Za-z][A-Za-z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")
BARE_TAG = regex.compile(rf"<{_TAG_NAME}\s{{0,40}}>")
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
        ("drop", r"\]\]>"),
        ("drop", r"\]"),
    ),
    "<": _rules(
        ("raised", r"<sup>\[?([-−]?[0-9][-–0-9, ]{0,20})\]?</sup>"),
        ("drop", "(?<=[0-9])<sup>(?=st|nd|rd|th)"),
        ("hide", "<!--"),
        ("space", r"<(?i:!doctype|\?xml)[^<>]{0,400}>"),
        ("tag", rf"<(?i:({_KNOWN_TAG})) ?/?>"),
        ("drop", r"<!\[CDATA\["),
        ("tag", rf"</{_TAG_NAME}\s{{0,40}}>"),
        ("tag", rf"<{_TAG_NAME}(?:{ATTRIBUTES}\s{{0,40}}/?|\s{{0,40}}/)>"),
        ("tag", rf"<(?i:({'|'.join(_IGNORED_SSML_TAGS)}|\w{{1,20}}:[\w-]{{1,40}}))>"),
        # Unlike the placeholder in "Dear <name>, hello", it stands alone or against its text.
        ("tag", rf"(?<!\w)<{_TAG_NAME}>(?=[\w<\"“*$])"),
        ("tag", rf"(?<=[{LINE_ENDS}])<{_TAG_NAME}>{_AT_LINE_END}"),
        ("placeholder", rf"(?<!\w)<(?={_TAG_NAME}>)"),
    ),
    "&": [("entity", ENTITY)],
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
    if name in BLOCKS:
        return "block"
    is_html = name in _INLINE_TAGS or name in _OTHER_HTML_TAGS or name in _HIDDEN_TAGS
    if not is_html or (name == "mark" and "name" in tag[0]):  # SSML has a <mark> too
        return "unknown"
    return "space" if name in ("img", "sup") else "drop"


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
