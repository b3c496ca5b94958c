"""Roman numerals, where they cannot be words, letters or acronyms."""

import regex

from workbench.text.english.roman import value_of
from workbench.text.other_languages import figures, german, ordinals
from workbench.text.other_languages.cldr import Language
from workbench.text.other_languages.cues import CUES
from workbench.text.tokens import Context, SpokenForm

_WRITTEN = regex.compile(r"([IVXLCDM]{1,15}|[ivxlcdm]{1,15})(\p{Ll}{0,4}|[º°ª])")
_SMALL = regex.compile("[IVX]+")
_ALSO_WORDS = ("IV", "VI", "XI", "XX", "XXX")


def read(context: Context, language: Language) -> SpokenForm | None:
    parts = regex.split("[-–]", context.core)
    if language.code not in CUES or len(parts) > 2 or not all(map(_WRITTEN.fullmatch, parts)):
        return None
    forms = [_read_one(part, context, language) for part in parts]
    if len(forms) == 1:
        return forms[0]
    said = [form.spoken for form in forms if form]
    return SpokenForm(f" {language.words.to or ','} ".join(said)) if len(said) == 2 else None


def _read_one(text: str, context: Context, language: Language) -> SpokenForm | None:
    match = _WRITTEN.fullmatch(text)
    if not (match and (number := value_of(match[1].upper()))):
        return None
    numeral, ending = match.groups()
    before, cues = context.before(), language.cues
    is_small = bool(_SMALL.fullmatch(numeral.upper()))
    if ending:
        ordinal = ordinals.form_of(ending, language) if is_small else None
        is_french = language.code == "fr" and (number == 1) == ("r" in ending)
        if not ordinal or not (is_french or ending in "º°ª"):
            return None
        is_marked = numeral.isupper() or context.after().core in cues.centuries
        is_marked &= text != "vie"
        return SpokenForm(language.spell(number, ordinal)) if is_marked else None

    is_near = before.trail in ("", ".")
    if is_small and is_near and before.core in cues.centuries:
        return _of_a_series(number, ordinals.MASCULINE, language)
    if is_near and before.core in cues.labels and _is_label(numeral):
        return SpokenForm(figures.whole_or_year(str(number), language))
    if not (is_small and numeral.isupper()):
        return None
    if len(numeral) > 1 and context.after().low in language.months:
        return SpokenForm(language.spell(number))
    if form := _after_a_ruler(number, context, language):
        return form
    if len(numeral) > 1 and language.code == "de" and context.has_period:
        form = german.read_ordinals([number], "", context, language)
    return form or _before_a_noun(number, context, language) or _alone(numeral, context, language)


def _is_label(numeral: str) -> bool:
    """After a word such as "chapter". C, D, L and M alone are letters, and "di" or "mil" words."""
    if numeral.islower():
        return len(numeral) > 3 or bool(regex.fullmatch("i[ivx]+|x[ivx]+|vii", numeral))
    return numeral not in ("C", "D", "L", "M", "CD", "DC", "CV")


def _of_a_series(number: int, form: str, language: Language) -> SpokenForm:
    is_ordinal = number <= language.words.last_ordinal_numeral
    return SpokenForm(language.spell(number, form) if is_ordinal else language.spell(number))


def _after_a_ruler(number: int, context: Context, language: Language) -> SpokenForm | None:
    before, cues = context.before(), language.cues
    is_german = language.code == "de"
    names = {before.core, before.core.removesuffix("s") if is_german else before.core}
    is_queen = any(name in cues.queens for name in names)
    if before.trail or not before.is_capitalised:
        return None
    if not (is_queen or any(name in cues.kings for name in names)):
        return None
    if len(context.core) == 1 and context.token.trail == ".":
        following = context.beyond()
        if following.is_capitalised and not language.starts_a_sentence(following.core):
            return None  # an initial
    if is_german:
        return german.read_ruler(number, is_queen, context, language)
    return _of_a_series(number, ordinals.FEMININE if is_queen else ordinals.MASCULINE, language)


def _before_a_noun(number: int, context: Context, language: Language) -> SpokenForm | None:
    """An ordinal, as in "la II Guerra Mundial" and "XIX secolo"."""
    before, cues = context.before().core, language.cues
    has_article = before in cues.before_masculine or before in cues.before_feminine
    if not (has_article or language.words.last_ordinal_numeral > 1):
        return None
    following = context.after()
    if following.core in cues.centuries and len(following.core) > 2:
        is_article = context.core == "I" and following.low.endswith("i")  # "I secoli"
        return None if is_article else SpokenForm(language.spell(number, ordinals.MASCULINE))
    if not has_article or not following.core.isalpha() or following.core in cues.not_nouns:
        return None
    if len(context.core) == 1 and not following.is_capitalised:
        return None
    is_feminine = before in cues.before_feminine
    form = ordinals.FEMININE if is_feminine else ordinals.form_before(context, language)
    return SpokenForm(language.spell(number, form))


def _alone(numeral: str, context: Context, language: Language) -> SpokenForm | None:
    """A cardinal, which espeak-ng would say with the word "Roman"."""
    before = context.before()
    follows_a_name = before.core.istitle() and not before.trail and numeral != "XXX"
    is_listed = bool(_SMALL.fullmatch(context.before(1 if before.trail else 2).core))
    is_plain = len(numeral) > 1 and (numeral not in _ALSO_WORDS or follows_a_name)
    if not (is_plain or (is_listed and len(numeral) > 1)):
        return None
    return SpokenForm(language.spell(value_of(numeral)))
