import pytest

from tests.text.script import script
from workbench.text.segmenter import Segmenter
from workbench.text.segments import Delivery, Segment, TextRules

ENGLISH, GERMAN = TextRules("en", 300), TextRules("de", 300)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hi. [voice:amy] Yes? [voice] Go.", "Hi. | {amy 1} | Yes? | {1} | Go."),
        ("[voice:a][Voice: b c ]Hi[voice:default]", "{b c 1} | Hi"),
        ("Go [voice:a] [voice] on. [voice:a] ...", "Go on."),
        ("[voice:a]Go [voice:a]on.", "{a 1} | Go on."),
    ],
)
def test_a_change_is_given_only_before_words_that_it_changes(text, expected, normalize):
    assert script(text, normalize=normalize) == (expected, [])


def test_the_text_waits_for_the_rules_of_the_new_voice():
    segmenter = Segmenter(ENGLISH)
    *_, change = segmenter.feed("Take 2. [voice:de] Nimm 3")
    assert change == Segment(delivery=Delivery("de"))
    assert segmenter.flush() + segmenter.feed(" $x + y$ [voice] or 5.", last=True) == []
    assert segmenter.is_waiting
    assert [s.delivery or s.text for s in segmenter.resume(GERMAN)] == [
        "Nimm drei",
        "x + y",
        Delivery(),
    ]
    assert [s.text for s in segmenter.resume(ENGLISH)] == ["or five."]
    assert not segmenter.is_waiting


def test_each_voice_has_its_own_scripts():
    segmenter = Segmenter(ENGLISH)
    segmenter.feed("[voice:ru] Привет, мир.", last=True)
    assert [s.text for s in segmenter.resume(TextRules("ru", 300))] == ["Привет, мир."]
    assert not segmenter.warnings


def test_the_opening_limits_apply_only_at_the_start():
    rules, line = TextRules("en", 300, (60,)), "When the rain stopped, we left."
    segmenter = Segmenter(rules)
    segmenter.feed(f"[voice:a] {line} [voice:b] {line}", last=True)
    assert [len(s.words) for s in segmenter.resume(rules) if s.words] == [4, 2]
    assert [len(s.words) for s in segmenter.resume(rules)] == [6]
