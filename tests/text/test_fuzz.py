"""What holds for any text."""

import itertools
import re
import sys
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.fuzzing import examples
from tests.text.cases import CASES
from tests.text.grammar import any_text, expand
from workbench import WorkbenchError
from workbench.text.chinese import spell_in_chinese
from workbench.text.dictionary import Dictionary
from workbench.text.dictionary_files import parse_pronunciations
from workbench.text.other_languages.cldr import find_language
from workbench.text.other_languages.words import WORDS
from workbench.text.phonemes import phonemize
from workbench.text.segmenter import Segmenter
from workbench.text.segments import TextRules

# Each region with the espeak-ng voice that a model's voice for it would name.
REGIONS = {"es-MX": "es-419", "de_CH": "de", "pt-PT": "pt", "fr-BE": "fr-be", "es-419": "es-419"}
SPELLED = [*WORDS, *REGIONS]
OTHERS = "ar bn cmn fa he ja ka ko ml mr ne pa ta te th".split()
ENGLISH = TextRules("en", 80, (40,))
DICTIONARY = {"nginx": "engine ex", "New York": "Noo Yawk", "東京": "7" * 300, "St.": "Saint"}
FRAGMENTS = sorted({word for _, text, _ in CASES for word in text.split(" ")})
GLUE = [" "] * 12 + ["", "", "\n", "\r\n", "\n\n", ". ", ", ", "-", "/", "\t"]
LATEX = (
    r"$ $ $$ \( \) \[ \] \frac \sqrt \text \pi \hat \$ { } ( ) [ ] ^ _ | / - x 2 0.5 , .".split()
)
LATEX += [" ", "\n", "²", "word"]

RANDOMS = st.randoms(use_true_random=True)
TEXTS = st.one_of(
    RANDOMS.map(any_text),
    st.lists(st.tuples(st.sampled_from(FRAGMENTS), st.sampled_from(GLUE)), max_size=25).map(
        lambda pairs: "".join(itertools.chain(*pairs))
    ),
    st.text("019.,:-/$%'\"<>[]()*_&#|\\ \n\raAI½²。", max_size=30),
    st.lists(st.sampled_from(LATEX), max_size=20).map("".join),
    st.text(st.characters(exclude_categories=()), max_size=30),  # with lone surrogates
)
LANGUAGES = st.sampled_from(["en", "en-GB"]) | st.sampled_from(SPELLED + OTHERS)
RULES = st.builds(
    TextRules,
    LANGUAGES,
    max_chars=st.sampled_from([80, 20, 300]),
    opening_chars=st.sampled_from([(15,), ()]),
    spells_out=st.sampled_from([True, True, True, False]),
    by_word=st.sampled_from([False, False, True]),
    reads_ipa=st.booleans(),
    sentence_gap_s=st.sampled_from([0.0, 0.25]),
)


def cut(pieces, rules=ENGLISH, normalize=True, pronunciations=None, skip_code=False):
    """A piece that is None flushes."""
    segmenter, segments = Segmenter(rules, normalize, pronunciations, skip_code), []
    try:
        for piece in pieces:
            segments += segmenter.flush() if piece is None else segmenter.feed(piece)
            if segmenter.is_waiting and piece and len(piece) % 2:  # at once, or some time later
                segments += segmenter.resume(rules)
        segments += segmenter.feed("", last=True)
        while segmenter.is_waiting:
            segments += segmenter.resume(rules)
        return segments
    except WorkbenchError as error:
        assert "script" in str(error)  # noqa: PT017
        return []


def said(text, rules=ENGLISH):
    return " ".join(segment.text for segment in cut([text], rules))


@examples(500)
@example("$5*about", [], ENGLISH, True, None, False)
@example("+-½ -$-5", [], TextRules("fr", 80), True, None, False)
@example(f"1/{'東京' * 20}", [], ENGLISH, True, DICTIONARY, False)  # more digits than `int` takes
@given(
    TEXTS,
    st.lists(st.integers(0, 200)),
    RULES,
    st.sampled_from([True, True, False]),
    st.sampled_from([None, DICTIONARY]),
    st.booleans(),
)
def test_any_cutting_gives_the_same_words_at_the_same_places(
    text, cuts, rules, normalize, pronunciations, skip_code
):
    edges, options = [0, *sorted(cuts), 10**6], (rules, normalize, pronunciations, skip_code)
    whole = cut([text], *options)
    assert cut(text, *options) == whole
    assert cut([text[a:b] for a, b in itertools.pairwise(edges)], *options) == whole
    assert all(len(segment.text) <= rules.max_chars for segment in whole)
    places = [at for segment in whole for word in segment.words for at in (word.start, word.end)]
    assert [0, *places, len(text)] == sorted([0, *places, len(text)])
    assert not any(re.search("[0-9\0\ud800-\udfff]", spell_in_chinese(s.text)) for s in whole)


