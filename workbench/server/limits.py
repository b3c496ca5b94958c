"""What one visitor may use of a public server. Visitors are told apart by address."""

import math
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from workbench.errors import QueueFullError, WorkbenchError
from workbench.lab.crowd import MAX_LISTENERS

PERIOD_S = 900.0  # an allowance that is used up comes back evenly over this
_ACCOUNTS_KEPT = 10_000


@dataclass(frozen=True, slots=True)
class Limits:
    text_chars: int = 100_000
    listeners: int = MAX_LISTENERS
    lab_requests: int = 1000
    run_bytes: int = 64 << 20
    spooled_s: float = 7200  # of one request's audio that is held until its file is whole
    # The rest are for each visitor.
    streams: float = math.inf
    sockets: float = math.inf
    period_chars: float = math.inf
    period_floor_s: float = math.inf


PUBLIC = Limits(
    text_chars=2000,
    listeners=32,
    lab_requests=32,
    run_bytes=8 << 20,
    spooled_s=600,
    streams=4,
    sockets=8,
    period_chars=30_000,
    period_floor_s=240,
)


def try_later(problem: str, after_s: float) -> QueueFullError:
    error = QueueFullError(f"{problem} Try again in {math.ceil(after_s)} s.")
    error.retry_after_s = after_s
    return error


class Allowance:
    def __init__(self, size: float, what: str) -> None:
        self.size, self._what = size, what
        self._used, self._at_s = 0.0, time.monotonic()

    @property
    def left(self) -> float:
        return self.size - self._used_now()

    def check(self, amount: float) -> None:
        if (lacking := amount - self.left) > 0:
            raise try_later(
                f"A visitor has {self.size:,.0f} {self._what} in {PERIOD_S / 60:.0f} minutes.",
                lacking / self.size * PERIOD_S,
            )

    def spend(self, amount: float) -> None:
        self._used, self._at_s = self._used_now() + amount, time.monotonic()

    def _used_now(self) -> float:
        if self.size == math.inf:
            return 0.0
        return max(0.0, self._used - (time.monotonic() - self._at_s) * self.size / PERIOD_S)


class Slots:
    def __init__(self, most: float, what: str) -> None:
        self._most, self._what, self._taken = most, what, 0

    @contextmanager
    def holding(self) -> Iterator[None]:
        if self._taken >= self._most:
            raise QueueFullError(
                f"A visitor has {self._most:.0f} {self._what} at once. Let one end first."
            )
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1


class Account:
    """Use it from one event loop."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.streams = Slots(limits.streams, "streams")
        self.sockets = Slots(limits.sockets, "pages or sockets")
        self.chars = Allowance(limits.period_chars, "characters")
        self.floor_s = Allowance(limits.period_floor_s, "seconds of crowd and lab")

    def check_length(self, num_chars: int) -> None:
        if num_chars > (most := self._limits.text_chars):
            raise WorkbenchError(
                f"This server speaks at most {most:,} characters at a time. "
                "Send the text in parts, or use `workbench say --file`."
            ).about("input")

    def pay(self, num_chars: int) -> None:
        self.chars.check(num_chars)
        self.chars.spend(num_chars)

    @contextmanager
    def paying(self, num_chars: int) -> Iterator[None]:
        """What the block refuses costs nothing."""
        self.pay(num_chars)
        try:
            yield
        except WorkbenchError:
            self.chars.spend(-num_chars)
            raise


class Accounts:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._by_address: OrderedDict[str, Account] = OrderedDict()

    def of(self, address: str) -> Account:
        account = self._by_address.pop(address, None) or Account(self._limits)
        self._by_address[address] = account
        if len(self._by_address) > _ACCOUNTS_KEPT:
            self._by_address.popitem(last=False)
        return account
