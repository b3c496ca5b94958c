"""The memory that one model needs under its settings, for one request and for full batches."""

from dataclasses import dataclass, replace

from workbench.errors import WorkbenchError
from workbench.models.contract import MAX_SEQUENCES
from workbench.models.footprint import Footprint
from workbench.planning.profiles import settings_for
from workbench.planning.settings import PerModelSettings, PoolSettings, Settings
from workbench.scheduler.scheduler import MAX_REQUESTS
from workbench.scheduler.work import BatchLimits, Phase
from workbench.sizes import MIB

_GRAPH_BYTES = 2 * MIB  # that the driver keeps for each graph, outside torch's allocator
_USUAL_GRAPHS = 64
_MARGIN_SHARE, _LEAST_MARGIN_BYTES = 0.04, 2 * MIB


@dataclass(frozen=True, slots=True)
class ModelMemoryPlan:
    name: str
    footprint: Footprint
    settings: PerModelSettings
    is_gpu: bool
    max_chunk_s: float | None = None
    workers: int = 0  # threads, in elastic mode; 0 with continuous batching
    max_requests: int = MAX_REQUESTS
    pool_tokens: int = 0
    default_sequences: int = MAX_SEQUENCES  # fewer where their state would not fit
    has_margin: bool = False  # allow for weights that measure above their estimate

    @classmethod
    def of(
        cls, name: str, footprint: Footprint, given: Settings, is_gpu: bool, cores: int
    ) -> "ModelMemoryPlan":
        own = settings_for(given, name)
        if footprint.kv is None and own.pool != PoolSettings():
            keys = " and ".join(own.pool.model_dump(exclude_none=True))
            raise WorkbenchError(f"{name} has no KV pool, so it takes no {keys}. Leave that out.")
        is_elastic = own.elastic and not own.continuous_batch_sizes and footprint.kv is None
        workers = (given.elastic_workers or cores) if is_elastic else 0
        max_requests = given.max_requests or MAX_REQUESTS
        return cls(name, footprint, own, is_gpu, given.chunks.max_s, workers, max_requests)

    def with_settings(self, settings: Settings) -> "ModelMemoryPlan":
        new = self.of(self.name, self.footprint, settings, self.is_gpu, self.workers)
        return replace(new, has_margin=self.has_margin)

    @property
    def mode(self) -> str:
        return "elastic" if self.workers else "continuous"

    @property
    def warning(self) -> str:
        if self.workers or not self.settings.elastic:
            return ""
        has_sizes = self.settings.continuous_batch_sizes
        cause = "has continuous_batch_sizes" if has_sizes else "is autoregressive"
        return f"{self.name} is set to elastic, but it {cause}, so continuous batching wins."

    @property
    def sequences(self) -> int:
        """How many sequences the KV pool serves at once."""
        largest = max(self.settings.continuous_batch_sizes, default=self.default_sequences)
        return self.settings.pool.max_running_requests or largest

    @property
    def pool_bytes(self) -> int:
        return self.pool_tokens * self.footprint.kv.token_bytes if self.footprint.kv else 0

    @property
    def state_bytes(self) -> int:
        if (kv := self.footprint.kv) is None:
            return 0
        return self.sequences * (kv.state_bytes + self.footprint.head_cache_bytes)

    @property
    def graph_bytes(self) -> int:
        """Until graphs are captured, their pool is planned as their phases' working memory."""
        if captured := self.footprint.captured:
            return captured.memory_bytes + captured.count * _GRAPH_BYTES
        return _USUAL_GRAPHS * _GRAPH_BYTES if any(map(self.is_graphed, Phase)) else 0

    def is_graphed(self, phase: Phase) -> bool:
        if captured := self.footprint.captured:
            return phase in captured.limits
        return self.is_gpu and phase in self.footprint.graphed

    def static_bytes(self, phase: Phase) -> int:
        """What a stage holds even when it is idle."""
        pooled = self.pool_bytes + self.state_bytes + self.graph_bytes
        own = self.footprint.weights[phase] + self.margin_bytes(phase)
        return own + pooled if phase is Phase.GENERATION else own

    def margin_bytes(self, phase: Phase) -> int:
        weights = self.footprint.weights[phase]
        if not (self.has_margin and weights):
            return 0
        return max(_LEAST_MARGIN_BYTES, round(_MARGIN_SHARE * weights))

    def limits(self, phase: Phase, scale: float = 1.0) -> BatchLimits:
        """Batch limits, from one request at `scale` 0 to all that the settings allow at 1."""
        limits, settings = self.footprint.limits[phase], self.settings
        each, sizes = limits.max_units_each, settings.continuous_batch_sizes
        if phase is Phase.VOCODER and self.max_chunk_s is not None:
            each = max(1, min(each, round(self.max_chunk_s / self.footprint.frame_s)))
        asked = [settings.stage(phase).factory.max_batch_size, max(sizes, default=None)]
        if self.workers:
            asked = [1]
        elif self.footprint.kv and phase is Phase.GENERATION:
            largest_graph = max(settings.pool.cuda_graph_bs or (), default=None)
            asked += [self.sequences, settings.pool.cuda_graph_max_bs, largest_graph]
            sizes = () if self.is_gpu else sizes  # a graph pads its batch up to a bucket instead
        size = min(filter(None, asked), default=None)
        requests, units = (size, size * each) if size else (limits.max_requests, limits.max_units)
        if self.footprint.kv:
            requests = min(requests, self.sequences)
            units = min(units, requests * each)
        if phase is Phase.CONDITIONING and self.is_graphed(phase):
            units = min(units, limits.max_units)  # the largest graph's memory is held for good
        if self.footprint.captured and (most := self.footprint.captured.limits.get(phase)):
            requests, units = min(requests, most.max_requests), min(units, most.max_units)
            each = min(each, most.max_units_each)
        least = min(units, each)
        return replace(
            limits,
            max_requests=1 + int(scale * (requests - 1)),
            max_units=least + int(scale * (units - least)),
            max_units_each=each,
            sizes=sizes,
        )

    def working_bytes(self, phase: Phase, limits: BatchLimits) -> int:
        if self.footprint.captured and self.is_graphed(phase):
            return 0
        units = max(limits.max_units, self.footprint.limits[phase].max_units_each)
        units += limits.context_units * limits.max_requests
        return units * self.footprint.unit_bytes[phase] * (self.workers or 1)

    def least_working_bytes(self, phase: Phase) -> int:
        return self.working_bytes(phase, self.limits(phase, 0))

    def least_stage_bytes(self, phase: Phase) -> int:
        """What counts against a stage's share. The graphs' pool serves every stage, so does not."""
        captured = self.footprint.captured if phase is Phase.GENERATION else None
        shared = captured.memory_bytes if captured else 0
        return self.static_bytes(phase) - shared + self.least_working_bytes(phase)
