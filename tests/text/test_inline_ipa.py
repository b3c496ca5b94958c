import pytest

from tests.text.script import script
from workbench.text.preview import preview
from workbench.text.segmenter import Segmenter
from workbench.text.segments import TextRules


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Try [Kokoro](/kˈOkəɹO/).", "Try Kokoro./kˈOkəɹO/"),
        ('"[New York](/nuː jɔːk/)," I said', '"New York,"/nuː jɔːk/^ I said'),
        ("[**Hello!**](/həˈloʊ/) Go", "Hello!/həˈloʊ/ | Go"),
        ("[Win](/wɪn/)'s [x](/ɛks/)-ray", "Win's/wɪnz/ x/ɛks/ ray"),
        ("I am [[ bˈætmæn ]]. [[haɪ!]] Go", "I am bˈætmæn./bˈætmæn/ | haɪ!/haɪ/ | Go"),
    ],
)
def test_inline_ipa(text, expected, normalize):
    assert script(text, normalize=normalize) == (expected, [])


def test_links_are_not_ipa():
    text = "[docs](/guide/) [café](/café/) [[Main Page]] [[Encyclopædia]] [[façade]] [[1, 2]]"
    assert script(text) == ("docs café Main Page Encyclopædia façade one, two", [])


def test_ipa_that_cannot_be_used_warns():
    line, [warning] = script("[so it is as we do go](/ɪ/)")
    assert line == "so it is as we do go"
    assert "at most 6 words" in warning
    line, [warning] = script('<phoneme ph="t@m">Tom</phoneme>')
    assert line == "Tom"
    assert "'@', which is no IPA sound" in warning


def test_a_model_with_no_phonemes_reads_the_word():
    line, warnings = script("[Dr. Who](/huː/) is [[bˈæd]]. Go", reads_ipa=False)
    assert line == "Doctor Who is. | Go"
    assert ["spelled" in warnings[0], "skipped" in warnings[1]] == [True, True]


@pytest.mark.parametrize("text", ["[Go on. And", "[[ go on. And", "[a b c d e f go on. And"])
def test_an_open_bracket_holds_back_no_finished_sentence(text):
    assert Segmenter(TextRules("en", 300)).feed(text)


def test_ipa_counts_towards_the_size_of_a_segment():
    segments = preview(f"[a](/{'ɪ' * 200}/) " * 5, "en", True, None)
    assert [len(segment.words) for segment in segments] == [1] * 5
