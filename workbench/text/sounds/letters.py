"""Letters, acronyms and words in capitals: which are spelled out, and which are words."""

import re

from workbench.text.english.numbers import cardinal
from workbench.text.english.roman import value_of
from workbench.text.sounds import grammar
from workbench.text.sounds.terms import Term, word_set

_NAMES = dict(
    zip(
        "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
        """*eI b*i: s*i: d*i: *i: *Ef dZ*i: *eItS *aI dZ*eI k*eI *El *Em *En *oU p*i: kj*u: *A@
        *Es t*i: j*u: v*i: d*Vb@Lj,u: *Eks w*aI z*i:""".split(),
        strict=True,
    )
)
# English words, short names, and acronyms that are said as words. Others this short are spelled.
_SHORT_WORDS = word_set(
    """ace act ad add ads age ago ah aha aid aim air ale all am amp amy an and ann ant any ape app
    apt arc are ark arm art as ash ask ass at ate aw awe axe aye bad bag bam ban bar bat bay be bed
    bee beg ben bet bid big bin bit bob boo bot bow box boy bra bro bud bug bum bun bus but buy by
    bye cab cam can cap car cat cod cog con cop cow coy cry cub cue cup cut dad dam dan day del den
    dev dew did die dig dim din dip do doc doe dog don dos dot dry dub dud due dug duh duo dye ear
    eat eel egg ego eh elf elk elm end era eva eve ex eye fad fan far fat fax fed fee few fig fin
    fit fix flu fly foe fog foo for fox fry fun fur gag gal gap gas gay gee gel gem get gif gig gin
    gnu go god got gui gum gun gut guy gym ha had hag hah ham has hat hay he hem hen her hex hey hi
    hid him hip his hit hog hop hot how hub hue hug huh hum hut ian ice icy if ill imp in ink inn
    int ion is it its ivy jab jam jan jar jaw jay jet jim job joe jog jon joy jug ken key kid kim
    kin kit lab lad lag lan lap las law lay led lee leg len leo let lid lie lip lit liz log los lot
    lou low ma mac mad man map mat max may me meg meh men met mia mid min mix mob mod mom mop mud
    mug mum my nag nah nap nas nay ned net new nil no nod non nor not now nun nut oak oar oat odd of
    off oh oil old on one oof ooh opt or orb ore our out ow owe owl own ox pa pac pad pal pan par
    pat paw pay pea pee peg pen per pet pie pig pin pit pod pop pot pow pre pro pry pub pun pup put
    rag ram ran rap rat raw ray red ref rib rid rig rim rip rob rod rom ron rot row roy rub rug rum
    run rye sad sag sam san sap sat saw say sea see set sew sex she shy sim sin sip sir sit six ski
    sky sly so sob son sow soy spa spy sub sue sum sun tab tag tan tap tar tax tea ted ten the thy
    tie tim tin tip to toe tom ton too top tot tow toy try tub tug two ugh uh um un up urn us use
    val van var vat vet via von vow wag wan war was wax way we web wed wee wet who why wig win wit
    woe won woo wow ya yak yam yay ye yea yen yep yes yet yo you yum yup zap zen zip zoe zoo"""
)
# Words that are acronyms too. They are spelled unless the text around them is shouted.
_ALSO_ACRONYMS = word_set("it us who led sat act era ad un ma pa doe dot eva")
# Words that are acronyms only after an article, as in "the OR".
_ALSO_NOUNS = word_set("or am us it un led who")
_OFTEN_SHOUTED = (_SHORT_WORDS - _ALSO_ACRONYMS) | word_set(
    """about does drop find from give hate have help hold join just keep kill leave like love make
    move need open read said save send shut stop take tell that this touch want what will with"""
)
_LONG_ACRONYMS = word_set(
    """aarp aclu adsl afaik asap aspca eeoc espn fdic fwiw hdmi iaea icbm ieee ietf iirc imho ipcc
    isbn issn lapd naacp nasd ncaa nypd oecd ptsd rfid rsvp ucla ucsd ucsf uefi unhcr usaf usda usmc
    usps ussr uuid"""
)
_SAID = {
    "IEEE": "I triple E",
    "AAA": "triple A",
    "NCAA": "N C double A",
    "NAACP": "N double A C P",
    "ONNX": "onyx",
    "CUDA": "cooda",
    "OLED": "O led",
    "UNESCO": "yoonesco",
}
# A vowel, then consonants that end no English word, as in "ASTM".
_UNSAYABLE = re.compile(
    "[aeiou]+(?!(?:[lnrtw]?[cst]h|mph|[cfglnprsx]t|ght?h?|[lnrs]k|[lmrs]p|[lnr]d|[lrw][lmn]|ng(?:st)?|"
    r"([a-z])\1|.)s?$)[^aeiouy]{2,}"
)
_CAPITALS = re.compile(r"([A-Z]{2,})(s|'[sS])?")
_LARGEST_NUMERAL = 39  # larger ones have L, C, D or M, as words and acronyms do
_LABELLED = word_set(
    """option plan vitamin grade type class group section appendix exhibit figure table column row
    point part letter model series team block building gate terminal hepatitis size answer choice
    variant version side phase level category tier schedule annex zone wing platform unit item set
    matrix vector variable case note key button press player person company patient drive line"""
)
# "A" before one of these is no article.
_AFTER_A_LETTER = (
    grammar.FINITE
    | grammar.PREPOSITIONS
    | grammar.ARTICLES
    | word_set("and or to be if then equals times divided squared cubed versus comes stands means")
) - word_set("will can must might may do near like no through before after about around")
_OPERATORS = word_set("plus minus over less greater slash")


