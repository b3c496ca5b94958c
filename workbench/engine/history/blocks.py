"""A second of an engine's steps, packed into an array.

Kept as objects, minutes of steps would make each pass of the garbage collector a stutter.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from pydantic import TypeAdapter

from workbench.engine.snapshot import Snapshot
from workbench.scheduler.records import Interruption, StepRecord, StepRow
from workbench.scheduler.work import Phase

BLOCK_S = 1.0
_PHASES = tuple(Phase)
_SNAPSHOT = TypeAdapter(Snapshot)
_OBJECT_BYTES = 1000  # about what an empty block takes

# Its model, phase, policy and reason, its replica, and whether the machine was at capacity.
StepKind = tuple[str, str, str, str, int | None, bool]


@dataclass(slots=True)
class Block:
    start_s: float
    end_s: float
    kinds: dict[StepKind, int] = field(default_factory=dict)
    numbers: "array[float]" = field(default_factory=lambda: array("d"))
    states: list[tuple[float, str]] = field(default_factory=list)  # snapshots, as JSON
    interruptions: list[Interruption] = field(default_factory=list)

    @property
    def num_bytes(self) -> int:
        return _OBJECT_BYTES + 8 * len(self.numbers) + sum(len(state) for _, state in self.states)

    def add_step(self, step: StepRecord) -> None:
        """Its kind, start, end, queue depths and size, then its rows. Only a vocoder's rows have
        audio."""
        self.start_s = min(self.start_s, step.start_s)
        kind = step.model, step.phase, step.policy, step.reason, step.replica, step.is_at_capacity
        numbers = [self.kinds.setdefault(kind, len(self.kinds)), step.start_s, step.end_s]
        numbers += map(step.queue_depths.__getitem__, _PHASES)
        numbers.append(len(step.rows))
        if step.phase is Phase.VOCODER:
            for row in step.rows:
                numbers += row.serial, row.units, row.audio_s, row.underrun_s, row.dry_at_s
        else:
            for row in step.rows:
                numbers += row.serial, row.units
        self.numbers.fromlist(numbers)

    def steps(self) -> Iterator[StepRecord]:
        kinds, numbers = list(self.kinds), iter(self.numbers)
        for kind in numbers:
            model, phase, policy, reason, replica, is_at_capacity = kinds[int(kind)]
            start_s, end_s, *depths, size = islice(numbers, 3 + len(_PHASES))
            rows = []
            for _ in range(int(size)):
                serial, units = int(next(numbers)), int(next(numbers))
                audio = islice(numbers, 3) if phase == Phase.VOCODER else (0.0, 0.0, 0.0)
                rows.append(StepRow(serial, units, *audio))
            yield StepRecord(
                model,
                Phase(phase),
                policy,
                reason,
                start_s,
                end_s,
                tuple(rows),
                dict(zip(_PHASES, map(int, depths), strict=True)),
                replica,
                is_at_capacity,
            )

    def add_interruption(self, interruption: Interruption) -> None:
        self.start_s = min(self.start_s, interruption.start_s)
        self.interruptions.append(interruption)

    def add_state(self, at_s: float, state: Snapshot) -> None:
        self.states.append((at_s, _SNAPSHOT.dump_json(_trimmed(state)).decode()))

    def snapshots(self) -> Iterator[tuple[float, Snapshot]]:
        return ((at_s, _SNAPSHOT.validate_json(state)) for at_s, state in self.states)


def _trimmed(state: Snapshot) -> Snapshot:
    """Without the models that are not loaded, and the underruns that the timelines show."""
    replicas = (replace(each, state=each.state and _trimmed(each.state)) for each in state.replicas)
    models = {name: each for name, each in state.models.items() if each.mode}
    return replace(state, models=models, dry_s={}, replicas=tuple(replicas))
