"""Language codes and their English names, from CLDR."""

from collections.abc import Mapping, Sequence
from functools import cache

from babel import Locale

from workbench.errors import WorkbenchError
from workbench.text.segments import primary_language


@cache
def _names() -> Mapping[str, str]:
    return dict(Locale("en").languages)


@cache
def _codes() -> dict[str, str]:
    return {name.lower(): code for code, name in _names().items()}


def language_code(given: str) -> str:
    """Turn an English name, such as `German`, into its code. Anything else is left as it is."""
    if len(primary_language(given)) <= 2 or given.lower() in _names():
        return given
    return _codes().get(given.strip().lower(), given)


def wrong_language(voice: str, spoken: str, asked: str, others: Sequence[str]) -> WorkbenchError:
    """The error for a voice that speaks only another language. `others` do speak `asked`."""
    spoken, asked = (_names().get(primary_language(c), repr(c[:40])) for c in (spoken, asked))
    subject = f"Voice {voice}" if voice else "This voice"
    advice = f"Try one of: {', '.join(others[:3])}." if others else "Choose another model."
    return WorkbenchError(f"{subject} speaks {spoken}, not {asked}. {advice}")
