"""A request's text, on its way from the caller to the model."""

import threading
from collections import deque

from workbench.engine.notifier import Notifier
from workbench.text.flush import Flush
from workbench.text.segmenter import Segmenter, check_length, empty_text, is_blank
from workbench.text.segments import Segment, TextRules

_SLICE_CHARS = 128  # text is segmented lazily, so a book starts as soon as a sentence does
_SEGMENTS_AHEAD = 16
_CHARS_A_CALL = 1024  # so that a long stretch with nothing to say delays no other request
FLUSHED = Segment()  # it stands where the caller flushed, and is told apart by its identity


class TextQueue:
    """One thread pushes, and the engine's loop takes. Either may run the segmenter."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter = segmenter
        self._lock = threading.Lock()
        self._pieces: deque[str] = deque()
        self._position = 0  # in the first piece
        self._has_text = False
        self._is_all_fed = False
        self._owes_flush = False
        self.segments: deque[Segment] = deque()
        self.is_open = True
        self.received_chars = 0
        self.segmented_chars = 0
        self.committed_chars = 0  # in segments, so that their reading is settled
        self.taken_chars = 0
        self.taken = Notifier()
        self.warnings = segmenter.warnings

    @classmethod
    def ended(cls) -> "TextQueue":
        """For a request that is given no text to speak."""
        queue = cls(Segmenter(TextRules("en", 1)))
        queue.is_open, queue._is_all_fed = False, True
        return queue

    @property
    def _is_all_segmented(self) -> bool:
        return self._is_all_fed and not self._segmenter.is_waiting

    @property
    def is_exhausted(self) -> bool:
        return self._is_all_segmented and not self.segments

    @property
    def longest_segment_chars(self) -> int | None:
        """None until all of the text has been segmented."""
        return (
            max((len(s.text) for s in self.segments), default=None)
            if self._is_all_segmented
            else None
        )

    def push(self, piece: str, *, last: bool = False) -> None:
        with self._lock:
            check_length(self.received_chars + len(piece))
            self._has_text = self._has_text or not is_blank(piece)
            if last and not self._has_text:
                raise empty_text()
            if piece or isinstance(piece, Flush):
                self._pieces.append(piece)
            self.received_chars += len(piece)
            self.is_open = not last
            self._segment(1 if len(piece) > _SLICE_CHARS else _SEGMENTS_AHEAD)

    def take(self) -> None:
        """Drop the first segment, which the model has taken in, and make the next."""
        with self._lock:
            segment = self.segments.popleft()
            if segment.words:
                self.taken_chars = segment.words[-1].end
            self._segment(1)
        self.taken.notify()

    def resume(self, rules: TextRules) -> None:
        """Go on after a change of delivery, with the rules of the new voice."""
        with self._lock:
            self._commit(self._segmenter.resume(rules))
            self._segment(1)
        self.taken.notify()

    def _segment(self, wanted: int) -> None:
        until_chars = self.segmented_chars + _CHARS_A_CALL
        while not self._segmenter.is_waiting:
            if self._owes_flush:
                self._owes_flush = False
                self.committed_chars = self.segmented_chars
                self.segments.append(FLUSHED)
            elif not self._pieces and not (self.is_open or self._is_all_fed):
                self._commit(self._segmenter.feed("", last=True))
                self._is_all_fed = True
            elif not self._pieces or len(self.segments) >= wanted:
                break
            elif self.segmented_chars < until_chars:
                self._feed_slice()
            else:
                if not self.segments:
                    self.segments.append(Segment())  # an empty one: taking it segments some more
                break
        if self._is_all_segmented:
            self.committed_chars = self.received_chars

    def _feed_slice(self) -> None:
        piece = self._pieces[0]
        text = piece[self._position : self._position + _SLICE_CHARS]
        self._position += len(text)
        if self._position == len(piece):
            self._pieces.popleft()
            self._position = 0
        self.segmented_chars += len(text)
        self._owes_flush = isinstance(piece, Flush)
        self._commit(self._segmenter.flush() if self._owes_flush else self._segmenter.feed(text))

    def _commit(self, segments: list[Segment]) -> None:
        self.segments.extend(segments)
        for segment in segments:
            if segment.words:
                self.committed_chars = segment.words[-1].end
