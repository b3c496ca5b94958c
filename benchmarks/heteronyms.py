"""How often a heteronym gets the right sound, on Google's Wikipedia homograph data.

The data is by Gorman, Mazovetskiy and Nikolaev (2018), and is not part of this project. Clone
https://github.com/google-research-datasets/WikipediaHomographData and give its `data` folder.

Each sentence goes through the text front end and the phonemizer. The marked word's sounds count
as right if they are nearer to its label's transcription than to any other of that word's.
"""

import csv
import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from rapidfuzz.distance import Indel

from workbench.errors import WorkbenchError
from workbench.models.families.kokoro import phonemes as kokoro
from workbench.text.phonemes import Phonemes, phonemize
from workbench.text.preview import preview
from workbench.text.segments import Segment, Word

Transcriber = Callable[[Segment, str], Phonemes]
_TRANSCRIBERS: dict[str, Transcriber] = {
    "piper": phonemize,
    "kokoro": kokoro.transcribe,
    "espeak-alone": partial(phonemize, use_rules=False),
}

# One symbol for each sound, with what differs between accents and transcribers taken out.
_PLAIN = {"eɪ": "A", "aɪ": "I", "aʊ": "W", "oʊ": "O", "əʊ": "O", "ɔɪ": "Y", "dʒ": "ʤ", "tʃ": "ʧ"}
_PLAIN |= {"iə": "i", "eə": "ɛ", "ɪɹ": "i", "ɾ": "t", "ʔ": "t", "a": "æ", "ɒ": "ɑ", "ɔ": "ɑ"}
_PLAIN |= {"Q": "O", "T": "t", "ɪə": "i"}
_PLAIN |= {"'": "ˈ", **dict.fromkeys("ɚɜɐᵻɪᵊ", "ə"), **dict.fromkeys("ːˌɹj01", "")}
_SOUND = re.compile("|".join(sorted(_PLAIN, key=len, reverse=True)))
_VOWELS = "AIWOYæɑɛəiuʊʌeo"


def _rows(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file, delimiter="\t")


def _plain(ipa: str) -> tuple[str, int]:
    """The sounds, and how many vowels come before the main stress."""
    sounds = _SOUND.sub(lambda match: _PLAIN[match[0]], ipa)
    before, mark, _ = sounds.partition("ˈ")
    return sounds.replace("ˈ", ""), sum(sound in _VOWELS for sound in before) if mark else 0


def _distance(ipa: str, other_ipa: str) -> tuple[int, int]:
    """Stress counts most. Weak vowels, on which transcribers differ, only break a tie."""
    (sounds, stress), (other, other_stress) = _plain(ipa), _plain(other_ipa)
    strong = Indel.distance(sounds.replace("ə", ""), other.replace("ə", ""))
    return 5 * (stress != other_stress) + strong, Indel.distance(sounds, other)


def nearest(ipa: str, transcriptions: dict[str, str]) -> str | None:
    """The label of the nearest transcription, or None for a tie."""
    distances = {label: _distance(ipa, other) for label, other in transcriptions.items()}
    best = [label for label in distances if distances[label] == min(distances.values())]
    return best[0] if len(best) == 1 else None


def sounds_at(sentence: str, at: int, homograph: str, voice: str, transcribe: Transcriber) -> str:
    """The sounds of the word at a character, or nothing if it is not said."""
    for segment in preview(sentence, voice, True, None):
        for index, word in enumerate(segment.words):
            if word.start <= at < word.end:
                phonemes = transcribe(segment, voice)
                span = phonemes.spans[index]
                sounds = phonemes.symbols[span.start : span.stop].replace(" ", "")
                before, _, after = word.spoken.lower().partition(homograph)
                head, tail = (_length(rest, voice, transcribe) for rest in (before, after))
                return sounds[head : len(sounds) - tail]
    return ""


def _length(text: str, voice: str, transcribe: Transcriber) -> int:
    """How many symbols belong to the rest of a compound, such as "-free" in "lead-free"."""
    if not re.search(r"\w\w", text):
        return 0
    return len(transcribe(Segment((Word(text, text, 0, 0),)), voice).symbols.replace(" ", ""))


def main(
    folder: Annotated[Path, typer.Argument(help="The folder that holds wordids.tsv.")],
    split: Annotated[str, typer.Option(help="eval or train")] = "eval",
    voice: Annotated[str, typer.Option(help="en-us or en-gb")] = "en-us",
    phonemizer: Annotated[Literal["piper", "kokoro", "espeak-alone"], typer.Option()] = "piper",
    show_errors: bool = False,
) -> None:
    logging.disable(logging.WARNING)
    transcriptions: dict[str, dict[str, str]] = defaultdict(dict)
    for row in _rows(folder / "wordids.tsv"):
        transcriptions[row["homograph"]][row["wordid"]] = row["pronunciation"]
    total, right = Counter[str](), Counter[str]()
    for row in (row for path in sorted((folder / split).glob("*.tsv")) for row in _rows(path)):
        word, label, sentence = row["homograph"], row["wordid"], row["sentence"]
        at = len(sentence.encode()[: int(row["start"])].decode(errors="ignore"))
        try:
            ipa = sounds_at(sentence, at, word, voice, _TRANSCRIBERS[phonemizer])
        except WorkbenchError:  # too much of it is in another script
            ipa = ""
        is_right = bool(ipa) and nearest(ipa, transcriptions[word]) == label
        total[label] += 1
        right[label] += is_right
        if show_errors and not is_right:
            print(label, ipa, f"{sentence[:at]}*{sentence[at:]}", sep="\t")
    if not total:
        raise typer.BadParameter(f"{folder / split} has no sentences.")
    figures = {
        "sentences": total.total(),
        "accuracy": right.total() / total.total(),
        "mean_accuracy_by_label": sum(right[label] / total[label] for label in total) / len(total),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    typer.run(main)
