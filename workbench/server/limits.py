"""What one client may use of a server. Clients are told apart by address."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from workbench.errors import QueueFullError, WorkbenchError
from workbench.lab.crowd import MAX_LISTENERS, MAX_SIMULATED_LISTENERS
from workbench.server.errors import try_later

PERIOD_S = 900.0  # an empty token bucket refills in this time
_SHORT_RESPELLING_CHARS = 30  # allowed for any word


@dataclass(frozen=True, slots=True)
class ServerLimits:
    text_chars: int = 100_000
    respelling_ratio: float = math.inf  # of a respelling's length to its word's
    listeners: int = MAX_LISTENERS
    lab_requests: int = 1000
    run_bytes: int = 64 << 20
    spooled_s: float = 7200  # of audio that is held in a file, for a reply that is not streamed
    simulations: int = 4  # that pages may have open at once
    simulated_listeners: int = MAX_SIMULATED_LISTENERS  # in each
    simulation_idle_s: float = 1800  # it is closed once its page has sent nothing for this long
    sizing_s: float = 600  # a sizing is stopped after this long
    total_explaining_s: float = math.inf  # of CPU time in a period, for all clients together
    # The rest are for each client.
    explanations: float = math.inf
    period_explaining_s: float = math.inf
    own_simulations: float = math.inf
    period_sizing_s: float = math.inf
    streams: float = math.inf
    sockets: float = math.inf
    period_chars: float = math.inf
    period_control_s: float = math.inf  # of control over the page's crowd, policy and lab

    def check_respellings(self, entries: Mapping[str, object]) -> None:
        """Quotas count the text as typed, and long respellings would multiply its speech."""
        for word, respelling in entries.items():
            most = max(_SHORT_RESPELLING_CHARS, self.respelling_ratio * len(word.strip() or " "))
            if isinstance(respelling, str) and len(respelling) > most:
                raise WorkbenchError(
                    f"On a public server, a respelling of {word[:60]!r} has at most {most:.0f} "
                    "characters. Shorten it."
                ).about("pronunciations")


PUBLIC = ServerLimits(
    text_chars=2000,
    respelling_ratio=10,
    listeners=32,
    lab_requests=32,
    run_bytes=8 << 20,
    spooled_s=600,
    simulated_listeners=300,
    simulation_idle_s=300,
    sizing_s=180,
    total_explaining_s=60,
    explanations=1,
    period_explaining_s=10,
    own_simulations=2,
    period_sizing_s=300,
    streams=4,
    sockets=8,
    period_chars=30_000,
    period_control_s=240,
)


class TokenBucket:
    def __init__(self, size: float, unit: str, holder: str = "A visitor") -> None:
        self.size, self._unit, self._holder = size, unit, holder
        self._used, self._at_s = 0.0, time.monotonic()

    @property
    def left(self) -> float:
        return self.size - self._used_now()

    def wait_s(self, amount: float) -> float:
        """How long it is until that much is left."""
        return max(0.0, amount - self.left) / self.size * PERIOD_S

    def check(self, amount: float) -> None:
        if amount > self.left:
            raise try_later(
                f"{self._holder} has {self.size:,.0f} {self._unit} in {PERIOD_S / 60:.0f} minutes.",
                self.wait_s(amount),
            )

    def spend(self, amount: float) -> None:
        self._used, self._at_s = self._used_now() + amount, time.monotonic()

    def _used_now(self) -> float:
        if self.size == math.inf:
            return 0.0
        return max(0.0, self._used - (time.monotonic() - self._at_s) * self.size / PERIOD_S)


class ConcurrencyLimit:
    def __init__(self, limit: float, unit: str, holder: str = "A visitor") -> None:
        self._limit, self._unit, self._holder, self._taken = limit, unit, holder, 0

    @contextmanager
    def holding(self) -> Iterator[None]:
        if self._taken >= self._limit:
            raise QueueFullError(
                f"{self._holder} has {self._limit:.0f} {self._unit} at once. "
                "Try again when one has ended."
            )
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1


class ClientQuota:
    """What one client has left. It has no lock, so use it from one event loop."""

    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self.streams = ConcurrencyLimit(limits.streams, "streams")
        self.sockets = ConcurrencyLimit(limits.sockets, "pages or sockets")
        self.plans = ConcurrencyLimit(limits.sockets, "plans")  # a page makes one at a time
        self.simulations = ConcurrencyLimit(limits.own_simulations, "simulations")
        self.explanations = ConcurrencyLimit(limits.explanations, "explanation")
        self.explaining_s = TokenBucket(limits.period_explaining_s, "seconds for explanations")
        self.sizing_s = TokenBucket(limits.period_sizing_s, "seconds of sizing")
        self.chars = TokenBucket(limits.period_chars, "characters")
        self.control_s = TokenBucket(limits.period_control_s, "seconds of crowd and lab")

    def check_length(self, num_chars: int) -> None:
        if num_chars > (limit := self._limits.text_chars):
            raise WorkbenchError(
                f"This server speaks at most {limit:,} characters at a time. "
                "Send the text in parts, or use `workbench say --file`."
            ).about("input")

    def charge(self, num_chars: int) -> None:
        self.chars.check(num_chars)
        self.chars.spend(num_chars)

    @contextmanager
    def charging(self, num_chars: int) -> Iterator[None]:
        """Charge now, and refund if the block raises a `WorkbenchError`."""
        self.charge(num_chars)
        try:
            yield
        except WorkbenchError:
            self.chars.spend(-num_chars)
            raise
