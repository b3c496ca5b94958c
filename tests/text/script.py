"""A text's segments as one line, for tests of markup."""

from workbench.text.segmenter import Segmenter
from workbench.text.segments import Boundary, TextRules


def _show(segment):
    if segment.delivery:
        return f"{{{segment.delivery.voice or ''} {segment.delivery.rate:g}}}".replace("{ ", "{")
    if segment.pause_s:
        return f"{'~' if segment.follows_speed else '='}{segment.pause_s:g}"
    return " ".join(
        word.spoken
        + (f"/{word.ipa}/" if word.ipa else "")
        + ("^" if word.boundary is Boundary.CLAUSE and word.spoken[-1] not in ",;" else "")
        for word in segment.words
    )


def _run(pieces, rules, normalize):
    segmenter = Segmenter(rules, normalize)
    segments = [segment for piece in pieces for segment in segmenter.feed(piece)]
    segments += segmenter.feed("", last=True)
    while segmenter.is_waiting:
        segments += segmenter.resume(rules)
    return " | ".join(map(_show, segments)), segmenter.warnings


def script(text, language="en", *, normalize=True, **rules):
    """The line and the warnings, which are the same when the text comes a character at a time.

    `=1` is a pause, `~1` a gap, `{amy 1}` a voice and a rate, and `^` a clause's end with no comma.
    """
    rules = TextRules(language, 300, **{"reads_ipa": True} | rules)
    whole = _run([text], rules, normalize)
    assert _run(text, rules, normalize) == whole
    return whole
