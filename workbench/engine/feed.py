"""A request's text, on its way from the caller to the model."""

import threading
from collections import deque

from workbench.engine.signals import Signal
from workbench.text.segmenter import Segmenter, check_length, empty_text, is_blank
from workbench.text.segments import Segment, TextRules

_SLICE_CHARS = 128  # text is cut lazily, so a book starts as soon as a sentence does
_SEGMENTS_AHEAD = 16
_CHARS_A_TURN = 1024  # so that a long stretch with nothing to say holds nobody else up


class TextFeed:
    """One thread pushes, and the engine's loop takes. Either may do the cutting."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter = segmenter
        self._lock = threading.Lock()
        self._pieces: deque[str] = deque()
        self._position = 0  # in the first piece
        self._has_text = False
        self._all_cut = False
        self.segments: deque[Segment] = deque()
        self.is_open = True
        self.received_chars = 0
        self.cut_chars = 0  # handed to the segmenter
        self.committed_chars = 0  # in segments, so that their reading is settled
        self.taken_chars = 0
        self.room = Signal()
        self.warnings = segmenter.warnings

    @classmethod
    def ended(cls) -> "TextFeed":
        """For a request that is given no text to speak."""
        feed = cls(Segmenter(TextRules("en", 1)))
        feed.is_open, feed._all_cut = False, True
        return feed

    @property
    def exhausted(self) -> bool:
        return self._all_cut and not self.segments

    @property
    def longest_segment_chars(self) -> int | None:
        """If all of the text has been cut."""
        return max((len(s.text) for s in self.segments), default=None) if self._all_cut else None

    def push(self, piece: str, *, last: bool = False) -> None:
        with self._lock:
            check_length(self.received_chars + len(piece))
            self._has_text = self._has_text or not is_blank(piece)
            if last and not self._has_text:
                raise empty_text()
            if piece:
                self._pieces.append(piece)
            self.received_chars += len(piece)
            self.is_open = not last
            self._cut(1 if len(piece) > _SLICE_CHARS else _SEGMENTS_AHEAD)

    def take(self) -> None:
        """Drop the first segment, which the model has taken in, and cut the next."""
        with self._lock:
            segment = self.segments.popleft()
            if segment.words:
                self.taken_chars = segment.words[-1].end
            self._cut(1)
        self.room.fire()

    def _cut(self, wanted: int) -> None:
        until_chars = self.cut_chars + _CHARS_A_TURN
        while self._pieces and len(self.segments) < wanted and self.cut_chars < until_chars:
            text = self._pieces[0][self._position : self._position + _SLICE_CHARS]
            self._position += len(text)
            if self._position == len(self._pieces[0]):
                self._pieces.popleft()
                self._position = 0
            self.cut_chars += len(text)
            self._commit(self._segmenter.feed(text))
        if self._pieces and not self.segments:
            self.segments.append(Segment())  # taking it cuts some more
        if not (self._pieces or self.is_open or self._all_cut):
            self._commit(self._segmenter.feed("", last=True))
            self.committed_chars = self.received_chars
            self._all_cut = True

    def _commit(self, segments: list[Segment]) -> None:
        self.segments.extend(segments)
        for segment in segments:
            if segment.words:
                self.committed_chars = segment.words[-1].end
