import pytest

from workbench.text.segmenter import Segmenter
from workbench.text.segments import TextRules


def cut(pieces, language="en", max_chars=80, opening=(40,)):
    segmenter = Segmenter(TextRules(language, max_chars, opening))
    segments = [segment for piece in pieces for segment in segmenter.feed(piece)]
    return segments + segmenter.feed("", last=True)


def texts(*arguments, **options):
    return [segment.text for segment in cut(*arguments, **options)]


def committed(text):
    return [segment.text for segment in Segmenter(TextRules("en", 300, (120,))).feed(text)]


@pytest.mark.parametrize(
    ("so_far", "settled"),
    [
        ("It costs $3", []),
        ("It costs $3.", []),
        ("It costs $3.50. ", ["It costs three dollars and fifty cents."]),
        ("Ask Dr. ", []),
        ("It is done. And wonder", ["It is done."]),
        ("Is it done?", ["Is it done?"]),
        ("When the rain stopped, ", ["When the rain stopped,"]),
        ("Well, ", []),
        ("Go now. When the rain stopped, we ", ["Go now."]),
        ("## A heading\nAnd", ["A heading"]),
    ],
)
def test_text_is_committed_once_it_is_settled(so_far, settled):
    assert committed(so_far) == settled


def test_a_sentence_at_the_limit_stays_whole_and_one_over_is_split_at_its_comma():
    text = "We walked along the shore, and we sat by the old boat."
    assert texts([text], max_chars=len(text), opening=()) == [text]
    assert texts([text], max_chars=len(text) - 1, opening=()) == [
        "We walked along the shore,",
        "and we sat by the old boat.",
    ]


def test_with_no_punctuation_it_is_split_before_a_conjunction():
    text = "we walked along the shore and we sat by the old boat"
    assert texts([text], max_chars=45, opening=()) == [text[:25], text[26:]]


@pytest.mark.parametrize(
    ("language", "text", "letters"),
    [
        ("en", "word " * 500, "word" * 500),
        ("en", "a" * 2001, "a" * 2001),
        ("en", "7" * 2000, "seven" * 2000),
        ("zh", "好" * 2001, "好" * 2001),
    ],
    ids=["words", "one word", "one number", "no spaces"],
)
def test_nothing_is_dropped_from_an_endless_sentence(language, text, letters):
    parts = texts([text], language)
    assert max(map(len, parts)) <= 80
    assert "".join(parts).replace(" ", "") == letters


@pytest.mark.parametrize("opener", ["<a href='", "[x](", "[", "&", "`", "1 ", "Dr. ", "-", "<"])
def test_lookahead_is_bounded(opener):
    assert committed(f"Go {opener}" + "and on " * 400)
    assert committed("Go " + opener * 2500 + " and on. And ")


def test_a_tag_that_goes_on_and_on_is_text():
    tag = "<a" + f' b="{"x" * 1990}"' * 5
    assert committed(f"Go {tag}")
    assert cut([f"Go {tag}> on"]) == cut([f"Go {tag}"[:7000], f"Go {tag}> on"[7000:]])


def test_words_point_into_the_text_as_typed():
    text = "🎉 **Pay** $2 million, Dr. Ames."
    words = [word for segment in cut([text]) for word in segment.words]
    assert [text[word.start : word.end] for word in words] == ["Pay", "$2 million,", "Dr.", "Ames."]


def test_a_model_that_reads_raw_text_gets_no_markup_and_its_digits():
    segmenter = Segmenter(TextRules("en", 300, spells_out=False))
    [segment] = segmenter.feed("**Dr. Li** paid $5.", last=True)
    assert segment.text == "Dr. Li paid $5."
