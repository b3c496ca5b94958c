"""What a check found, as plain data. These fields are the format of `--json`."""

from typing import Literal, Self

from pydantic import BaseModel, computed_field

Status = Literal["passed", "failed", "skipped"]


class Machine(BaseModel):
    workbench: str
    device: str
    device_name: str
    dtype: str
    capability: str | None = None  # this and the next two are a GPU's
    gpu_bytes: int | None = None
    cuda: str | None = None
    cpu: str
    ram_bytes: int
    system: str
    python: str
    torch: str
    triton: str | None
    instructions: str | None = None  # the instruction set of the C kernels, if they are in use


class Outcome(BaseModel):
    status: Status = "skipped"
    reason: str = ""  # why it failed, or was skipped

    def ended(self, status: Status, reason: str = "") -> Self:
        self.status, self.reason = status, reason
        return self


class Kernels(BaseModel):
    kind: Literal["fused", "plain", "C"]
    reason: str = ""  # why any are plain
    graphs: int = 0
    graph_bytes: int = 0
    graph_misses: int = 0  # steps whose shapes had no graph


class Agreement(BaseModel):
    """How near some requests came to the reference. A model may lack any of these outputs."""

    audio_db: float | None = None  # the signal over the error, of the worst request
    states_db: float | None = None  # the same, of hidden states that go to a vocoder
    same_codes: float | None = None  # the share of sampled codes or tokens


class Parity(Outcome):
    family: str
    dtype: str
    alone: Agreement | None = None
    batched: Agreement | None = None
    kernels: Kernels | None = None


class PhaseTimes(BaseModel):
    steps: int
    mean_step_s: float
    mean_batch: float
    max_batch: int
    share: float  # of the time of all steps


class Trial(BaseModel):
    """One load: `rate` requests a second, or `concurrency` at a time."""

    rate: float | None
    concurrency: int | None
    requests: int  # that were sent
    unserved: int  # of those, how many were refused, failed or had not ended in time
    first_audio_p50_s: float | None  # None if it falls on a request that got no audio
    first_audio_p95_s: float | None
    smooth_share: float
    x_realtime: float
    phases: dict[str, PhaseTimes]
    goal: str = ""
    meets_goal: bool | None = None


class Speed(Outcome):
    model: str = ""
    is_noise: bool = False
    load_s: float | None = None
    kernels: Kernels | None = None
    trials: list[Trial] = []
    notes: list[str] = []


class MemoryPart(BaseModel):
    name: str
    planned_bytes: int
    measured_bytes: int


class Memory(Outcome):
    kind: Literal["gpu", "ram"] | None = None
    streams: int = 0  # the most at once, which the peak is planned for
    parts: list[MemoryPart] = []
    peak: MemoryPart | None = None


class Listening(Outcome):
    whisper: str = ""
    voice: str = ""
    words: int = 0
    word_error_rate: float | None = None


class Report(BaseModel):
    format: Literal[1] = 1
    machine: Machine
    parity: list[Parity] = []
    speed: Speed = Speed()
    memory: Memory = Memory()
    listening: Listening = Listening()
    verified: str | None = None  # the model that is now verified on this machine
    duration_s: float = 0

    @property
    def outcomes(self) -> dict[str, Outcome]:
        parity = {f"{each.family} in {each.dtype}": each for each in self.parity}
        return {**parity, "speed": self.speed, "memory": self.memory, "listening": self.listening}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failed(self) -> list[str]:
        return [name for name, each in self.outcomes.items() if each.status == "failed"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def skipped(self) -> list[str]:
        return [name for name, each in self.outcomes.items() if each.status == "skipped"]