@examples(150)
@given(TEXTS, st.lists(st.integers(0, 100), max_size=4), RULES, st.booleans())
def test_flushes_keep_the_order_and_gaps_lie_between_words(text, cuts, rules, skip_code):
    parts = [text[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), 10**6])]
    whole = cut([p for part in parts for p in (part, None)], rules, skip_code=skip_code)
    assert cut([p for part in parts for p in (*part, None)], rules, skip_code=skip_code) == whole
    places = [at for segment in whole for word in segment.words for at in (word.start, word.end)]
    assert [0, *places, len(text)] == sorted([0, *places, len(text)])
    kinds = "".join(
        "w" if s.words else "g" if s.follows_speed else "p" * bool(s.pause_s) for s in whole
    )
    assert not re.search("(?<!w)g|gp", kinds)
    has_change = any(segment.delivery for segment in whole)  # its words may all be unreadable
    assert has_change or not kinds.endswith("g")


@examples(300)
@example("2/a-5 1\U0001ccf7")  # the last is a digit that is newer than Python 3.11
@given(TEXTS)
def test_english_leaves_no_digit_unread(text):
    assert not set(said(text)) & set("0123456789")


@examples(150)
@given(RANDOMS, LANGUAGES)
def test_every_digit_and_letter_counts(rng, language):
    """Markup and an address's query are left out, since they are meant to go unsaid."""
    kind = rng.choice("name number sum date time money measure phone".split())
    text, rules = expand(f"Go {{{kind}}}{{glue}}on", rng), TextRules(language, 300)
    if reading := said(text, rules):
        for match in re.finditer("[0-9a-z]", text):
            other = next(c for c in ("76" if match[0].isdigit() else "qz") if c != match[0])
            assert said(text[: match.start()] + other + text[match.end() :], rules) != reading


@pytest.mark.parametrize("language", WORDS)
def test_no_two_numbers_have_the_same_words(language):
    """CLDR's rules for Slovene fail this, and so are not used."""
    numbers = range(5, 30_000, 20)
    assert len({find_language(language).spell(number) for number in numbers}) == len(numbers)


@examples(200)
@given(st.integers(0, 10**12), st.sampled_from(SPELLED))
def test_a_whole_number_has_no_digit_left_in_a_spelled_language(number, language):
    assert not set(said(f"{number} km", TextRules(language, 300))) & set("0123456789{}")


@examples(200)
@given(TEXTS, LANGUAGES, st.booleans())
def test_any_text_has_phonemes_or_a_named_error(text, language, normalize):
    for segment in cut([text], TextRules(language, 300), normalize):
        try:
            phonemes = phonemize(segment, REGIONS.get(language, language.lower()))
        except WorkbenchError as error:
            assert "espeak-ng crashed or hung on" in str(error)  # noqa: PT017
            continue
        places = [0, *(at for span in phonemes.spans for at in (span.start, span.stop))]
        assert [*places, len(phonemes.symbols)] == sorted([*places, len(phonemes.symbols)])
        assert len(phonemes.spans) == len(segment.words)


@examples(100)
@given(RANDOMS)
def test_any_pronunciation_file_is_used_or_refused(rng):
    words = [expand(rng.choice(["{word}", "{any}"]), rng) for _ in range(rng.randint(1, 3))]
    mark = rng.choice([" = ", ",", ";", "\t", ": ", "->"])
    file = "\n".join(word + mark + expand("{any}", rng) for word in words)
    text = "".join(word + expand("{glue}", rng) for word in words)
    with suppress(WorkbenchError):
        entries = parse_pronunciations(file, "It")
        Dictionary(entries)
        assert cut(text, pronunciations=entries) == (whole := cut([text], pronunciations=entries))
        assert all(len(segment.text) <= ENGLISH.max_chars for segment in whole)


def work(text):
    """The calls made, and the characters held after each piece. Neither depends on the machine."""
    segmenter, calls, held = Segmenter(ENGLISH), itertools.count(), 0
    sys.setprofile(lambda *_: next(calls))
    try:
        for start in range(0, len(text), 128):
            segmenter.feed(text[start : start + 128])
            while segmenter.is_waiting:
                segmenter.resume(ENGLISH)
            held += len(segmenter._scanner._cursor.text) + len(segmenter._normalizer._coming)
        segmenter.feed("", last=True)
    finally:
        sys.setprofile(None)
    return next(calls), held


@pytest.mark.parametrize(
    "unit",
    [
        *(
            "1",
            "000 ",
            "$1-",
            "Dr. ",
            "a b ",
            "<a b='",
            "](",
            "*",
            " ,",
            "\ni. a",
            "www.",
            "\u0301",
        ),
        *("$a ", "\\(", "\\frac{", "$x^2$ ", "a²"),
        *("[a ", "[[ɪ", "](/", "<sub alias='a'>", "<prosody rate='99%'>a ", "<b1>a", '"a?" A '),
    ],
)
def test_work_grows_linearly(unit):
    short, long = (work("Go " + unit * (size // len(unit))) for size in (2100, 6300))
    assert long[0] < 4.5 * short[0]
    assert long[1] < 4.5 * short[1]
