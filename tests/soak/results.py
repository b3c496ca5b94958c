"""All that a soak saw, as plain data for the checks and the report."""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.soak.plan import Call


@dataclass
class SoakResults:
    seed: int
    minutes: float = 0.0
    capacity: float = 0.0  # requests a second
    calls: list[Call] = field(default_factory=list)
    # The engine's records, by serial: `arrived`, and then why it ended.
    records: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    troubles: list[tuple[str, str]] = field(default_factory=list)  # each with the harm that it did
    trouble_serials: set[int] = field(default_factory=set)  # of their own requests
    # The rest have an entry a round. The counters and the gauges are read at rest, after it.
    backlogs: list[float] = field(default_factory=list)  # the share of a burst not served in it
    counters_by_round: list[dict[str, int]] = field(default_factory=list)
    gauges: list[dict[str, float]] = field(default_factory=list)
    log: str = ""  # the server's
    crashes: list[str] = field(default_factory=list)  # the page's errors, and what ended a run

    def reason(self, call):
        """Why the engine ended it. None if it never got that far."""
        return None if call.serial is None else self.records.get(call.serial, [None])[-1]
