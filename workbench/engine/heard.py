"""How much of a request's text a listener has heard, given how much audio was played."""

from array import array
from bisect import bisect_right

import regex

from workbench.audio.chunk import AudioChunk
from workbench.engine.text_input import Transcript

_UNFINISHED_WORD = regex.compile(r"(?r)\s*[^\s\p{Han}\p{Hiragana}\p{Katakana}]*\Z")


class HeardText:
    """A word is heard once half of it has been played. It keeps 16 bytes for each word."""

    def __init__(self, transcript: Transcript, chars_per_s: float) -> None:
        """`chars_per_s` is above 0 for a model that times its words only after their audio."""
        self._transcript, self._chars_per_s = transcript, chars_per_s
        self._middles_s, self._end_chars = array("d"), array("q")
        self.audio_s = 0.0
        self._untimed_from_s = 0.0  # where the speech starts whose words have not come yet

    def add(self, chunk: AudioChunk) -> None:
        for word in chunk.words:
            self._end_chars.append(word.end_char)
            self._middles_s.append((word.start_s + word.end_s) / 2)
        self.audio_s += chunk.duration_s
        if self._chars_per_s and chunk.words:
            self._untimed_from_s = chunk.words[-1].end_s
        elif self._chars_per_s and not chunk.samples.any():  # a pause
            self._untimed_from_s += chunk.duration_s

    def at(self, played_s: float) -> str:
        count = bisect_right(self._middles_s, played_s)
        end = self._end_chars[count - 1] if count else 0
        text = self._transcript.between(0, end)
        untimed_s = min(played_s, self.audio_s) - self._untimed_from_s
        if (chars := int(untimed_s * self._chars_per_s)) <= 0:
            return text
        more = self._transcript.between(end, end + chars + 1)
        return text + (_UNFINISHED_WORD.sub("", more, 1) if len(more) > chars else more.rstrip())
