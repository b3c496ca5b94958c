"""The weights that an engine has loaded, held to its one memory budget."""

import gc
import logging
import threading
import traceback
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from workbench.cancellation import acquired
from workbench.engine.loop import Loop
from workbench.engine.memory_profiler import measure
from workbench.engine.request import Turn, worst_bytes
from workbench.engine.text_queue import TextQueue
from workbench.errors import DoesNotFitError, QueueFullError, WorkbenchError, one_line
from workbench.models.contract import Loadable, Placement, Runner, RunnerCache, RunnerT
from workbench.models.footprint import Footprint
from workbench.models.own_thread import in_own_thread
from workbench.models.runtime.memory import (
    give_back_memory,
    is_out_of_memory,
    keep_heap_between_steps,
)
from workbench.planning.advice import advice_to_start
from workbench.planning.budget import Budget, BudgetSplit, split_budget, split_for_one, with_kv_pool
from workbench.planning.model_plan import ModelMemoryPlan
from workbench.planning.profiles import Profile, settings_for
from workbench.planning.runtime import GPU_RUNTIME_BYTES, DeviceMemory, later_ram_bytes
from workbench.planning.settings import Settings
from workbench.scheduler.costs import RunnerCosts
from workbench.scheduler.work import Phase
from workbench.sizes import as_setting, show

_log = logging.getLogger(__name__)
_MOST_IDLE = 6  # idle runners that stay loaded, however large the budget
_NOT_WHOLE = (
    "The memory budget is too small to decode sentences whole, so the audio is a stream's "
    "estimate. Raise the budget for the exact audio."
)
_runtimes: ContextVar[dict[str, int]] = ContextVar("runtimes")


@contextmanager
def sharing_runtimes(runtimes: dict[str, int]) -> Iterator[None]:
    """Engines that start in this block count these bytes as their runtime, by device.

    The first engine on a device fills its figure in. Without this, a later engine of the process
    has less of an equal budget, since it counts what the earlier ones hold.
    """
    token = _runtimes.set(runtimes)
    try:
        yield
    finally:
        _runtimes.reset(token)


@dataclass(eq=False, slots=True)
class LoadedRunner:
    runner: Runner[Any]
    plan: ModelMemoryPlan
    network: str
    estimate: Footprint  # before it was measured, and before a budget or graph lowered its limits
    pins: int = 0  # requests that are being opened on it


