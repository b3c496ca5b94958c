"""Speech that is written as it sounds: "Shhh", "sooo" and "b-but"."""

import re

from workbench.text.sounds.terms import Term, word_set

# A spelling, and its phonemes in espeak-ng's names.
_SOUNDS = {
    "s+hh+|ss+h": "SSS",
    "br{2,}": "b'3:",
    "gr{2,}": "g'3:",
    "h+m+": "h'Vm",
    "m{3,}": "'Vmm",
    "m+h+m+": "@mh'Vm",
    "h+m+p+[hf]+|harrumph": "h'Vmf",
    "ps+t": "ps't",
    "pf+t*": "pf'Vt",
    "z{3,}": "z'@zz",
    "aw{2,}|a{2,}w+": "'O:",
    "e+w+": "'i:u:",
    "ow+": "'aU",
    "u+h{2,}|u{2,}h": "'V",
    "u+m{2,}": "'Vm",
    "er{3,}": "'3:",
    "a{2,}h+|ah{2,}": "'A:",
    "o{2,}h+": "'u:",
    "o{3,}ps": "'u:ps",
    "a+r+g+h+": "'A@g",
    "ahem": "@h'Em",
    "hehe": "hi:h'i:",
    "(?:ha){3,}h?": "hA:hA:h'A:",
}
_INTERJECTION = re.compile("|".join(f"({spelling})" for spelling in _SOUNDS))
_ACRONYMS = word_set("ssh hm pf pst ew ow pft")
_RUN = re.compile(r"([a-z])\1{2,}")
_DOUBLED = word_set(
    """all been book boo call cheese cool deep feel food fool free fuzz good hall hello hell hiss
    ill keep kill kiss less look mess miss moo moon need off ooh oops really see sleep small soon
    sorry speed still sweet tall tell three too wee week well whee will woo yell yippee zoo buzz
    boom hurry happy pretty wall full"""
)
# Words that only look like stammers.
_COMPOUNDS = word_set(
    """b-ball b-boy b-boys b-box c-clamp c-class c-corp c-clef c-cup d-day f-factor g-guy m-mode
    p-pop s-shape s-shaped s-series s-state t-test t-tests t-top t-type t-tube t-table v-value
    e-edition e-entry e-evidence a-axis r-rated n-node v-vector"""
)
_START = re.compile("[b-df-hj-np-tv-z]{1,3}|[aeiouy]")
_BREAK = re.compile(r"[-—–] ?|(?:\.{2,}|…) ?")
# How a word's first letters sound. The first that fits is taken.
_ONSETS = {
    "th(?=e$|e[ymnr]|ese|is$|at|ose|ough$|an$|ei|us$)": "D",
    "th": "T",
    "sh|s(?=ure|ugar)": "S",
    "ch(?=r)|c(?![eiyh])|q": "k",
    "ch": "tS",
    "c": "s",
    "ph": "f",
    "wh(?=o)": "h",
    "kn": "n",
    "wr": "r",
    "j|g(?=e[nmo]|ia|y)": "dZ",
    "x": "z",
    "y": "j",
}
_VOWELS = {"a": "a", "e": "E", "i": "I", "o": "0", "u": "V"}


def read_interjection(term: Term) -> str | None:
    low = term.low
    if low in _ACRONYMS and (term.text.isupper() or low in ("ssh", "pf", "pst")):
        return "ow" if low == "ow" and "!" in term.gap_after else None
    is_hum = term.gap_after == "-" and term.after.low.startswith("hm")
    if low == "mm" and (is_hum or (term.text == "Mm" and term.is_first)):
        return "[[@m]]" if is_hum else "[['Vmm]]"
    if low == "sh" and term.is_first and term.gap_after.startswith(("!", ",")):
        low = "shh"
    if (match := _INTERJECTION.fullmatch(low)) and match.lastindex:
        return f"[[{list(_SOUNDS.values())[match.lastindex - 1]}]]"
    return None


def shorten(term: Term) -> str | None:
    """The usual spelling of a word that is drawn out, such as "pleeease"."""
    low = term.low
    if not _RUN.search(low) or len(set(low)) < 2 or not re.search("[aeiouy]", low):
        return None
    if re.fullmatch("[ivxlcdm]+", low) or (term.text.isupper() and low.endswith("aaa")):
        return None
    doubled = _RUN.sub(r"\1\1", low)
    last_single = re.sub(r"(.)\1+$", r"\1", doubled)
    return next((each for each in (doubled, last_single) if each in _DOUBLED), _RUN.sub(r"\1", low))


def read_stammer(term: Term) -> str | None:
    """The sound of a false start, such as each "b" of "b-b-but"."""
    start = term.low
    if not _START.fullmatch(start):
        return None
    word = term
    while _BREAK.fullmatch(word.gap_after) and word.position + 1 < len(term.terms):
        word = term.terms[word.position + 1]
        if not word.low.startswith(start) or not _START.fullmatch(word.low):
            break
    if word is term or not word.low.startswith(start) or f"{start}-{word.low}" in _COMPOUNDS:
        return None
    if word.text.partition("'")[0] == "I":
        return "[[aI]]"
    if term.text.isupper() and word.text.islower() and not term.is_first:  # "vitamin D-deficient"
        return None
    if _START.fullmatch(word.low) or (start in ("a", "i") and term.gap_after != "-"):
        return None
    if start in _VOWELS:
        return "[[oU]]" if word.low.startswith(("oh", "ok")) else f"[[{_VOWELS[start]}]]"
    onset = next((sound for at, sound in _ONSETS.items() if re.match(at, word.low)), start[0])
    return f"[[{onset}@]]"
