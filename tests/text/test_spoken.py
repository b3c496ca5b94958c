import pytest

from tests.text.cases import CASES
from workbench import WorkbenchError, spoken
from workbench.text.dictionary_files import parse_pronunciations
from workbench.text.phonemes import phonemize
from workbench.text.preview import preview
from workbench.text.segmenter import MAX_TEXT_CHARS


@pytest.mark.parametrize(("language", "text", "reading"), CASES, ids=[c[1][:30] for c in CASES])
def test_reading(language, text, reading):
    assert spoken(text, language=language) == reading
    assert spoken(iter(text), language=language) == reading


def test_without_normalisation_only_pauses_and_the_dictionary_apply():
    text = "Dr. Li paid **$5** for SQL. [pause 1s] Go."
    reading = spoken(text, normalize=False, pronunciations={"SQL": "sequel"})
    assert reading == ["Dr. Li paid **$5** for sequel.", "Go."]


def test_the_dictionary_comes_before_every_rule():
    entries = {"nginx": "engine ex", "US": "you ess", "New York": "Noo Yawk", "3M": "three em"}
    text = (
        "Nginx's tools help us in New York, the US and 3M. New shoes, nginx-based, in nginx.conf."
    )
    assert spoken(text, pronunciations=entries) == [
        "engine ex's tools help us in Noo Yawk, the you ess and three em.",
        "New shoes, engine ex-based, in engine ex dot conf.",
    ]
    assert spoken("We saw 東京.", pronunciations={"東京": "Tokyo"}) == ["We saw Tokyo."]


@pytest.mark.parametrize(
    "text",
    [
        "# mine\n\na b = c, d\n",
        'Word,Respelling\na b,"c, d"',
        "a b\tc, d",
        '"a b","c, d"\n,\n',
        "a b;c, d;a note;",
        '{"a b": "c, d"}',
        'sep=,\nWord,Respelling\na b,"c, d"',
        "Respelling;Word\nc, d;a b",
        'a b,"c, d","x = y; z"',
        'Word,Respelling,Note\na b,"c, d",x = y; z',
    ],
)
def test_dictionary_files(text):
    assert parse_pronunciations(text, "f") == {"a b": "c, d"}


@pytest.mark.parametrize(("text", "complaint"), [("a = b\nc", "Line 2 of f"), ("{a", "JSON")])
def test_a_bad_dictionary_file_is_named(text, complaint):
    with pytest.raises(WorkbenchError, match=complaint):
        parse_pronunciations(text, "f")


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ("", {}, "empty"),
        (" \n\u200b\ufeff", {}, "empty"),
        (b"Hi", {}, "must be a str, not bytes"),
        (None, {}, "must be a str, not NoneType"),
        ("a" * (MAX_TEXT_CHARS + 1), {}, "2,000,000 characters"),
        ("你好，世界。", {}, r"Han \(Chinese\) script.*English"),
        ("Привет, мир. " * 50, {"language": "de"}, "Cyrillic script.*German"),
        ("Hi", {"language": "xx"}, "Unknown language 'xx'"),
        ("Hi", {"pronunciations": ["a"]}, "must map"),
        ("Hi", {"pronunciations": {"a": 1}}, "Bad pronunciation 'a'"),
        ("Hi", {"pronunciations": {"a": "b\ud800"}}, "Bad pronunciation 'a'"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_refusals(text, options, complaint):
    with pytest.raises(WorkbenchError, match=complaint):
        spoken(text, **options)


@pytest.mark.parametrize(
    ("text", "reading", "warning"),
    [
        ("?! 🎉", [], "no words"),
        ("Say 你好 to them all.", ["Say to them all."], "Skipped some Han"),
        ("Go [pause 5] on.", ["Go pause five on."], "[pause 500ms]"),
        ("Go [pause 99s]", ["Go"], "30 s"),
        ("Go <!-- on", ["Go"], "not closed"),
    ],
)
def test_warnings(text, reading, warning, caplog):
    assert spoken(text) == reading
    [message] = caplog.messages
    assert warning in message


def test_a_long_text_may_open_with_a_foreign_motto():
    assert (
        spoken("Γνῶθι σεαυτόν, μηδὲν ἄγαν, ἐγγύα πάρα.\n\n" + "Go on. " * 200) == ["Go on."] * 200
    )


def test_the_letter_a_is_not_the_article_and_an_abbreviation_ends_no_clause():
    def symbols(text, normalize=True):
        return phonemize(next(preview(text, "en", normalize, None)), "en-us").symbols

    assert "ˈeɪ ˈɛm" in symbols("Come at 6 a.m. or later.")
    assert symbols("A dog.").startswith("ɐ ")
    assert "." not in symbols("Dr. Li came", normalize=False)
