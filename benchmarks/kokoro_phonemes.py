"""How many words get other phonemes than misaki, Kokoro's own phonemizer, gives them.

misaki's tagger needs spaCy's en_core_web_sm, so it runs in another environment, which has
`misaki[en]==0.9.4`. Both sides get our spoken text, so that numbers are spelled alike.
"""

import json
import logging
import re
import subprocess
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks.kokoro_files import kokoro_voices
from workbench import Engine, WorkbenchError
from workbench.models.families.kokoro.model import HUB_ID
from workbench.models.families.kokoro.phonemes import to_phoneme_ids
from workbench.models.loading import hub
from workbench.text.preview import preview
from workbench.text.segments import Segment

_REFERENCE = Path(__file__).with_name("misaki_reference.py")
_VOICES = {"en-us": "af_heart", "en-gb": "bf_emma"}
_NOT_A_SOUND = re.compile(r"\W")
_WITHOUT_STRESS_OR_WEAK_VOWELS = str.maketrans("ᵊᵻɐɪ", "əəəə", "ˈˌ")


def read_segments(path: Path, language: str) -> Iterator[Segment]:
    for line in path.read_text(encoding="utf-8").splitlines():
        with suppress(WorkbenchError):  # a blank line, or one in another script
            yield from (segment for segment in preview(line, language, True, None) if segment.words)


def ours(segments: Sequence[Segment], language: str) -> Iterator[str]:
    """Each word's phonemes, from the ids that the model would get."""
    vocabulary = json.loads(hub.fetch(HUB_ID, "tokenizer.json").read_bytes())["model"]["vocab"]
    symbols = {number: symbol for symbol, number in vocabulary.items()}
    for segment in segments:
        for part in to_phoneme_ids(segment, language, vocabulary):
            yield from ("".join(symbols[part.ids[i]] for i in span) for span in part.spans.values())


def misakis(segments: Sequence[Segment], language: str, python: Path) -> Iterator[str]:
    """Each word's phonemes: those of the tokens that start in it."""
    texts = [" ".join(word.spoken for word in segment.words) for segment in segments]
    answer = subprocess.check_output(
        [python, "-I", _REFERENCE, language], input=json.dumps(texts), text=True
    )
    for segment, tokens in zip(segments, json.loads(answer), strict=True):
        ends = [*accumulate(len(word.spoken) + 1 for word in segment.words)]
        words, position = [""] * len(ends), 0
        for text, phonemes in tokens:
            words[bisect_right(ends, position)] += phonemes
            position += len(text)
        yield from words


def differs(first: str, second: str) -> bool:
    """Whether they differ in more than stress and the choice among ə, ᵊ, ᵻ, ɐ and ɪ."""
    return len({each.translate(_WITHOUT_STRESS_OR_WEAK_VOWELS) for each in (first, second)}) > 1


def word_error_rate(segments: Sequence[Segment], language: str, count: int) -> float:
    """Whisper's, on evenly spaced sentences that have no number or abbreviation to respell."""
    from benchmarks.listening import Listener

    texts = [s.text for s in segments if all(word.spoken == word.typed for word in s.words)]
    texts = texts[:: max(1, len(texts) // count)][:count]
    with Engine("kokoro", voice=_VOICES[language], voices_dir=kokoro_voices()) as engine:
        return Listener()(texts, [engine.speak(text, seed=0).result() for text in texts])


def main(
    text: Annotated[Path, Argument(help="English text, with a sentence on each line.")],
    python: Annotated[Path, Option(help="The Python of misaki's environment.")],
    show: Annotated[int, Option(help="List this many of the commonest differences.")] = 10,
    listen: Annotated[int, Option(help="Have Whisper check this many sentences.")] = 0,
) -> None:
    logging.disable(logging.WARNING)  # about each line that has no words
    for language in _VOICES:
        segments = [*read_segments(text, language)]
        words = [word.spoken for segment in segments for word in segment.words]
        sides = ours(segments, language), misakis(segments, language, python)
        rows = [
            [_NOT_A_SOUND.sub("", each) for each in row] for row in zip(words, *sides, strict=True)
        ]
        unequal = sum(first != second for _, first, second in rows)
        different = Counter(" ".join(row) for row in rows if differs(*row[1:]))
        print(
            f"{language}: of {len(rows):,} words, {different.total() / len(rows):.2%} differ "
            f"beyond stress and weak vowels, and {unequal / len(rows):.2%} differ at all"
        )
        for row, count in different.most_common(show):
            print(f"{count:>6}  {row}")
        if listen:
            print(f"Whisper's word error rate: {word_error_rate(segments, language, listen):.2%}")


if __name__ == "__main__":
    typer.run(main)