class LoadedModels(RunnerCache):
    """The loop's lock guards its state. `_load_lock` is taken before it, by one load."""

    def __init__(self, loop: Loop, profile: Profile, device: str) -> None:
        super().__init__()
        self._loop, self._profile, self._is_gpu = loop, profile, device != "cpu"
        self.loaded = OrderedDict[tuple[str, str], LoadedRunner]()  # least recently used first
        self._default_key = "", ""
        self._default_footprints: Sequence[Footprint] = ()  # as estimated, and as measured
        self._default_splits: dict[Budget, list[BudgetSplit]] = {}  # for the last budget asked
        self._load_lock = threading.Lock()
        self._pinned, self._cores = threading.local(), torch.get_num_threads()
        self._device, self._runtime_bytes = self._read_device(device)
        self.split = split_budget(
            self._device.budget(profile.settings.memory, self._runtime_bytes), []
        )

    def _read_device(self, device: str) -> tuple[DeviceMemory, int]:
        """The device's memory, and the bytes of it that the runtime takes."""
        with self.using_device():
            now = DeviceMemory.read(device)
        later = GPU_RUNTIME_BYTES if self._is_gpu else later_ram_bytes(self._cores)
        runtime = now.held_bytes + later
        counted = _runtimes.get({}).setdefault(device, runtime)
        other_engines = max(0, runtime - counted)
        return replace(now, obtainable_bytes=now.obtainable_bytes - other_engines), counted

    def _measure(self, runner: Runner[Any], estimate: Footprint, placement: Placement) -> Footprint:
        return in_own_thread(partial(measure, runner, estimate, placement))

    @contextmanager
    def using_device(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._loop.check_gpu(error)
            raise

    @contextmanager
    def pinning(self) -> Iterator[None]:
        """The runners that this thread asks for stay loaded until the end of the block."""
        self._pinned.entries = pinned = list[LoadedRunner]()
        try:
            with self.using_device():
                yield
        finally:
            self._pinned.entries = None
            with self._loop.table.lock:
                for entry in pinned:
                    entry.pins -= 1

    def runner(self, wanted: Loadable[RunnerT]) -> RunnerT:
        key = wanted.model, wanted.network
        runner: RunnerT | None = self._use(key)
        while runner is None:
            with self._loop.table.loading(), self._loading.holding(key):
                if key not in self.loaded:
                    plan = self._estimate(wanted)
                    wanted.download()
                    with acquired(self._load_lock), self.using_device():
                        self._load(wanted, plan)
                runner = self._use(key)
        return runner

    def mark_default(self) -> None:
        """The runner that was used last has the default voice, which must always be able to speak.

        Loading takes more memory than serving, so it stays while it could not load again.
        """
        with self._loop.table.lock:
            self._default_key, entry = next(reversed(self.loaded.items()))
            self._default_footprints = entry.estimate, entry.plan.footprint
            self._default_splits = {}

    def _use(self, key: tuple[str, str]) -> Any:
        with self._loop.table.lock:
            if (entry := self.loaded.get(key)) is None:
                return None
            self.loaded.move_to_end(key)
            if (pinned := getattr(self._pinned, "entries", None)) is not None:
                pinned.append(entry)
                entry.pins += 1
            return entry.runner

    def _estimate(self, wanted: Loadable[Any]) -> ModelMemoryPlan:
        """A model that could never fit is refused before its download."""
        plan = self._plan(wanted.model, wanted.estimate(wanted.placement))
        if plan.warning:
            _log.warning(plan.warning)
        self._check_fits_alone(plan)
        return plan

    def _plan(self, model: str, estimate: Footprint) -> ModelMemoryPlan:
        given = self._profile.settings
        return ModelMemoryPlan.of(model, estimate, given, self._is_gpu, self._cores)

    def _check_fits_alone(self, plan: ModelMemoryPlan) -> None:
        budget = self.split.budget
        sized = plan if plan.pool_tokens else with_kv_pool(budget, plan, [])
        if problem := split_budget(budget, [sized]).problem:
            advice = advice_to_start(budget, plan, self._profile).text
            raise DoesNotFitError(f"{plan.name} cannot serve one request. {problem} {advice}")

    def _load(self, wanted: Loadable[Any], plan: ModelMemoryPlan) -> None:
        """Memory is freed for the estimated footprint, and again for the measured one."""
        estimate, runner = plan.footprint, None
        try:
            plan = self._free_memory_for(plan)
            placement = replace(
                wanted.placement,
                pool_tokens=plan.pool_tokens,
                sequences=plan.sequences,
                buckets=plan.settings.continuous_batch_sizes,
                decode_buckets=plan.settings.pool.cuda_graph_bs or (),
                limits=tuple(self.split.limits[-1][phase] for phase in Phase),
            )
            runner = in_own_thread(lambda: wanted.load(placement))
            runner.footprint = self._measure(runner, estimate, placement)
            plan = self._free_memory_for(replace(plan, footprint=runner.footprint))
            runner.costs = RunnerCosts(runner.spec, self._is_gpu)
            runner.spec.workers = plan.workers
            runner.spec.audio_bytes_per_s = estimate.audio_bytes_per_s
            with self._loop.table.lock:
                self.loaded[wanted.model, wanted.network] = LoadedRunner(
                    runner, plan, wanted.network, estimate
                )
        except Exception as error:
            if runner:
                runner.unload()
            traceback.clear_frames(error.__traceback__)  # they hold what was loaded
            gc.collect()
            if not is_out_of_memory(error):
                raise
            raise WorkbenchError(
                f"Memory ran out while {wanted.model} was loading: {one_line(error)}. "
                "Free some, or give a budget that the device really has."
            ) from None
        finally:
            self._apply_split(self.split.budget, [])
            give_back_memory()
        keep_heap_between_steps()
        self._loop.workers.ensure(plan.workers, self._cores)

    def _free_memory_for(self, plan: ModelMemoryPlan) -> ModelMemoryPlan:
        """Unload idle models, least recently used first, until all have full batches."""
        budget = self.split.budget

        def sized(others: Sequence[ModelMemoryPlan]) -> ModelMemoryPlan:
            return plan if plan.pool_tokens else with_kv_pool(budget, plan, others)

        def beside(others: Sequence[LoadedRunner]) -> BudgetSplit:
            plans = [entry.plan for entry in others]
            promised = max(self._promised_bytes(), self._loop.scheduler.memory.claimed_bytes)
            return split_budget(budget, [*plans, sized(plans)], promised)

        with self._loop.table.lock:
            kept, idle = list(self.loaded.values()), self._unloadable(budget)
            busy = [entry for entry in kept if entry not in idle]
            self._check_fits_alone(plan)
            if (best := beside(busy)).problem:
                raise self._no_room(busy, best.problem)
            while idle:
                found = beside(kept)
                has_small_pool = (
                    2 * found.model_plans[-1].pool_tokens < best.model_plans[-1].pool_tokens
                )
                if (
                    found.has_full_batches
                    and not (found.problem or has_small_pool)
                    and len(idle) < _MOST_IDLE
                ):
                    break
                kept.remove(idle.pop(0))
            plan = beside(kept).model_plans[-1]
            gone = [entry for entry in self.loaded.values() if entry not in kept]
            self._apply_split(budget, gone, [plan])
        _collect(gone)
        return plan

    def _no_room(self, kept: Sequence[LoadedRunner], problem: str) -> WorkbenchError:
        if names := ", ".join(e.network or e.plan.name for e in kept if self.is_busy(e)):
            return QueueFullError(
                f"The model does not fit beside {names}, which has requests. {problem} "
                "Try again when they have ended, or raise the memory budget."
            )
        return DoesNotFitError(
            "The model does not fit beside the default voice, which could not load again in this "
            f"budget. {problem} Raise the memory budget."
        )

    def set_budget(self, memory: object) -> None:
        """Requests keep their memory. Idle models may be unloaded, and the default voice last."""
        budget = self._device.budget(memory, self._runtime_bytes)
        with self._load_lock:
            with self._loop.table.lock:
                if problem := next((s.problem for s in self._needs(budget) if s.problem), ""):
                    least = as_setting(self.least_bytes)
                    raise WorkbenchError(
                        f"{problem} What is loaded needs {least}, counting the default voice."
                    )
                gone: list[LoadedRunner] = []
                default = self.loaded.get(self._default_key)
                for entry in sorted(self._unloadable(budget), key=lambda each: each is default):
                    if self._split(budget, gone).problem:
                        gone.append(entry)
                self._apply_split(budget, gone)
            _collect(gone)

    def retune(self, settings: Settings) -> None:
        with self._load_lock, self._loop.table.lock:
            self._profile = replace(self._profile, settings=settings)
            for entry in self.loaded.values():
                own = settings_for(settings, entry.plan.name)
                entry.plan = replace(entry.plan, settings=own, max_chunk_s=settings.chunks.max_s)
            self._apply_split(self.split.budget, [])

    @property
    def least_bytes(self) -> int:
        """The smallest budget that could be set now."""
        with self._loop.table.lock:
            nothing = replace(self.split.budget, total_bytes=0, others_bytes=0)
            return max(split.least_bytes for split in self._needs(nothing))

    def check_request(self, turn: Turn, text: TextQueue) -> None:
        """Refuse a request that could never be given enough memory.

        A whole decode must leave enough for a listener, or the request streams instead.
        """
        stream, spec = turn.stream, turn.stream.runner.spec
        beside_listener = self.split.request_bytes - stream.runner.footprint.worst_bytes()
        if stream.whole_decode_bytes and worst_bytes(turn, text) > beside_listener:
            stream.whole_decode_bytes = 0
            if _NOT_WHOLE not in text.warnings:
                text.warnings.append(_NOT_WHOLE)
                _log.warning(_NOT_WHOLE)
        if spec.pool and stream.kv_most > spec.pool.tokens:
            raise WorkbenchError(
                f"The request could come to {stream.kv_most:,} tokens, and the KV pool has "
                f"{spec.pool.tokens:,}. "
                "Shorten its prompt or its limit, or give the pool more memory."
            )
        if (needed := worst_bytes(turn, text)) > self.split.request_bytes:
            raise WorkbenchError(
                f"The request could need {show(needed)} at once, and the budget leaves "
                f"{show(self.split.request_bytes)}. Raise its speed, or the memory budget."
            )

    def clear(self) -> None:
        with self._loop.table.lock:
            self.loaded.clear()

    def is_busy(self, entry: LoadedRunner) -> bool:
        return bool(entry.pins) or self._loop.scheduler.is_in_use(entry.runner.spec)

    def _unloadable(self, budget: Budget) -> list[LoadedRunner]:
        idle = {key: entry for key, entry in self.loaded.items() if not self.is_busy(entry)}
        if any(split.problem for split in self._loading_default(budget)):
            idle.pop(self._default_key, None)
        return list(idle.values())

    def _loading_default(self, budget: Budget) -> list[BudgetSplit]:
        """It is kept, since every snapshot asks, with the table locked."""
        if budget not in self._default_splits:
            plans = (self._plan(self._default_key[0], each) for each in self._default_footprints)
            self._default_splits = {budget: [split_for_one(budget, plan) for plan in plans]}
        return self._default_splits[budget]

    def _needs(self, budget: Budget) -> Iterator[BudgetSplit]:
        """All that must fit: what cannot be unloaded, and in its turn the default voice."""
        yield self._split(budget, self._unloadable(budget))
        if self._default_key not in self.loaded:
            yield from self._loading_default(budget)

    def _promised_bytes(self) -> int:
        return max((r.worst_bytes for r in self._loop.table.requests.values()), default=0)

    def _split(
        self, budget: Budget, gone: list[LoadedRunner], coming: Sequence[ModelMemoryPlan] = ()
    ) -> BudgetSplit:
        plans = [entry.plan for entry in self.loaded.values() if entry not in gone]
        return split_budget(budget, [*plans, *coming], self._promised_bytes())

    def _apply_split(
        self, budget: Budget, gone: list[LoadedRunner], coming: Sequence[ModelMemoryPlan] = ()
    ) -> None:
        with self._loop.table.lock:
            self.split, self._default_splits = self._split(budget, gone, coming), {}
            for entry in gone:
                del self.loaded[entry.plan.name, entry.network]
                entry.runner.unload()
            for entry, limits in zip(self.loaded.values(), self.split.limits, strict=False):
                entry.runner.spec.limits = limits
            self._loop.scheduler.memory.capacity_bytes = self.split.request_bytes
            if not self._is_gpu:  # one phase runs at a time
                self._loop.trimmer.working_bytes = max(map(self.split.working_bytes, Phase))
            self._loop.table.lock.notify_all()


def _collect(gone: list[LoadedRunner]) -> None:
    if gone:  # collecting stops every thread for a moment
        gc.collect()
        give_back_memory()
