"""The schema of a profile. Stages have SGLang-Omni's keys, so that one file can serve both."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from workbench.defaults import SIMULATED
from workbench.errors import WorkbenchError
from workbench.scheduler.policies import DEFAULT_POLICY, POLICIES
from workbench.scheduler.work import Phase
from workbench.sizes import Amount, parse_amount, to_bytes


def _amount(given: object) -> Amount:
    try:
        return parse_amount(given)
    except WorkbenchError:
        raise ValueError("give a size such as 24GiB, or a fraction such as 0.8") from None


def _size(given: object) -> Amount:
    if isinstance(amount := _amount(given), float):
        raise ValueError("give a size such as 2GiB")
    return amount


def _policy(name: str) -> str:
    if name not in POLICIES:
        known = ", ".join(map(repr, POLICIES.names()))
        raise ValueError(f"it should be one of {known}, or a name given to register_policy")
    return name


def _not_boolean(given: object) -> object:
    if isinstance(given, bool):  # YAML's yes, no, on and off would pass as 1 and 0
        raise ValueError("give a number")
    return given


DEVICES = r"^(auto|cpu|cuda(:\d+)?)$"
_SWITCHES = ("hopeful", "cautious", "no-graphs", "raw-voices")  # of a simulated device
MAX_BATCH = 1024
NotBoolean = BeforeValidator(_not_boolean)
Bytes = Annotated[int, BeforeValidator(_size)]
_BatchSize = Annotated[int, Field(ge=1, le=MAX_BATCH), NotBoolean]
_Seconds = Annotated[float, Field(ge=0, le=60), NotBoolean]
_Text = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^\P{Cc}*$")]


def split_switches(device: str) -> tuple[str, set[str]]:
    """A simulated device's card or file, and the switches that follow it after commas."""
    name, switches = device.removeprefix(SIMULATED), set()
    while (parts := name.rpartition(","))[1] and parts[2].strip() in _SWITCHES:
        name = parts[0]
        switches.add(parts[2].strip())
    return name, switches


class SettingsSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class PoolSettings(SettingsSection):
    mem_fraction_static: Annotated[float, Field(gt=0, lt=1), NotBoolean] | None = None
    kv_cache_bytes: Bytes | None = None
    max_total_tokens: Annotated[int, Field(ge=1, le=2**40), NotBoolean] | None = None
    max_running_requests: _BatchSize | None = None
    cuda_graph_max_bs: _BatchSize | None = None
    cuda_graph_bs: Annotated[tuple[_BatchSize, ...], Field(max_length=256)] | None = None


class BatchSettings(SettingsSection):
    max_batch_size: _BatchSize | None = None


class StageSettings(SettingsSection):
    gpu_memory_fraction: Annotated[float, Field(ge=0.0001, le=1), NotBoolean] | None = None
    total_reserve_bytes: Bytes | None = None
    engine: PoolSettings = PoolSettings()
    factory: BatchSettings = BatchSettings()

    def share_bytes(self, budget_bytes: int) -> int | None:
        share = self.total_reserve_bytes or self.gpu_memory_fraction
        return to_bytes(share, budget_bytes) if share else None

    @model_validator(mode="after")
    def _has_one_share(self) -> Self:
        if self.gpu_memory_fraction and self.total_reserve_bytes:
            raise ValueError("give gpu_memory_fraction or total_reserve_bytes, not both")
        return self


class PerModelSettings(SettingsSection):
    stages: dict[Phase, StageSettings] = Field(default_factory=dict)
    continuous_batch_sizes: Annotated[tuple[_BatchSize, ...], Field(max_length=64)] = ()
    elastic: bool = False

    def stage(self, phase: Phase) -> StageSettings:
        return self.stages.get(phase) or StageSettings()

    @property
    def pool(self) -> PoolSettings:
        return self.stage(Phase.GENERATION).engine

    @model_validator(mode="after")
    def _stages_agree(self) -> Self:
        if any(s.engine != PoolSettings() for p, s in self.stages.items() if p != Phase.GENERATION):
            raise ValueError("only the autoregressive stage has `engine` settings")
        if (total := sum(s.gpu_memory_fraction or 0 for s in self.stages.values())) > 1.0001:
            raise ValueError(
                f"the stages' gpu_memory_fraction add up to {total:g}, which is over 1"
            )
        return self


class ChunkSettings(SettingsSection):
    first_s: _Seconds = 0
    growth: Annotated[int, Field(ge=1, le=16), NotBoolean] = 2
    max_s: _Seconds | None = None


class Settings(PerModelSettings):
    """The inherited keys are for the default model. Other models have theirs under `models`."""

    format: Literal[1] = 1
    model: _Text | None = None
    voice: _Text | None = None
    voices_dir: _Text | None = None
    language_model: _Text | None = None
    device: Annotated[str, Field(pattern=rf"{DEVICES}|^{SIMULATED}\P{{Cc}}+$")] | None = None
    dtype: Literal["auto", "float32", "bfloat16"] | None = None
    policy: Annotated[_Text, AfterValidator(_policy)] = DEFAULT_POLICY
    load_format: Literal["auto", "dummy"] = "auto"
    backend: Literal["native", "vllm"] = "native"
    memory: Annotated[Amount, BeforeValidator(_amount)] | None = None
    max_requests: Annotated[int, Field(ge=1), NotBoolean] | None = None
    elastic_workers: Annotated[int, Field(ge=1, le=256), NotBoolean] | None = None
    chunks: ChunkSettings = ChunkSettings()
    models: dict[_Text, PerModelSettings] = Field(default_factory=dict, max_length=100)
