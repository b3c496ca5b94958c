"""A frame: the engine's state and its records, for a tenth of a second.

The live view draws these, and saved runs hold them. A change here changes the file format.
"""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict  # pydantic takes typing's only from Python 3.12

FRAME_S = 0.1


class StepEvent(TypedDict):
    kind: Literal["step"]
    phase: Literal["conditioning", "generation", "vocoder"]
    writes: bool  # true for a language model's step
    reason: str
    start_s: float
    end_s: float
    rows: list[tuple[int, int, float, float, float]]  # the fields of a `StepRow`
    replica: NotRequired[int]
    is_at_capacity: NotRequired[bool]


class ArrivalEvent(TypedDict):
    kind: Literal["arrival"]
    serial: int
    at_s: float
    writes: bool
    queued_s: NotRequired[float]


class WaitEvent(TypedDict):
    kind: Literal["memory", "text"]
    serial: int
    at_s: float
    is_waiting: bool


class DepartureEvent(TypedDict):
    kind: Literal["departure"]
    serial: int
    at_s: float
    reason: str


class InterruptionEvent(TypedDict):
    kind: Literal["interruption"]
    cause: Literal["loading", "not_running"]
    start_s: float
    end_s: float
    replica: NotRequired[int]


FrameEvent = Annotated[
    StepEvent | ArrivalEvent | WaitEvent | InterruptionEvent | DepartureEvent,
    Field(discriminator="kind"),
]


class MemoryStats(TypedDict):
    kind: Literal["gpu", "ram"]
    allocated_bytes: int
    reserved_bytes: int | None
    total_bytes: int
    simulated: NotRequired[str]  # if not empty, the whole frame is simulated, on this device


class BudgetStats(TypedDict):
    total_bytes: int
    least_bytes: int
    parts: dict[str, int]


class ModelStats(TypedDict):
    name: str
    mode: str
    loaded_bytes: int
    max_batch: dict[str, int]


class EngineStats(TypedDict):
    """The state of one engine, or of all replicas together."""

    active: int
    queue: dict[str, int]
    batch: dict[str, int | None]
    kv: dict[str, dict[str, int]]
    memory: MemoryStats
    budget: BudgetStats
    waiting_for_memory: int
    x_realtime: float | None
    busy_share: float


class ReplicaStats(TypedDict):
    reading: EngineStats | None  # None while it restarts
    restarts: int


class Frame(EngineStats):
    now_s: float
    policy: str
    models: list[ModelStats]
    events: list[FrameEvent]
    dry: NotRequired[list[tuple[int, float]]]  # ongoing underruns: serial, and seconds so far
    reported: NotRequired[list[tuple[int, float]]]  # serial, and when its player will run dry
    replicas: NotRequired[list[ReplicaStats]]


def steps_in(frames: Iterable[Frame]) -> Iterator[StepEvent]:
    return (event for frame in frames for event in frame["events"] if event["kind"] == "step")
