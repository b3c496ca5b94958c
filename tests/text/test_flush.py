import pytest

from workbench.text.segmenter import Segmenter
from workbench.text.segments import Boundary, TextRules

RULES = TextRules("en", 300)


def flushed(*pieces, **options):
    """What each piece gives when it is flushed. The last piece ends the text."""
    segmenter = Segmenter(RULES, **options)
    steps = [segmenter.feed(piece) + segmenter.flush() for piece in pieces[:-1]]
    return [*steps, segmenter.feed(pieces[-1], last=True)], segmenter.warnings


@pytest.mark.parametrize(
    ("pieces", "readings"),
    [
        (["It costs $3", " a day."], ["It costs three dollars", "a day."]),
        (["It is 5", " km away."], ["It is five", "kilometers away."]),
        (["Go. <think>a", " b</thi", "nk> On."], ["Go.", "", "On."]),
        (["```\na", "\n1. b\n```\n1. c"], ["a", "one. b one, c"]),
        (["", "", "Go."], ["", "", "Go."]),
    ],
)
def test_a_flush_gives_all_so_far_and_the_text_goes_on(pieces, readings):
    steps, _ = flushed(*pieces)
    assert [" ".join(s.text for s in step if s.words) for step in steps] == readings


def test_a_flush_keeps_offsets_and_ends_no_sentence():
    pieces = ["", "Let me see", "\r", "\nwhat **$5** buys", "."]
    steps, warnings = flushed(*pieces)
    segments = [segment for step in steps for segment in step]
    words = [word for segment in segments for word in segment.words]
    assert ["".join(pieces)[w.start : w.end] for w in words] == "Let me see what $5 buys".split()
    assert {word.boundary for word in words} == {Boundary.NONE}
    assert len(segments) == 2
    assert not warnings


def test_a_code_block_stays_skipped_over_a_flush():
    steps, warnings = flushed("Run:\n```sh\nls", "\n``", "`\nDone.", skip_code=True)
    assert [[s.text for s in step if s.words] for step in steps] == [["Run:"], [], ["Done."]]
    assert warnings == ["Skipped a code block."]
