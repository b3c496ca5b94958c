"""The gaps of a text's layout, as real voices speak them."""

import itertools

import pytest

from benchmarks.gaps import FORMS, PARTS, mean_gap_s, silence_s
from workbench.audio.subtitles import Subtitles

BLOCKS = ["Sentence", "List item", "Paragraph", "Heading", "Scene break"]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["piper", "kokoro"])
def test_each_boundary_has_a_longer_silence_than_the_one_below_it(request, model):
    engine = request.getfixturevalue(model)
    short = [mean_gap_s(engine, FORMS[name], PARTS[:4]) for name in ("Brackets", "Quoted question")]
    long = [mean_gap_s(engine, FORMS[name], PARTS[:1]) for name in BLOCKS]
    assert mean_gap_s(engine, FORMS["No mark"], PARTS[:1]) + 0.05 < min(short)
    assert all(b - a > 0.08 for a, b in itertools.pairwise([max(short), *long]))


def test_words_and_subtitles_keep_their_places_over_gaps(piper):
    text = '# Tea\n\n"Who?" he asked.\n- <sub alias="jam">J</sub>\n\n***\n\n[Go](/ɡoʊ/).'
    clip = piper.speak(text, seed=0).result()
    assert [text[w.start_char : w.end_char] for w in clip.words][
        :5
    ] == 'Tea "Who?" he asked. J'.split()
    heading, quote, item, scene = (silence_s(clip, count) for count in (1, 2, 4, 5))
    assert quote < item < heading < scene
    assert clip.words[-1].start_s - clip.words[-2].end_s > 1.4
    assert clip.duration_s - clip.words[-1].end_s < 0.3
    cues = Subtitles(".srt").add(clip.words, last=True).strip().split("\n\n")
    assert [cue.split("\n")[2] for cue in cues] == ["Tea", '"Who?" he asked.', "J", "Go."]
