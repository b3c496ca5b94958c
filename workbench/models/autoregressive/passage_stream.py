"""How an autoregressive model's stream gathers text into passages, and counts their work."""

import sys
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from workbench.audio.chunk import AudioChunk, Samples
from workbench.models.autoregressive.passage import (
    MAX_PASSAGE_LENGTH,
    Passage,
    StepOutput,
    frame_cap,
    text_length,
)
from workbench.models.contract import Runner, Stream, Usage
from workbench.models.kernels.attention import PAGE
from workbench.models.layers.packing import round_up
from workbench.models.options import SpeechOptions
from workbench.text.segments import Boundary, Segment, TextRules, Word


class PassageStream(Stream):
    """A request's passages. The first is being spoken, and the last may still be taking words.

    Each segment is a passage, unless the text rules are `by_word`. Words are then gathered into
    passages.
    """

    # A passage ends with the first sentence past the target.
    max_length, target_length = (MAX_PASSAGE_LENGTH, 400)
    max_kv_tokens: int  # the longest prompt plus its most steps
    max_passage_frames = sys.maxsize  # the model's own limit, if it has one
    cached_rows = 0  # of its prompts, which come as keys and values and need no prefill
    delay_steps = 0  # the most steps of a passage that complete no frame
    lookahead_frames = 0  # frames that the vocoder must see beyond those that it decodes

    def __init__(
        self, runner: Runner[Any], rules: TextRules, options: SpeechOptions, is_dummy: bool
    ) -> None:
        self.runner, self.text_rules, self.is_dummy = runner, rules, is_dummy
        self._max_frames = options.max_frames
        self.passages: deque[Passage] = deque()
        self.steps = self.frames = self.text_tokens = self.samples = 0  # over all passages

    @abstractmethod
    def tokenize(self, passage: Passage) -> None:
        """Set the passage's `tokens`. It is called after each word, and when the passage closes.

        When it `is_closed`, also add its number of tokens to `text_tokens`.
        """

    @abstractmethod
    def prompt_rows(self, passage: Passage) -> int:
        """Count the rows that `prompt` will give, or give an upper bound."""

    def can_start(self, passage: Passage) -> bool:
        """Say whether the passage has enough text for its prompt."""
        return passage.is_closed

    def steps_with_text(self, passage: Passage) -> int:
        """Count the steps that an open passage has text for, in a model that streams its text."""
        return 0

    def cap(self, passage: Passage) -> int:
        """Give the passage's most frames. The number must not grow once the passage can start."""
        length = passage.closed_length if passage.is_closed else self.max_length
        cap = frame_cap(length, self.runner.spec.frame_s, self.is_dummy)
        return min(cap, self.max_passage_frames)

    def state_bytes(self, passage: Passage) -> int:
        """Count the bytes that the passage holds, apart from its KV pages."""
        return 0

    @property
    def wants_text(self) -> bool:
        """It stops at two closed passages, even if the word that closed one has opened a third."""
        return not self.is_cut_short and (len(self.passages) < 2 or not self.passages[1].is_closed)

    @contextmanager
    def rollback_text_on_error(self) -> Iterator[None]:
        """Undo any `add` inside the block, if the block raises."""
        passages, text_tokens = self.passages.copy(), self.text_tokens
        fields = [vars(passage) | {"words": [*passage.words]} for passage in passages]
        try:
            yield
        except Exception:
            self.passages, self.text_tokens = passages, text_tokens
            for passage, before in zip(passages, fields, strict=True):
                passage.__dict__ = before
            raise

    def add(self, segment: Segment) -> None:
        """Add a segment's words to the passages."""
        for word in segment.words:
            self._add_word(word)
        if not self.text_rules.by_word:
            self.close_passage()

    def _add_word(self, word: Word) -> None:
        gathers = self.text_rules.by_word
        before = self.passages[-1].text if self.passages else ""
        if gathers and text_length(before) + 1 + text_length(word.spoken) > self.max_length:
            self.close_passage()
        if not self.passages or self.passages[-1].is_closed:
            self.passages.append(Passage())
        (passage := self.passages[-1]).add(word)
        if (
            gathers
            and word.boundary is Boundary.SENTENCE
            and text_length(passage.text) >= self.target_length
        ):
            self.close_passage()
        elif gathers:
            self.tokenize(passage)

    def close_passage(self) -> None:
        """End the text of the last passage, for a family whose `add` divides text its own way."""
        if self.passages and not (passage := self.passages[-1]).is_closed:
            passage.is_closed = True
            self.tokenize(passage)

    def flush(self) -> None:
        if self.passages and not self.passages[-1].is_closed:
            self.close_passage()
            self.settle()

    def accept(self, output: StepOutput) -> None:
        """Store the output of a successful step in the first passage."""
        passage = self.passages[0]
        assert passage.sequence
        passage.sequence.length += 1
        passage.steps, self.steps = passage.steps + 1, self.steps + 1
        passage.state, passage.is_generated = output.state, output.is_last
        if output.frame is not None:
            passage.frames.append(output.frame)
            self.frames += 1
        self.settle()

    def accept_audio(self, frames: int, samples: Samples, vocoder: object) -> AudioChunk:
        """Count that many of the first passage's frames as vocoded, and give their chunk."""
        passage, rate = self.passages[0], self.runner.sample_rate
        if passage.start_s is None:
            passage.start_s = self.samples / rate
        passage.vocoder, passage.vocoded = vocoder, passage.vocoded + frames
        self.samples += len(samples)
        self.settle()
        is_over = passage not in self.passages and not self.is_cut_short
        words = passage.word_times(passage.start_s, self.samples / rate) if is_over else ()
        return AudioChunk(samples, rate, words)

    def settle(self) -> None:
        """End the first passage if it has met a limit, and release what it no longer needs."""
        if not self.passages:
            return
        passage = self.passages[0]
        if self.frames == self._max_frames:
            self.is_cut_short = passage.is_generated = passage.is_closed = True
            while len(self.passages) > 1:
                self.passages.pop()
        elif not passage.is_generated and self._steps_left(passage) <= 0:
            passage.is_generated, self.has_run_on = True, not self.is_dummy
        if passage.is_generated and passage.sequence:
            self._release_sequence(passage)
        if passage.is_generated and passage.is_closed and passage.vocoded == len(passage.frames):
            self._release(self.passages.popleft())

    def _steps_left(self, passage: Passage) -> int:
        cap = self.cap(passage)
        return cap + self.delay_steps - passage.steps if len(passage.frames) < cap else 0

    @property
    def to_prefill(self) -> int:
        if not self.passages or (passage := self.passages[0]).is_generated:
            return 0
        if passage.sequence:
            return passage.sequence.to_prefill
        return self.prompt_rows(passage) - self.cached_rows if self.can_start(passage) else 0

    @property
    def to_generate(self) -> int:
        passage = self.passages[0] if self.passages else None
        if not (passage and passage.sequence) or passage.sequence.to_prefill:
            return 0
        if passage.is_closed:
            return self._steps_left(passage)
        return self.steps_with_text(passage) - passage.steps

    @property
    def to_vocode(self) -> int:
        if not self.passages:
            return 0
        passage = self.passages[0]
        ready = len(passage.frames) - passage.vocoded
        if passage.is_generated:
            return ready
        # Word times go with the last chunk, so a frame is held back once the end may be near.
        may_end = passage.is_closed and len(passage.frames) > 1
        return max(0, ready - (self.lookahead_frames or (1 if may_end else 0)))

    @property
    def kv_needed(self) -> int:
        """It is above zero until the passage is vocoded, to keep the vocoder's state reserved."""
        if not self.passages or not self.can_start(passage := self.passages[0]):
            return 0
        tokens = self.prompt_rows(passage) + self.cap(passage) + self.delay_steps
        return self._reservation(0 if passage.is_generated else tokens)

    @property
    def kv_most(self) -> int:
        return self._reservation(self.max_kv_tokens)

    @property
    def kv_tokens(self) -> int:
        sequence = self.passages[0].sequence if self.passages else None  # no other has begun
        return sequence.length if sequence else 0

    @property
    def held_bytes(self) -> int:
        kv_bytes = self.kv_tokens * self.runner.spec.token_bytes
        return kv_bytes + sum(map(self.state_bytes, self.passages))

    @property
    def usage(self) -> Usage:
        return Usage(self.text_tokens, self.frames)

    def close(self) -> None:
        while self.passages:
            self._release(self.passages.pop())

    def _reservation(self, tokens: int) -> int:
        return round_up(max(1, tokens), PAGE)

    def _release_sequence(self, passage: Passage) -> None:
        passage.sequence = None

    def _release(self, passage: Passage) -> None:
        self._release_sequence(passage)
        passage.vocoder = None
