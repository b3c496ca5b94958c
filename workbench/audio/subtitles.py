"""Word times as SubRip or WebVTT subtitles, which show the text as it was typed."""

import html
import re
import textwrap
from collections.abc import Iterable

from workbench.audio.chunk import WordTime
from workbench.text.segments import join_words

SUBTITLE_FORMATS = (".srt", ".vtt")
_LINE_CHARS = 42
_CUE_CHARS = 76  # fits in two lines, wherever they wrap
_CUE_S = 7.0
_GAP_S = 0.8
_CLAUSE_END = re.compile(r"[,;:—，；：]\W*$")
# SubRip has no escapes, and players obey what looks like a tag, a style or a timing line.
_SRT_MARKUP = re.compile(r"<(?=[\w/])|\{(?=\\)|--(?=>)")


class Subtitles:
    """Takes words as they are spoken, and gives the text of the file piece by piece."""

    def __init__(self, suffix: str) -> None:
        self._is_vtt = suffix.lower() == ".vtt"
        self._unsent = "WEBVTT\n\n" if self._is_vtt else ""
        self._cue: list[WordTime] = []
        self._count = 0

    def add(self, words: Iterable[WordTime], *, last: bool = False) -> str:
        for word in words:
            if self._cue and self._is_full(word):
                self._end_cue()
            self._cue.append(word)
            is_long = len(self._text()) > _CUE_CHARS / 2
            if word.ends_sentence or (is_long and _CLAUSE_END.search(word.text)):
                self._end_cue()
        if last and self._cue:
            self._end_cue()
        text, self._unsent = self._unsent, ""
        return text

    def _text(self) -> str:
        return join_words(word.text for word in self._cue)

    def _is_full(self, word: WordTime) -> bool:
        return (
            len(self._text()) + 1 + len(word.text) > _CUE_CHARS
            or word.end_s - self._cue[0].start_s > _CUE_S
            or word.start_s - self._cue[-1].end_s > _GAP_S
        )

    def _end_cue(self) -> None:
        start_ms, end_ms = round(self._cue[0].start_s * 1000), round(self._cue[-1].end_s * 1000)
        text = "\n".join(textwrap.wrap(self._text(), _LINE_CHARS, break_on_hyphens=False))
        self._cue = []
        if text and end_ms > start_ms:
            self._count += 1
            times = f"{self._time(start_ms)} --> {self._time(end_ms)}"
            self._unsent += f"{self._count}\n{times}\n{self._escape(text)}\n\n"

    def _escape(self, text: str) -> str:
        if self._is_vtt:
            return html.escape(text, quote=False)
        return _SRT_MARKUP.sub("\\g<0>\u2060", text)  # an invisible word joiner

    def _time(self, ms: int) -> str:
        clock = f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}"
        return f"{clock}{'.' if self._is_vtt else ','}{ms % 1000:03}"
