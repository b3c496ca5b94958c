"""Chooses among the sounds of an English word such as "close", "record" or "read"."""

import re
from functools import cache

from workbench.text.sounds import grammar
from workbench.text.sounds.heteronym_phrases import OTHER, USUAL
from workbench.text.sounds.heteronym_table import HETERONYMS
from workbench.text.sounds.terms import Term, word_set

_LIKE_READ = ("read", "reread", "misread", "proofread")
# With an -s, these have only one sound.
_LEFT_TO_ESPEAK = word_set(
    """houses contents mouths leads sakes reads rereads misreads proofreads minutes doves mopeds
    wounds readings nestles"""
)
_ALWAYS_OTHER = word_set(
    """closes perfects frequents appropriates deliberates elaborates approximates articulates
    animates consummates diffuses converses separates invalids celtics"""
)
# espeak-ng gives these verbs the noun's sounds before -ed and -ing.
_VERB_FORM = re.compile("(decreas|discount|excus|frequent|impact|mouth|segment|subject)(ed|ing)")
_BEFORE_THE_PRESENT = ("", "me", "us", "him", "them", "go", "good", "quick", "great", "easy")
_REACH = 20  # terms on each side in which a phrase or a topic is sought
_PAST = re.compile(
    r"\b(?:yesterday|ago|last (?:night|week|month|year|\w+day|summer|winter|time)|earlier|once|"
    r"already|just|recently|somewhere|was|were|had|did|said|told|went|came|took|wrote|thought|"
    r"sat|saw|found|got|knew|\w{2,}[^e\W]ed|in (?:nineteen|twenty|eighteen)|this morning)\b"
)
_HABIT = re.compile(r"\b(?:every|usually|always|often|daily|sometimes|whenever|if|tomorrow)\b")


def choose(term: Term, is_american: bool) -> str | None:
    """The word's phonemes, in espeak-ng's names, or None if it is no heteronym."""
    low = term.low
    if match := _VERB_FORM.fullmatch(low):
        sounds = (HETERONYMS.get(match[1]) or HETERONYMS[f"{match[1]}e"]).other
        return sounds + ("IN" if match[2] == "ing" else _past_ending(sounds))
    word = low if low in HETERONYMS else low.removesuffix("s").removesuffix("'")
    if word not in HETERONYMS or low in _LEFT_TO_ESPEAK:
        return None
    entry = HETERONYMS[word]
    accents = (entry.other if _is_other(term, word) else entry.usual).split("|")
    sounds = accents[0] if is_american else accents[-1]
    return sounds if word == low else sounds + _s_ending(sounds)


def _past_ending(sounds: str) -> str:
    return "I#d" if sounds[-1] == "t" else "t" if sounds[-1] == "s" else "d"


def _s_ending(sounds: str) -> str:
    return "I#z" if sounds[-1] in "szSZ" else "s" if sounds[-1] in "ptkfT" else "z"


def _is_other(term: Term, word: str) -> bool:
    if word in _LIKE_READ:
        return _is_past(term)
    if term.low in _ALWAYS_OTHER:
        return True
    for phrases, is_other in ((USUAL, False), (OTHER, True)):
        if word in phrases and _compiled(phrases[word]).search(_surroundings(term)):
            return is_other
    bias = HETERONYMS[word].verb_bias
    if bias is None or "'" in term.text:
        return False
    has_s = term.low != word or (word.endswith("s") and not word.endswith("ss"))
    return grammar.verb_score(term, has_s) + bias > 0


@cache
def _compiled(phrases: str) -> re.Pattern[str]:
    pattern = re.sub(r" ?\| ?", "|", " ".join(phrases.split()))
    pattern = pattern.replace("#", "\x02").replace("_", "[\x01\x02]")
    return re.compile(rf"(?<!\w)(?:{pattern})(?!\w)")


def _surroundings(term: Term) -> str:
    """The text around a term, with a control character, which no text has, in its place."""
    mark = ("\x02" if term.is_name else "\x01") + ("'s" if "'" in term.text else "")
    near = term.terms[max(0, term.position - _REACH) : term.position + _REACH]
    text = "".join((mark if each is term else each.low) + each.gap_after for each in near)
    return text.replace("-", " ")


def _is_past(term: Term) -> bool:
    """Whether "read" is a past tense or a participle."""
    before = grammar.governor(term)
    low, earlier = before.low, grammar.governor(before).low
    if term.gap_before == "-" and term.before.low in ("well", "widely", "most", "half", "much"):
        return True
    if term.gap_after == "-" or term.after.low in ("slash", "only", "access", "receipts"):
        return False
    if low in grammar.HAVE or low in grammar.BE or low == "as" or term.after.low == "by":
        return True
    if low in grammar.MODALS or low == "to" or low.endswith("'ll") or low in grammar.ARTICLES:
        return term.before.low in ("widely", "well")
    if low in grammar.SUBJECTS | grammar.OBJECTS and earlier in grammar.HAVE | grammar.MODALS:
        return earlier in grammar.HAVE
    if low in ("he", "she", "it"):
        return True
    if term.is_name or (term.is_first or low in _BEFORE_THE_PRESENT):
        return False
    text = " ".join(each.low for each in term.terms[max(0, term.position - _REACH) :][: 2 * _REACH])
    if low in grammar.CONJUNCTIONS:
        partner = grammar.governor(before.before).low
        return partner != "to" and partner not in grammar.MODALS and bool(_PAST.search(text))
    if any(each.low in ("did", "does", "will", "can", "let") for each in term.terms[:1]):
        return False
    if _PAST.search(text):
        return True
    if low in grammar.SUBJECTS or grammar.is_plural(before) or low in ("that", "which"):
        is_reported = term.after.low in grammar.DETERMINERS | {"that", "it", "about"}
        return low in ("i", "we") and is_reported and not _HABIT.search(text)
    return True  # after a singular subject, the present would be "reads"