def spell(letters: str, is_american: bool) -> str:
    """The phonemes of the letters' names, with the main stress on the last."""
    names = [_NAMES[each] if is_american or each != "Z" else "z*Ed" for each in letters.upper()]
    return "".join(names[:-1]).replace("*", ",") + names[-1].replace("*", "'")


def is_letter_a(term: Term) -> bool:
    """Whether an "a" is the letter, which espeak-ng always takes for the article."""
    typed, after = term.word.typed, term.after
    if term.text == "A" and not re.search(r"(?<![\w.&/+])A(?![\w&/+]|\.(?!\.))", typed):
        return True  # from an abbreviation or a code
    if term.text == "a" and re.search(r"(?<![^\W\d])(?<=\d)a\b|\ba\d", typed):
        return True
    if not after.text:
        # Not a hesitation, as in "it was a... a dog", nor an article before a quotation.
        is_cut_off = re.search(r"""^\s|\.\.|[…—-]""", term.gap_after)
        has_more = term.gap_after.startswith(",") and term.text == "a"
        return _is_in_a_list(term) if has_more else not (is_cut_off or _ends_mid_sentence(term))
    if term.gap_after == "-":
        return term.text == "A" and term.gap_before != "-"
    if after.gap_after != "-" and after.low in _AFTER_A_LETTER and after.after.low != "do":
        return True
    if after.low in _OPERATORS and (len(after.after.text) == 1 or not after.word.typed.isalpha()):
        return True
    if term.text == "a":
        return term.before.low == "letter" or (term.before.low == "slash" and "/a" in typed)
    if term.is_first:
        return False
    is_heading = after.text[0].isupper() or after.word.typed[:1].isdecimal()
    is_labelled = term.before.low in _LABELLED and not term.before.is_first
    return not is_heading or is_labelled or term.before.low in ("an", "the")


def _ends_mid_sentence(term: Term) -> bool:
    return term.text == "a" and not term.gap_after and not term.word.boundary


def _is_in_a_list(term: Term) -> bool:
    return any(len(each.text) == 1 for each in term.terms[term.position + 1 :][:1])


def read_capitals(term: Term, is_american: bool) -> str | None:
    """What espeak-ng should read for a word in capitals, or None to leave it as it is."""
    match = _CAPITALS.fullmatch(term.text)
    if not match or _marks_stress(term):
        return None
    letters, low = match[1], match[1].lower()
    if letters in _SAID:
        said = (
            f"[[{spell(each, is_american)}]]" if len(each) == 1 else each
            for each in _SAID[letters].split()
        )
        return " ".join(said) + ("'s" if match[2] else "")
    if _is_a_word(term, low):
        return term.low if len(low) <= 3 else None
    sounds = spell(letters, is_american)
    if match[2]:
        sounds += "I#z" if low[-1] in "hsx" else "s" if low[-1] == "f" else "z"
    return f"[[{sounds}]]"


def _marks_stress(term: Term) -> bool:
    """Whether it is a syllable of a respelling such as "shiv-AWN"."""
    return term.text not in term.word.typed and "-" in (term.gap_before, term.gap_after)


def _is_a_word(term: Term, low: str) -> bool:
    if len(low) > 3:
        return low not in _LONG_ACRONYMS and not _UNSAYABLE.fullmatch(low)
    if low not in _SHORT_WORDS or (low in _ALSO_NOUNS and term.before.low in ("the", "an")):
        return False
    if low == "us" and term.is_first:
        return False
    if low == "am" and re.search(r"\d", term.before.word.typed):
        return False
    if low == "am":
        return _is_shouted(term) or "i" in (term.before.low, term.after.low)
    if low in _ALSO_ACRONYMS and not _is_shouted(term):
        return term.text.endswith("'S") or _is_stressed_pronoun(term)
    return True


def _is_shouted(term: Term) -> bool:
    """Whether a neighbour is an ordinary word in capitals, as in "DROP IT" but not "US GDP"."""
    near = term.terms[max(0, term.position - 1) : term.position + 2]
    is_all_capitals = not any(each.text.islower() for each in term.terms)
    return any(
        each is not term
        and each.text.isupper()
        and (each.low in _OFTEN_SHOUTED or "'" in each.text or is_all_capitals)
        for each in near
    )


def _is_stressed_pronoun(term: Term) -> bool:
    if term.low == "who":
        return term.is_first and term.terms[-1].gap_after.startswith("?")
    is_object = term.before.low in ("do", "did", "is", "was", "that's", "not", "love", "about")
    return term.low in ("it", "us") and is_object and not term.after.text


def read_numeral(term: Term, is_american: bool) -> str | None:
    """A Roman numeral that the normalizer left. espeak-ng would say "roman" before it."""
    number = value_of(term.low.upper()) if term.low.isascii() else 0
    if not 0 < number <= _LARGEST_NUMERAL:
        return None
    if len(term.text) < 2 or term.text.istitle() or term.low == "xxx":
        return None
    if len(term.text) == 2 and term.low != "ii":
        return f"[[{spell(term.text, is_american)}]]"
    return cardinal(number)
