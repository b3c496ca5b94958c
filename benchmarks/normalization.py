"""Our readings against the public test cases of NVIDIA's NeMo-text-processing.

The cases are not part of this project. A reading that differs is listed, and is not always wrong:
most values can be said in several ways.
"""

import logging
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import regex
import typer

import workbench

LANGUAGES = ("en", "de", "es", "fr", "it", "pt", "hi")
# These test that a text stays as typed, or list the candidates for a speech recogniser.
_NOT_READINGS = "normalize_with_audio punctuation punctuation_match_input special_text word".split()


class Case(NamedTuple):
    kind: str
    written: str
    readings: list[str]


def read_cases(folder: Path, language: str) -> Iterator[Case]:
    for path in sorted(folder.glob(f"{language}/data_text_normalization/test_cases_*.txt")):
        kind = path.stem.removeprefix("test_cases_")
        if kind in _NOT_READINGS:
            continue
        for line in path.read_text(encoding="utf-8").splitlines():
            fields = line.split("~")
            written, *readings = reversed(fields) if language == "de" else fields
            if written.strip() and readings:
                yield Case(kind, written, readings)


def fold(text: str, language: str) -> str:
    """Without case, punctuation and spacing, or the optional "and" of "one hundred and one"."""
    text = unicodedata.normalize("NFC", text.casefold())
    if language == "en":
        text = regex.sub(r"\b(hundred|thousand|[mb]illion) and\b", r"\1", text)
    return regex.sub(r"[\p{P}\s--[%‰&@#/§]]", "", text, flags=regex.V1)


def say(text: str, language: str) -> str:
    try:
        return " ".join(workbench.spoken(text, language=language))
    except workbench.WorkbenchError as error:
        return f"(refused: {error})"


def main(
    folder: Annotated[Path, typer.Argument(help="NeMo's tests/nemo_text_processing")],
    languages: str = ",".join(LANGUAGES),
) -> None:
    for language in languages.split(","):
        if not (cases := list(read_cases(folder, language))):
            raise typer.BadParameter(f"{folder} has no cases in {language}/data_text_normalization")
        num_matches = 0
        for kind, written, readings in cases:
            said = say(written, language)
            if fold(said, language) in {fold(reading, language) for reading in readings}:
                num_matches += 1
            else:
                print(language, kind, written, said, " | ".join(readings), sep="\t")
        print(f"{language}: {num_matches} of {len(cases)} match ({num_matches / len(cases):.1%})")


if __name__ == "__main__":
    logging.getLogger("workbench").setLevel(logging.ERROR)
    typer.run(main)
