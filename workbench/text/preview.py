"""The words that a text will be spoken as, with no model loaded."""

from collections.abc import Iterable, Iterator, Mapping

from workbench.errors import WorkbenchError
from workbench.text import espeak
from workbench.text.scanner import Scanner
from workbench.text.segmenter import Segmenter, check_length, empty_text, is_blank
from workbench.text.segments import Segment, TextRules, primary_language
from workbench.text.tokens import Break

_MAX_CHARS = 300
_SLICE_CHARS = 4096


def spoken(
    text: str | Iterable[str],
    *,
    language: str = "en",
    normalize: bool = True,
    pronunciations: Mapping[str, str] | None = None,
    skip_code: bool = False,
) -> list[str]:
    """Return the sentences that `text` will be spoken as. One over 300 characters comes in parts.

    The arguments are as for `Engine.speak`. Raises `WorkbenchError` for an empty or overlong text,
    an unknown language, a script that the language does not use, or a bad pronunciation.
    """
    segments = preview(text, language, normalize, pronunciations, skip_code)
    return [segment.text for segment in segments if segment.words]


def preview(
    text: str | Iterable[str],
    language: str,
    normalize: bool,
    pronunciations: Mapping[str, str] | None,
    skip_code: bool = False,
    opening_chars: tuple[int, ...] = (),
) -> Iterator[Segment]:
    check_language(language)
    rules = TextRules(language, _MAX_CHARS, opening_chars, reads_ipa=True)
    segmenter = Segmenter(rules, normalize, pronunciations, skip_code)

    def feed(piece: str, last: bool = False) -> Iterator[Segment]:
        yield from segmenter.feed(piece, last=last)
        while segmenter.is_waiting:
            yield from segmenter.resume(rules)

    num_chars, has_text = 0, False
    is_streamed = isinstance(text, Iterable) and not isinstance(text, str | bytes)
    for piece in text if is_streamed else [text]:
        if not isinstance(piece, str):
            raise WorkbenchError(f"The text must be a str, not {type(piece).__name__}. Convert it.")
        check_length(num_chars := num_chars + len(piece))
        has_text = has_text or not is_blank(piece)
        for start in range(0, len(piece), _SLICE_CHARS):
            yield from feed(piece[start : start + _SLICE_CHARS])
    if not has_text:
        raise empty_text()
    yield from feed("", last=True)


def voices_named(text: str, normalize: bool, skip_code: bool) -> Iterator[str]:
    """Each voice that a text changes to."""
    if "voice" not in text.lower():
        return
    scanner = Scanner(normalize, skip_code, warn=lambda _: None)
    for start in range(0, len(text), _SLICE_CHARS):
        end = start + _SLICE_CHARS
        for item in scanner.feed(text[start:end], last=end >= len(text)):
            if isinstance(item, Break) and item.delivery and item.delivery.voice:
                yield item.delivery.voice


def check_language(language: object) -> None:
    code = primary_language(language) if isinstance(language, str) else ""
    if code != "en" and not (2 <= len(code) <= 3 and espeak.has_language(code)):
        raise WorkbenchError(
            f"Unknown language {repr(language)[:40]}. Give an ISO code, such as 'en' or 'pt-BR'."
        )
