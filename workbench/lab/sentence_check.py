"""Has Whisper check speech sentence by sentence as it is made, in constant memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from workbench.audio.chunk import AudioChunk, Samples, WordTime
from workbench.audio.filters import StreamFilter
from workbench.lab.transcription import SAMPLE_RATE, Whisper
from workbench.lab.word_match import sounds_different, with_numbers_as_typed
from workbench.text.segments import join_words, primary_language

_LONGEST_S = 25.0  # a longer sentence is checked in parts, since Whisper takes 30 s at once
_MARGIN_S = 0.5  # of audio before a sentence's first word, and after its last
_PAUSE_S = 5.0  # after so long with no word, what was said is checked
_KEPT_S = 180.0  # some models time a passage's words only when it ends
_LATE_S = 1.0  # a word that comes so long after its audio is one of those


@dataclass(frozen=True, slots=True)
class Doubt:
    """A sentence that Whisper heard otherwise than it was typed."""

    start_s: float
    end_s: float
    start_char: int
    end_char: int
    text: str
    heard: str


class SentenceCheck:
    """Checks one speech. `sentences` and `doubts` are complete once `watch` has ended."""

    def __init__(self, whisper: Whisper, language: str, pronunciations: Mapping[str, str]) -> None:
        self._whisper, self._language, self._pronunciations = whisper, language, pronunciations
        self.sentences = 0
        self.doubts: list[Doubt] = []
        self._audio: deque[Samples] = deque()
        self._first = self._end = self._rate = 0  # the first two count samples of the speech
        self._words: list[WordTime] = []
        self._checked_s = 0.0

    def watch(self, chunks: Iterable[AudioChunk]) -> Iterator[AudioChunk]:
        """Give the chunks on unchanged."""
        for chunk in chunks:
            yield chunk
            self._add(chunk)
        self._check(np.inf)

    def _add(self, chunk: AudioChunk) -> None:
        self._rate, chunk_s = chunk.sample_rate, self._end / chunk.sample_rate
        self._audio.append(chunk.samples)
        self._end += len(chunk.samples)
        # Late times are estimates, and too rough to cut at. Such a passage is checked whole.
        is_late = bool(chunk.words) and chunk.words[0].start_s < chunk_s - _LATE_S
        for index, word in enumerate(chunk.words):
            if self._words and (index == 0 if is_late else self._starts_anew(word)):
                self._check((self._words[-1].end_s + word.start_s) / 2)
            self._words.append(word)
        end_s = self._end / self._rate
        if self._words and end_s - self._words[-1].end_s > _PAUSE_S:
            self._check(np.inf)
        needed = max(self._checked_s, end_s - _KEPT_S) * self._rate
        while self._audio and self._first + len(self._audio[0]) < needed:
            self._first += len(self._audio.popleft())

    def _starts_anew(self, word: WordTime) -> bool:
        """The end of `"Who?" he asked` stays with its start, since Whisper needs the context."""
        is_new = self._words[-1].ends_sentence and not word.text[:1].islower()
        return is_new or word.end_s - self._words[0].start_s > _LONGEST_S

    def _check(self, until_s: float) -> None:
        if not (words := self._words):
            return
        first, last, self._words = words[0], words[-1], []
        start_s = max(self._checked_s, first.start_s - _MARGIN_S)
        self._checked_s = min(until_s, last.end_s + _MARGIN_S)
        text = join_words(word.text for word in words)
        heard = self._transcribe(start_s, self._checked_s)
        self.sentences += 1
        if self._is_doubtful(text, heard):
            times = round(first.start_s, 2), round(last.end_s, 2)
            self.doubts.append(Doubt(*times, first.start_char, last.end_char, text, heard))

    def _transcribe(self, start_s: float, end_s: float) -> str:
        start, stop = (max(0, round(s * self._rate) - self._first) for s in (start_s, end_s))
        resampler = StreamFilter(self._rate, SAMPLE_RATE, 1, limits_peaks=False)
        parts = resampler.add(np.concatenate(self._audio)[start:stop]), resampler.drain()
        return self._whisper.transcribe(np.concatenate(parts), primary_language(self._language))

    def _is_doubtful(self, text: str, heard: str) -> bool:
        said, written = (
            self._whisper.words(each, self._language, self._pronunciations)
            for each in (text, with_numbers_as_typed(heard, text))
        )
        return sounds_different(said, written, self._language)
