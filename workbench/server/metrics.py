"""`/metrics` for Prometheus: totals of the engine's records, and its state when it is scraped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from workbench.engine.engine import Engine
from workbench.engine.snapshot import ReplicaState
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.records import Arrival, Departure, FinishReason, Record, StepRecord

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10, 30)
_STEP_SECONDS = (0.001, 0.0025, *_SECONDS)  # a GPU's steps take a few milliseconds
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


@dataclass(slots=True)
class _RequestTotals:
    model: str
    arrived_s: float
    has_audio: bool = False
    underrun_s: float = 0.0


@dataclass(frozen=True)
class _Exported(Collector):
    """Another collector's series, each with the same further labels.

    It drops the `_created` times, which Prometheus would store as gauges with misleading names.
    """

    source: Collector
    labels: dict[str, str]

    def collect(self) -> Iterator[Metric]:
        for metric in self.source.collect():
            kept = (s for s in metric.samples if not s.name.endswith("_created"))
            metric.samples = [s._replace(labels=s.labels | self.labels) for s in kept]
            yield metric


class PrometheusMetrics(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine, self._requests = engine, dict[int, _RequestTotals]()
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, ["model", *labels], "workbench", registry=registry)

        def histogram(name: str, about: str, edges: tuple[float, ...], *labels: str) -> Histogram:
            names = ["model", *labels]
            return Histogram(name, about, names, "workbench", registry=registry, buckets=edges)

        self._ended = counter("requests", "Requests that have ended", "reason")
        self._stuttered = counter("stuttered_requests", "Requests with over 100 ms of underruns")
        self._audio = counter("audio_seconds", "Audio that has been made")
        self._underrun = counter("underrun_seconds", "Time that players would have waited")
        self._first = histogram("first_audio_seconds", "From submission to first chunk", _SECONDS)
        self._step = histogram("step_seconds", "The time of a step", _STEP_SECONDS, "phase")
        self._batch = histogram("batch_size", "Requests in a step", _SIZES, "phase")
        self._models: set[str] = set()
        self._add_model(_label(engine.model))

    def _add_model(self, model: str) -> None:
        """Start its series at 0, since `rate` misses the event that a series begins with."""
        self._models.add(model)
        for reason in get_args(FinishReason):
            self._ended.labels(model, reason)
        for metric in (self._stuttered, self._audio, self._underrun, self._first):
            metric.labels(model)

    def render(self) -> bytes:
        device = self._engine.simulated
        own = _Exported(self._registry, {"simulated": device.label} if device else {})
        return generate_latest(own) + generate_latest(self._process)

    def record(self, record: Record) -> None:
        if isinstance(record, Arrival):
            if (model := _label(record.model)) not in self._models:
                self._add_model(model)
            self._requests[record.serial] = _RequestTotals(model, record.at_s)
        elif isinstance(record, StepRecord):
            self._record_step(record)
        elif isinstance(record, Departure) and (ended := self._requests.pop(record.serial, None)):
            self._ended.labels(ended.model, record.reason).inc()
            has_stuttered = ended.underrun_s > SMOOTH_UNDERRUN_S
            self._stuttered.labels(ended.model).inc(1 if has_stuttered else 0)

    def _record_step(self, step: StepRecord) -> None:
        model = _label(step.model)
        self._step.labels(model, step.phase.value).observe(step.end_s - step.start_s)
        self._batch.labels(model, step.phase.value).observe(len(step.rows))
        if not (audible := [row for row in step.rows if row.audio_s]):
            return
        self._audio.labels(model).inc(sum(row.audio_s for row in audible))
        self._underrun.labels(model).inc(sum(row.underrun_s for row in audible))
        for row in audible:
            if request := self._requests.get(row.serial):
                if not request.has_audio:
                    self._first.labels(model).observe(step.end_s - request.arrived_s)
                request.has_audio = True
                request.underrun_s += row.underrun_s

    def collect(self) -> Iterator[Metric]:
        state = self._engine.snapshot()
        figures = {
            "requests_active": ("Unfinished requests", state.active),
            "requests_waiting_for_memory": (
                "Requests that wait for memory",
                state.waiting_for_memory,
            ),
            "memory_budget_bytes": ("The engine's budget", state.budget.total_bytes),
            "memory_reserved_bytes": ("Memory that is reserved for requests", state.reserved_bytes),
        }
        if state.memory.kind == "gpu":  # RAM is process_resident_memory_bytes
            figures["gpu_allocated_bytes"] = "Memory in tensors", state.memory.allocated_bytes
        for name, (about, value) in figures.items():
            yield GaugeMetricFamily(f"workbench_{name}", about, value)
        queue = GaugeMetricFamily(
            "workbench_queue_depth", "Requests by their next step", labels=["model", "phase"]
        )
        used, reserved, capacity = (
            GaugeMetricFamily(f"workbench_kv_{name}_tokens", about, labels=["model"])
            for name, about in [
                ("used", "Tokens in the KV pool"),
                ("reserved", "The most of the KV pool that the running requests could need"),
                ("capacity", "The size of the KV pool"),
            ]
        )
        for model, each in {_label(name): each for name, each in state.models.items()}.items():
            for phase, now in each.phases.items():
                queue.add_metric([model, phase], now.queue_depth)
            if kv := each.kv:
                used.add_metric([model], kv.used_tokens)
                reserved.add_metric([model], kv.reserved_tokens)
                capacity.add_metric([model], kv.total_tokens)
        yield from (queue, used, reserved, capacity)
        if state.replicas:
            yield from _replica_metrics(state.replicas)


def _replica_metrics(replicas: Sequence[ReplicaState]) -> Iterator[Metric]:
    up, active, memory = (
        GaugeMetricFamily(f"workbench_replica_{name}", about, labels=["replica", *labels])
        for name, about, *labels in [
            ("up", "1 unless it is restarting"),
            ("requests_active", "Unfinished requests"),
            ("memory_bytes", "Its process's RAM, or its tensors on a GPU", "kind"),
        ]
    )
    restarts = CounterMetricFamily(
        "workbench_replica_restarts", "Times that it has been restarted", labels=["replica"]
    )
    for number, each in enumerate(replicas, 1):
        up.add_metric([str(number)], each.state is not None)
        restarts.add_metric([str(number)], each.restarts)
        if state := each.state:
            active.add_metric([str(number)], state.active)
            memory.add_metric([str(number), state.memory.kind], state.memory.allocated_bytes)
    yield from (up, restarts, active, memory)


def _label(model: str) -> str:
    return PurePath(model).name
