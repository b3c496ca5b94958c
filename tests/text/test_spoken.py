import pytest

from tests.text.cases import CASES
from workbench import WorkbenchError, spoken
from workbench.text.dictionary_files import parse_pronunciations
from workbench.text.phonemes import phonemize
from workbench.text.preview import preview
from workbench.text.segmenter import MAX_TEXT_CHARS, Segmenter
from workbench.text.segments import TextRules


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
        ("Go [pause 5 min] on.", ["Go pause five minutes on."], "[pause 500ms]"),
        ("Go [4] on.", ["Go on."], "citation"),
        ("It held.³", ["It held."], "footnote"),
        ("<think>Why?</think>Go.", ["Go."], "reasoning"),
        ("Go.<style>a {}</style>", ["Go."], "style"),
        ("---\ntitle: Mine\n---\nGo.", ["Go."], "front matter"),
        ("Go [pause 99s]", ["Go"], "30 s"),
    ],
)
def test_warnings(text, reading, warning, caplog):
    assert spoken(text) == reading
    [message] = caplog.messages
    assert warning in message


@pytest.mark.parametrize("opener", ["<!--", "<think>"])
def test_a_block_that_is_not_closed_says_that_it_hid_the_rest(opener, caplog):
    assert spoken(f"Go. {opener} on") == ["Go."]
    assert "not closed" in caplog.messages[-1]


def test_a_pause_with_no_unit_is_in_seconds():
    assert [each.pause_s for each in preview("In [pause 3] out", "en", True, None)] == [0, 3, 0]


@pytest.mark.parametrize("text", ["It is $5. I", "It will cost $5, and", "It is $5 a night. I"])
def test_money_does_not_wait_for_a_formula_to_close(text):
    segmenter = Segmenter(TextRules("en", 300, (60,)))
    assert "five dollars" in segmenter.feed(text)[0].text


def test_a_formula_is_one_word_of_the_subtitles():
    [segment] = preview("So $x + 1$.", "en", True, None)
    assert [(word.typed, word.start, word.end) for word in segment.words][1] == ("$x + 1$.", 3, 11)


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


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    "code",
    [
        "```python\nx = 1\n```",
        '  ~~~ sh title="a b"\r\n  ls\r\n  ~~~',
        "````\n```\ninner\n```\n````",
        "```\n```",
        '<pre class="a"><code>x\n\ny</code></PRE>',
    ],
)
def test_code_blocks_can_be_skipped(code, normalize, caplog):
    text = f"Run this\n{code}\nand wait."
    for source in (text, iter(text)):
        assert spoken(source, normalize=normalize, skip_code=True) == ["Run this", "and wait."]
    assert set(caplog.messages) == {"Skipped a code block."}
