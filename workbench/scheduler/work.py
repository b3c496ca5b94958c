"""What the scheduler is told about models and requests.

Work is counted in units: characters of text in conditioning, and frames in the other two phases.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

CHARS_PER_S = 15.0  # of ordinary speech; estimates audio that is not yet conditioned
MAX_UNREAD_S = 20.0  # a request pauses while its reader is this far behind
SHORT_TEXT_S = 30.0  # of audio; a request with more than this to come is long
IDLE_TEXT_S = 3.0  # open text is idle once it has given the model nothing to do for this long


class Phase(StrEnum):
    """The kinds of step: text goes in, frames are made, and frames become audio."""

    CONDITIONING = "conditioning"
    GENERATION = "generation"
    VOCODER = "vocoder"


@dataclass(frozen=True, slots=True)
class BatchLimits:
    """The largest step of one phase."""

    max_requests: int
    max_units: int
    max_units_each: int  # 1 makes generation autoregressive
    context_units: int = 0  # what each request costs on top of its own units
    is_divisible: bool = True  # false where generation must take a whole segment at once
    sizes: tuple[int, ...] = ()  # if any, a batch is cut down to one of these where it can be


@dataclass(frozen=True, slots=True)
class KvPoolSpec:
    """A runner's KV cache."""

    tokens: int
    token_bytes: int
    sequences: int


@dataclass(slots=True, eq=False)
class RunnerSpec:
    """One set of weights. Requests can share a batch only if they share this object."""

    model: str
    frame_s: float
    frame_multiple: int  # chunk sizes that the vocoder is efficient at
    limits: Mapping[Phase, BatchLimits]  # they change with the memory budget
    pool: KvPoolSpec | None = None
    speaks: bool = True  # false for a language model
    workers: int = 0  # if it is elastic: its requests run unbatched, on so many threads
    audio_bytes_per_s: int = 0  # of unread audio that counts against the budget
    first_frames: int = 0  # if any, the first chunk of a request that runs alone
    starts_early: bool = False  # its device can run the next step while this one is applied

    @property
    def token_bytes(self) -> int:
        return self.pool.token_bytes if self.pool else 0

    @property
    def is_autoregressive(self) -> bool:
        return self.limits[Phase.GENERATION].max_units_each == 1


@dataclass(slots=True)  # each step makes one for each request, and a frozen one is slow to make
class Backlog:
    """The work that one request could do now."""

    to_condition: int = 0  # the next segment, or the next part of a prompt
    to_generate: int = 0
    to_vocode: int = 0
    remaining_s: float = 0.0  # an estimate of the audio to come from the text that it has
    held_bytes: int = 0  # of its segment's state. With any, it cannot be made to wait for memory
    needed_bytes: int = 0  # the worst case of its segment, which must be set aside
    kv_needed: int = 0  # tokens of the pool that its next step must have set aside
    kv_tokens: int = 0  # in use
    is_text_open: bool = False  # more text may come
    decodes_whole: bool = False  # its segments need many times the usual memory
    is_changing_voice: bool = False  # it has text, and waits for the stream that will speak it
