"""Kokoro's English comes from its makers' lexicon. These tests need no weights."""

import json
import random
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.kokoro_phonemes import differs
from tests.fuzzing import examples
from workbench.models.families.kokoro.english import Reading, look_up
from workbench.models.families.kokoro.lexicon import _LexiconFile, lexicon
from workbench.models.families.kokoro.phonemes import transcribe
from workbench.text.preview import preview
from workbench.text.segments import Segment, Word

LANGUAGES = ["en-us", "en-gb"]


def sounds(text, language="en-us", normalize=True):
    phonemes = transcribe(next(preview(text, language, normalize, None)), language)
    return [phonemes.symbols[span.start : span.stop] for span in phonemes.spans]


@pytest.mark.parametrize("count", [1000, pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["us_gold", "us_silver", "gb_gold", "gb_silver"])
def test_bisection_finds_what_parsing_does(name, count):
    entries = json.loads((files("misaki") / "data" / f"{name}.json").read_bytes())
    words, file = list(entries), _LexiconFile(f"{name}.json")
    for word in [words[0], words[-1], *random.Random(0).sample(words, count or len(words))]:
        entry = entries[word]
        assert file.get(word) == ({"DEFAULT": entry} if isinstance(entry, str) else entry)
    for word in ["", "DEFAULT", "NOUN", "zzzzzz", "éé", f"{words[5]}#", '"']:
        assert file.get(word) == {}


@pytest.mark.parametrize(
    ("text", "index", "american", "british"),
    [
        ("Stay after class.", 1, "ˈæftəɹ", "ˈɑːftə"),
        ("Stay after class.", 2, "klˈæs", "klˈɑːs"),
        ("Wait for a bus.", 1, "fɔɹ", "fɔː"),
        ("Wait for a bus.", 2, "ɐ", "ɐ"),
        ("Eat the pear.", 1, "ðə", "ðə"),
        ("Eat the apple.", 1, "ði", "ði"),
        ("Wait the “hour” out.", 1, "ði", "ði"),
        ("Take the 8 train.", 1, "ði", "ði"),
        ("Take the 1 train.", 1, "ðə", "ðə"),
        ("Try to go.", 1, "tə", "tə"),
        ("Try to eat.", 1, "tʊ", "tʊ"),
        ("I want to.", 2, "tu", "tuː"),
        ("You can go.", 1, "kæn", "kan"),
        ("You can.", 1, "kˈæn", "kˈan"),
        ("I am here.", 1, "ɐm", "ɐm"),
        ("Buy 21 eggs.", 1, "twˈɛnti wˈʌn", "twˈɛnti wˈʌn"),
        ("See the dancer’s hat.", 2, "dˈænsəɹz", "dˈɑːnsəz"),
        ("See the dancers’ hats.", 2, "dˈænsəɹz", "dˈɑːnsəz"),
        ("See the giraffe's hat.", 2, "ʤəɹˈæfs", "ʤɪɹˈɑːfs"),
        ("See the class's hats.", 2, "klˈæsᵻz", "klˈɑːsɪz"),
        ("Say 'class' now.", 1, "klˈæs", "klˈɑːs"),
        ("Take the after-class bus.", 2, "ˈæftəɹklˌæs", "ˌɑːftəklˈɑːs"),
        ("She angers me.", 1, "ˈæŋɡəɹz", "ˈaŋɡəz"),
        ("Say a prayer.", 2, "pɹˈɛɹ", "pɹˈɛː"),
        ("Ask Jared.", 1, "ʤˈæɹəd", "ʤˈaɹəd"),
        ("Ask the US today.", 2, "jˌuˈɛs", "jˌuːˈɛs"),
        ("Wait for a DUI case.", 3, "dˌijˌuˈI", "dˌiːjˌuːˈI"),
        ("Ask Zorba about it.", 1, "zˈɔɹbə", "zˈɔːbə"),
    ],
)
def test_a_word_in_its_sentence(text, index, american, british):
    assert [sounds(text, language)[index] for language in LANGUAGES] == [american, british]


@pytest.mark.parametrize(
    ("word", "american", "british"),
    [
        ("cats", "kˈæts", "kˈats"),
        ("cities", "sˈɪɾiz", "sˈɪtiz"),
        ("boxes", "bˈɑksᵻz", "bˈɒksɪz"),
        ("hopped", "hˈɑpt", "hˈɒpt"),
        ("tried", "tɹˈId", "tɹˈId"),
        ("waited", "wˈAɾᵻd", "wˈAtɪd"),
        ("lasted", "lˈæstᵻd", "lˈɑːstɪd"),
        ("hoping", "hˈOpɪŋ", "hˈQpɪŋ"),
        ("pouring", "pˈɔɹɪŋ", "pˈɔːɹɪŋ"),
        ("sawing", "sˈɔɪŋ", "sˈɔːɪŋ"),
    ],
)
def test_an_ending_suits_its_stem(word, american, british):
    assert [lexicon(each).inflected(word)[0] for each in LANGUAGES] == [american, british]


@pytest.mark.parametrize(
    ("spoken", "chosen", "is_fixed", "expected"),
    [
        ("record", "ɹᵻkˈɔɹd", True, "ɹəkˈɔɹd"),
        ("record", "ɹˈɛkəɹd", True, "ɹˈɛkəɹd"),
        ("record", "ɹᵻkˈɔɹd", False, "ɹəkˈɔɹd"),
        ("lead", "lˈɛd", True, "lˈɛd"),  # the lexicon lacks the metal
        ("tomato", "təmˈɑTO", True, "təmˈɑTO"),
        ("tomato", "təmˈɑTO", False, "təmˈATO"),
    ],
)
def test_sounds_that_were_chosen_change_only_their_notation(spoken, chosen, is_fixed, expected):
    assert look_up([Reading(spoken, chosen, True, is_fixed)], {}, "en-us") == [expected]


def test_symbols_that_were_not_spelled_out_are_still_said():
    assert sounds("Add 5% & go", normalize=False)[1:3] == ["fˈIv pəɹsˈɛnt", "ˈænd"]


WORDS = """the a an to I am in of was for it that there is A US DUI AP 1,984 $3.50 3rd don't dogs'
    'em well-known x-ray Zorblat Zorblat's café and/or “so” (yes) no, end. why? e.g. hmm""".split()


@examples(60)
@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=12), st.sampled_from(LANGUAGES))
def test_spans_are_in_order_and_hold_every_sound(words, language):
    for segment in preview(" ".join(words), language, True, None):
        if segment.words:
            phonemes = transcribe(segment, language)
            assert len(phonemes.spans) == len(segment.words)
            assert all(phonemes.spans)
            assert phonemes.spans[0].start == 0
            for first, second in pairwise(phonemes.spans):
                assert phonemes.symbols[first.stop : second.start].lstrip(",.;:!?") == " "
            assert not phonemes.symbols[phonemes.spans[-1].stop :].strip(",.;:!?")


@pytest.mark.parametrize("odd", ["—", "'", "-", "\ud800", "a-" * 140 + "a", "s's" * 90, "ing"])
def test_odd_words_keep_their_place(odd):
    cat = Word("cat", "cat", 0, 3)
    phonemes = transcribe(Segment((cat, replace(cat, spoken=odd), cat)), "en-us")
    first, _, last = (phonemes.symbols[span.start : span.stop] for span in phonemes.spans)
    assert first == last == "kˈæt"


def test_it_needs_neither_torch_nor_misakis_dependencies():
    code = """
import sys
from workbench.models.families.kokoro.phonemes import transcribe
from workbench.text.preview import preview
assert transcribe(next(preview("Hello.", "en", True, None)), "en-gb").symbols
assert not {"torch", "spacy", "misaki.en"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_benchmark_ignores_only_stress_and_weak_vowels():
    assert not differs("ɹᵻlˈAʃᵊn", "ɹəlˌAʃən")
    assert differs("klˈas", "klˈɑːs")
    assert differs("həz", "hæz")
