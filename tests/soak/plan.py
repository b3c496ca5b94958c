"""Who asks for what, through which route, and what goes wrong for them. It follows from a seed."""

import itertools
import random
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.lab.prompts import PROMPTS
from workbench.scheduler.work import Phase

# Only this much of a seed reaches a model, so the rest can carry a call's ticket to the host.
SEED_SPAN = 2**64
OVERLOAD = 5  # times the capacity
TROUBLE_SEED = 404  # marks the requests of `troubles.py`, which have no ticket
HANDLES = 1024  # the server's limit on open files
SPOOLED_S = 600  # its limit on spooled audio


class Script(NamedTuple):
    model: str
    voice: str
    text: str
    seed: int


_BOATS, _RAIN = (
    "The boats lay still. Then the wind turned.",
    "It rained all soak, and we stayed in.",
)
_LJ, _JOHN = "en_US-ljspeech-medium", "en_US-john-medium"
# Each differs from another in one thing alone, so that any mix-up changes the audio.
SHORT = (
    Script("piper", _LJ, _BOATS, 1),
    Script("piper", _LJ, _BOATS, 2),
    Script("piper", _LJ, _RAIN, 1),
    Script("piper", _JOHN, _RAIN, 1),
    Script("kokoro", "af_heart", _RAIN, 1),
    Script("kokoro", "am_michael", _RAIN, 1),
)
_WEIGHTS = (4, 4, 4, 4, 1, 1)  # Kokoro would otherwise take nearly all of the time
# It has more audio than a stalled reader's buffers and the engine's lead hold together.
LONG = Script("piper", _LJ, " ".join(PROMPTS * 3)[:850].rpartition(". ")[0] + ".", 3)
SCRIPTS = (*SHORT, LONG)

AFTER_AUDIO = "mid-speech"
_MOMENTS = (*Phase, AFTER_AUDIO)  # a phase means its steps before the first audio
HANG_UPS = {f"hang-up in {moment}": moment for moment in _MOMENTS}
FAILURES = {f"failure in {moment}": moment for moment in _MOMENTS}
LEAVERS = (*HANG_UPS, "hang-up at any time")
STALLS = ("stall and go on", "stall for good")
UNENDING = ("text without end", "text that falls silent")
KINDS = ("whole", "burst", "bad input", *LEAVERS, *FAILURES, *STALLS, *UNENDING)
_CODECS = ("mp3", "opus", "aac", "flac", "wav")
ROUTES = ("http", "sse", "omni")  # and the page, which takes one call at a time


@dataclass
class Call:
    """One request: what was asked, what its client got, and what the engine recorded of it."""

    ticket: int
    route: str
    script: Script
    chance: float  # from 0 to 1, for whatever else its kind leaves open
    endings: list[str] = field(default_factory=list)  # audio, error, refused, cut or left
    error: str = ""
    num_samples: int = 0
    mismatch: str = ""  # how its audio differs from its script's
    serial: int | None = None
    landed: bool = False  # the host saw its hang-up or failure inside a step of the right phase

    @property
    def kind(self):
        return kind_of(self.ticket)

    @property
    def seed(self):
        return self.script.seed + SEED_SPAN * self.ticket

    @property
    def format(self):
        """Only `pcm` can be compared with a reference. The rest are there to leave a codec open."""
        is_coded = self.route != "page" and self.kind == f"hang-up in {AFTER_AUDIO}"
        return _CODECS[int(self.chance * len(_CODECS))] if is_coded else "pcm"

    def __str__(self):
        return f"call {self.ticket} ({self.kind}, {self.route}, {self.script.voice})"


def kind_of(ticket):
    return KINDS[ticket % len(KINDS)]


class Dealer:
    def __init__(self, seed):
        self._rng, self._numbers = random.Random(seed), itertools.count(1)

    def call(self, kind, route=None, script=None):
        rng, ticket = self._rng, next(self._numbers) * len(KINDS) + KINDS.index(kind)
        script = script or rng.choices(SHORT, _WEIGHTS)[0]
        return Call(ticket, route or rng.choice(ROUTES), script, rng.random())

    def mix(self):
        """Ordinary calls, in the very proportions that a burst has on average."""
        scripts = [s for s, weight in zip(SHORT, _WEIGHTS, strict=True) for _ in range(weight)]
        return [self.call("whole", script=s) for s in self._rng.sample(scripts, len(scripts))]

    def round(self, number, capacity, burst_s):
        """Every kind, at the capacity, and a burst on top. Each call comes with its time."""
        rng = self._rng
        slow = [self.call(k, ROUTES[(number + n) % 3], LONG) for n, k in enumerate(STALLS)]
        slow += [self.call(kind, "omni", LONG) for kind in UNENDING]
        quick = [
            self.call(kind, route, rng.choice(SHORT[4:] if (number + n) % 3 == 0 else SHORT[:4]))
            for kind in ("whole", "bad input", *LEAVERS, *FAILURES)
            for n, route in enumerate(ROUTES)
        ]
        rng.shuffle(quick)
        timed = self._spread(slow + quick, 0, capacity)
        burst = [self.call("burst") for _ in range(round(OVERLOAD * capacity * burst_s) + 1)]
        timed += self._spread(burst, 0.75 * timed[-1][0], OVERLOAD * capacity)
        return sorted(timed, key=lambda pair: pair[0])

    def page_round(self, number):
        odd = ("bad input", "text that falls silent")[number % 2]
        kinds = (LEAVERS[number % 5], [*FAILURES][-number % 4], odd)
        calls = [self.call(kind, "page", self._rng.choice(SHORT)) for kind in kinds]
        return calls + [self.call("whole", "page", SHORT[(number + n) % 6]) for n in (0, 3)]

    def _spread(self, calls, start_s, rate):
        times_s = sorted(self._rng.uniform(0, len(calls) / rate) for _ in calls)
        return [(start_s + at_s, call) for at_s, call in zip(times_s, calls, strict=True)]
