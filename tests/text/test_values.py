"""Everyday sentences in seven languages, and the benchmark that compares readings."""

import itertools

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from benchmarks import normalization
from benchmarks.normalization import LANGUAGES, fold
from tests.fuzzing import examples
from tests.text.cases import read_cases
from workbench import spoken
from workbench.text.other_languages.cldr import find_language
from workbench.text.other_languages.cues import CUES

SENTENCES = read_cases("sentences.txt")
WORDS = """1 2 21 200 000 1914 2020 3,50 1.000 14.30 9:05 1/2 05/06 1-2 10% € $ M Mio. mil km h ha °
    C x - = + 3. 1º 1er 2e XIV I V. XIXe siglo Louis Ludwig el la le der am um de mar. Mo. lun. Mai
    mayo tel. (11) +33 01 l'11 l'art. Uhr p. m. Fr. euros personas , .""".split()


@pytest.mark.parametrize("code", LANGUAGES)
def test_everyday_sentences(code):
    cases = [case for case in SENTENCES if case[0].startswith(code)]
    assert len(cases) >= 20
    for language, text, reading in cases:
        said = spoken(text, language=language)
        assert [fold(each, code) for each in said] == [fold(each, code) for each in reading], text


@examples(200)
@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=9), st.sampled_from(sorted(CUES)))
def test_values_that_meet_are_read_the_same_when_streamed(words, language):
    text = "Da " + " ".join(words)
    assert spoken(iter(text), language=language) == spoken(text, language=language)


@pytest.mark.parametrize(
    ("language", "label"), [("de", "Kapitel"), ("es", "tomo"), ("fr", "tome"), ("it", "tomo")]
)
def test_a_roman_numeral_has_its_value(language, label):
    ones = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
    numerals = ["".join(pair) for pair in itertools.product(["", "X", "XX", "XXX", "XL"], ones)]
    for value, numeral in enumerate(numerals[1:], start=1):
        said = f"{label} {find_language(language).spell(value)}"
        assert spoken(f"{label} {numeral}", language=language) == [said]


def test_the_benchmark_counts_matches_and_lists_the_rest(tmp_path):
    files = {"de": "zwei und vierzig~42\nsieben~8\n", "en": "101~One hundred and one.\n5~six~five"}
    for language, lines in files.items():
        folder = tmp_path / language / "data_text_normalization"
        folder.mkdir(parents=True)
        (folder / "test_cases_cardinal.txt").write_text(lines, encoding="utf-8")
    app = typer.Typer()
    app.command()(normalization.main)
    assert CliRunner().invoke(app, [str(tmp_path), "--languages", "de,en"]).output.splitlines() == [
        "de\tcardinal\t8\tacht\tsieben",
        "de: 1 of 2 match (50.0%)",
        "en: 2 of 2 match (100.0%)",
    ]
    assert CliRunner().invoke(app, [str(tmp_path), "--languages", "fr"]).exit_code == 2
