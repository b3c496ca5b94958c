"""The sounds that Piper or Kokoro is given for a text, with no weights loaded."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from workbench.errors import WorkbenchError
from workbench.files import as_name
from workbench.models.catalog import (
    DEFAULT_MODEL,
    canonical_name,
    find_entry,
    find_model,
    model_name,
)
from workbench.models.families.kokoro import phonemes as kokoro_phonemes
from workbench.models.families.kokoro.model import DEFAULT_VOICE, espeak_voice
from workbench.models.families.kokoro.voices import language_of
from workbench.models.families.piper import phonemes as piper_phonemes
from workbench.models.families.piper.model import Piper
from workbench.models.languages import language_code
from workbench.text import espeak
from workbench.text.phonemes import Phonemes, phonemize
from workbench.text.preview import check_language, preview
from workbench.text.segments import Segment, primary_language
from workbench.text.tokens import CLAUSE_MARKS, CLOSERS, OPENERS, SENTENCE_MARKS

_Transcriber = Callable[[Segment], Phonemes]
_PUNCTUATION = CLAUSE_MARKS + SENTENCE_MARKS + OPENERS + CLOSERS


def pronounce(
    text: str | Iterable[str],
    *,
    language: str | None = None,
    model: str = DEFAULT_MODEL,
    voice: str | None = None,
    normalize: bool = True,
    pronunciations: Mapping[str, str] | None = None,
    skip_code: bool = False,
) -> list[tuple[str, str]]:
    """Return each word that will be said, with the phonemes that the model is given for it.

    >>> pronounce("Use it.", language="en-us")
    [('Use', 'jˈuːz'), ('it', 'ɪt')]

    `model` is Piper or Kokoro, by a name or a path. `voice` is one of the model's own, and gives
    the language and the accent. The other arguments, and the errors, are as for `spoken`. It also
    raises `WorkbenchError` for a model that reads no phonemes, and for IPA that cannot be said.
    """
    if isinstance(language, str):
        language = language_code(language)
    if language is not None:
        check_language(language)
    source = canonical_name(model_name(model))
    voice = "" if voice is None else as_name(voice, "The voice")
    if (family := find_entry(source).family_name) == "kokoro":
        language, transcribe = _kokoro(voice, language)
        opening_chars = kokoro_phonemes.OPENING_CHARS
    elif family == "piper":
        is_named = voice or source != family
        language, transcribe = _piper(source, voice, language) if is_named else _espeak(language)
        opening_chars = piper_phonemes.OPENING_CHARS
    else:
        raise WorkbenchError(
            f"The model {source[:80]!r} reads text, not phonemes. Only Piper and Kokoro have them."
        )
    pairs = []
    for segment in preview(text, language, normalize, pronunciations, skip_code, opening_chars):
        if segment.words:
            phonemes = transcribe(segment)
            for word, span in zip(segment.words, phonemes.spans, strict=True):
                sounds = phonemes.symbols[span.start : span.stop]
                pairs.append((word.spoken.strip(_PUNCTUATION), sounds.strip()))
    return pairs


def _kokoro(voice: str, language: str | None) -> tuple[str, _Transcriber]:
    own = language_of(voice or DEFAULT_VOICE)
    if language is None or language.lower() == primary_language(own):
        language = own
    if not (code := espeak_voice(language)):
        raise WorkbenchError(f"Kokoro cannot speak {language[:40]!r}. Use a Piper voice.")
    return code, partial(kokoro_phonemes.transcribe, language=code)


def _piper(source: str, voice: str, language: str | None) -> tuple[str, _Transcriber]:
    _, piper = find_model(source)
    assert isinstance(piper, Piper)
    config = piper.config(voice or piper.default_voice)
    if config.phoneme_type not in piper_phonemes.BUILT_IN_TYPES:
        raise WorkbenchError(
            f"The voice's {config.phoneme_type} phonemizer does not give each word's sounds."
        )
    language = piper.check_language(config.language_code, language or config.language_code, voice)
    return language, partial(piper_phonemes.transcribe, config=config)


def _espeak(language: str | None) -> tuple[str, _Transcriber]:
    """Piper with no voice named, which needs no download."""
    if language is None:  # as in the default voice's settings
        return "en_US", partial(phonemize, voice="en")
    regional = language.lower().replace("_", "-")
    code = regional if espeak.has_language(regional) else primary_language(language)
    return language, partial(phonemize, voice=code)
