import pytest

from tests.text.script import script
from workbench.text.segmenter import Segmenter
from workbench.text.segments import TextRules


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n\n# Tea\n\nHot. Wet.\n\nGo.\n\n***\n\n", "Tea | ~0.7 | Hot. | Wet. | ~0.4 | Go."),
        ("Go.\n## Tea\nHot tea\n---\nGo.", "Go. | ~0.7 | Tea | ~0.7 | Hot tea | ~0.7 | Go."),
        ("Buy:\n- tea\n- jam\n\nGo.", "Buy: | ~0.15 | tea | ~0.15 | jam | ~0.4 | Go."),
        (
            "<h1>Tea</h1><p>Go<br>on</p><li>up<li>in",
            "Tea | ~0.7 | Go | on | ~0.4 | up | ~0.15 | in",
        ),
        ("|up|\n|--|\n|in|", "up, | ~0.15 | in,"),
        ("It was\nwrapped.", "It was wrapped."),
        ("Go.\n\n[pause 0.1]\n\n# Tea [pause 0]\n\nHot.", "Go. | =0.1 | Tea | Hot."),
        ("Go.\n\n[voice:a]\n\nOn.", "Go. | ~0.4 | {a 1} | On."),
        ("Go.\n\n🎉\n\n...", "Go."),
        ("We left (at last) in May.", "We left^ (at last)^ in May."),
    ],
)
def test_the_longest_gap_lies_between_words_unless_a_pause_does(text, expected):
    assert script(text) == (expected, [])


@pytest.mark.parametrize("mark", ["***", "---", "* * *", "#", "<hr>", "___", "⁂", "\\* \\* \\*"])
@pytest.mark.parametrize("space", ["\n", "\r\n\r\n"])
def test_a_scene_break(mark, space):
    assert script(f"Go.{space}{mark}{space}On.") == ("Go. | ~1.4 | On.", [])


def test_only_a_model_that_asks_gets_a_gap_after_each_sentence():
    text = "Go. On\n\nUp."
    assert script(text, sentence_gap_s=0.2)[0] == "Go. | ~0.2 | On | ~0.6 | Up."
    assert script(text, by_word=True)[0] == "Go. | On | . | ~0.4 | Up."


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", '"Who\'s there?" he asked. Go.', '"Who\'s there?"^ he asked. | Go.'),
        ("en", "“Me!”\nMr. Li said.", "“Me!”^ Mister Li said."),
        ("en", "'Stop. Who?' I asked.", "'Stop. | Who?'^ I asked."),
        ("en", '"Wait..." she said.', '"Wait..."^ she said.'),
        ("en", '"Why?" She left.', '"Why?" | She left.'),
        ("en", '"Why?"\n\nhe asked', '"Why?" | ~0.4 | he asked'),
        ("en", '[voice:a]"Who?" [voice]he asked.', '{a 1} | "Who?"^ | {1} | he asked.'),
        ("de", "„Wer da?“ fragte er.", "„Wer da?“^ fragte er."),
        ("fr", "« Qui est là ? » demanda-t-il.", "Qui est là?^ demanda-t-il."),
    ],
)
def test_a_quoted_question_does_not_end_the_sentence_that_reports_it(language, text, expected):
    assert script(text, language) == (expected, [])


@pytest.mark.parametrize("text", ["Is it?", "'em too?", '"No." Is it?', '"Go." ', '"Who?" She le'])
def test_an_ordinary_sentence_does_not_wait(text):
    segments = Segmenter(TextRules("en", 300)).feed(text)
    assert text.removesuffix("She le").strip().endswith(segments[-1].words[-1].typed)
