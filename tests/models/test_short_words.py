"""Short words, such as an opening "I", are heard, and every word's time has a length."""

import itertools
import re

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzzing import examples
from tests.helpers import runner_of, snr_db
from workbench.audio.chunk import WordTime
from workbench.lab.transcription import SAMPLE_RATE, Whisper
from workbench.models.families.kokoro.phonemes import to_phoneme_ids
from workbench.models.non_autoregressive.stream import lengthen_short_words
from workbench.text.phonemes import phonemize
from workbench.text.preview import preview

WITH_I = [
    "I have sent the parcel.",
    "I had a long day.",
    "I shall write to them.",
    "I am at the station.",
]
WITH_OTHERS = [
    "I'm waiting for the bus.",
    "I'll send it today.",
    "I'd like some tea.",
    "I've lost my keys.",
    "A letter came for you.",
    "An old friend called.",
    "Oh that is good news.",
    "It was a long day.",
    "Is the shop open?",
    "In the morning we leave.",
    "If you can, call me.",
    "As you can see, it works.",
    "At night the town is quiet.",
    "On Monday we start again.",
    "Or we could take the train.",
    "Of course you can come.",
    "Up the hill they went.",
    "Us three will stay here.",
    "We have sent the parcel.",
    "He has sent the parcel.",
    "You have sent the parcel.",
    "Are you coming with us?",
    "Our train leaves soon.",
    "The train leaves soon.",
    "To be fair, it works.",
]
VOICES = [("kokoro", "af_heart"), ("kokoro", "bf_emma"), ("piper", "en_US-ljspeech-medium")]


@pytest.fixture(scope="module")
def first_word():
    whisper = Whisper()

    def hear(clip, start_s=0):
        samples = clip.samples[round(start_s * clip.sample_rate) :]
        heard = whisper.transcribe(soxr.resample(samples, clip.sample_rate, SAMPLE_RATE))
        return opening(heard)

    return hear


def opening(text):
    """Whisper may write "I am" as "I'm", and the reverse."""
    return re.search(r"\w+", text.lower())[0]


def assert_timed(clip, speed=1):
    assert [word.text for word in clip.words if word.end_s - word.start_s < 0.01 / speed] == []
    edges = [edge for word in clip.words for edge in (word.start_s, word.end_s)]
    assert all(a <= b + 1e-9 for a, b in itertools.pairwise([0, *edges, clip.duration_s]))


@pytest.mark.parametrize("language", ["en-us", "en-gb"])
@pytest.mark.parametrize(
    ("text", "index", "symbols"),
    [
        ("I have sent it.", 0, "ˌI"),
        ("“I have sent it.”", 0, "ˌI"),
        ("i’ve sent it", 0, "ˌIv"),
        ("Yes, I have sent it.", 1, "ˌI"),
        ("I’ve sent it.", 0, "ˌIv"),
        ("It was here.", 0, "ˌɪt"),
        ("It is here.", 1, "ɪz"),
        ("They have sent it.", 0, "ðˌA"),
        ("The bus came.", 0, "ðə"),
        ("Eyes open.", 0, "ˈIz"),
    ],
)
def test_kokoro_gets_the_stress_marks_that_it_was_trained_on(
    vocabulary, language, text, index, symbols
):
    [phonemes] = to_phoneme_ids(next(preview(text, language, True, None)), language, vocabulary)
    names = {number: symbol for symbol, number in vocabulary.items()}
    assert "".join(names[phonemes.ids[at]] for at in phonemes.spans[index]) == symbols


@pytest.fixture(scope="module")
def vocabulary(kokoro):
    return runner_of(kokoro.speak("Hi."))._vocabulary


def test_words_that_espeak_joins_each_keep_their_phonemes():
    phonemes = phonemize(next(preview("It was a long day.", "en", True, None)), "en-us")
    words = [phonemes.symbols[span.start : span.stop] for span in phonemes.spans]
    assert words[1:3] == ["wʌz", "ɐ"]


@pytest.mark.parametrize("speed", [1, 4])
@pytest.mark.parametrize("model", ["kokoro", "piper"])
def test_no_word_has_a_time_of_zero_length(request, model, speed):
    speech = request.getfixturevalue(model).speak("I had a go. It was a cat.", speed=speed, seed=0)
    assert_timed(speech.result(), speed)


@examples(100)
@given(st.lists(st.integers(0, 12), max_size=20))
def test_lengthened_words_stay_in_order_and_inside_their_segment(edges):
    edges = [edge / 10 for edge in sorted(edges)]
    words = [WordTime("a", *span, 0, 1) for span in zip(edges[::2], edges[1::2], strict=False)]
    result = lengthen_short_words(words, 0, 1.2)
    assert len(result) == len(words)
    assert all(word.end_s - word.start_s > 0.02 for word in result)
    moved = [0, *(edge for word in result for edge in (word.start_s, word.end_s)), 1.2]
    assert moved == sorted(moved)
    if all(word.end_s > word.start_s for word in words):
        assert result == words


def test_whisper_hears_kokoros_opening_i(kokoro, first_word):
    assert first_word(kokoro.speak("I have sent the parcel.", seed=0).result()) == "i"


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_without_its_stress_mark_whisper_misses_the_i(kokoro, first_word, monkeypatch):
    english = "workbench.models.families.kokoro.english"
    monkeypatch.setattr(f"{english}._stress_capital", lambda _, sounds: sounds.replace("ˌI", "I"))
    heard = [first_word(kokoro.speak(text, seed=0).result()) for text in WITH_I]
    assert heard.count("i") <= len(WITH_I) / 2


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("model", "voice"), VOICES)
def test_whisper_hears_every_short_word_that_opens_a_text(request, first_word, model, voice):
    """Piper draws its durations, and one seed in five blurs its "Oh". So it needs two of three."""
    engine, missed = request.getfixturevalue(model), []

    def is_heard(text, seed):
        assert_timed(clip := engine.speak(text, voice=voice, seed=seed).result())
        return first_word(clip) == opening(text)

    for text in WITH_I + WITH_OTHERS:
        if not (
            is_heard(text, 0) or (model == "piper" and is_heard(text, 1) and is_heard(text, 2))
        ):
            missed.append(text)
    assert missed == []


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("before", ["Good morning.", "Just remember,"])
@pytest.mark.parametrize(("model", "voice"), VOICES)
def test_i_is_heard_later_in_a_text_whole_or_streamed(request, first_word, model, voice, before):
    engine = request.getfixturevalue(model)
    for sentence in WITH_I:
        text = f"{before} {sentence}"
        tokens = iter(re.findall(r" ?\w+|\W", text))
        assert_timed(streamed := engine.speak(tokens, voice=voice, seed=0).result())
        whole = engine.speak(text, voice=voice, seed=0).result()
        assert streamed.words == whole.words
        assert snr_db(whole.samples, streamed.samples) > 40
        heard = first_word(streamed, np.mean([whole.words[1].end_s, whole.words[2].start_s]))
        assert heard.startswith("i")  # Whisper may join it to the next word, which has no i
