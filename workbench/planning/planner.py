"""Whether a model fits in some memory, and how. It needs neither that device nor the weights."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from workbench.errors import WorkbenchError, unknown_name
from workbench.models.catalog import (
    CATALOG,
    DEFAULT_MODEL,
    calling_plugin,
    canonical_name,
    find_entry,
)
from workbench.models.contract import Placement
from workbench.models.footprint import Footprint
from workbench.models.runtime.devices import choose_placement
from workbench.models.runtime.memory import read_memory
from workbench.planning.advice import (
    FRACTION,
    Advice,
    advice_for_more_streams,
    advice_for_streams,
    advice_to_start,
    least_total_bytes,
)
from workbench.planning.budget import GPU_STATIC_SHARE, Budget, BudgetSplit, split_for_one
from workbench.planning.exports import rewrite_profile
from workbench.planning.model_plan import ModelMemoryPlan
from workbench.planning.profiles import Profile, settings_for
from workbench.planning.runtime import (
    GPU_RUNTIME_BYTES,
    DeviceMemory,
    later_ram_bytes,
    server_baseline,
)
from workbench.planning.settings import DEVICES
from workbench.planning.streams import (
    StreamCount,
    StreamLimit,
    allowed_streams,
    explain_limit,
    peak_bytes,
)
from workbench.scheduler.work import Phase
from workbench.sizes import MIB, parse_amount, show

_LENGTHS_S = (10, 30, 120)
_USUAL_STREAMS = 16
# An engine measures its runtime and working memory at start. A plan allows for this much more.
_RUNTIME_MARGIN, _WORKING_MARGIN = 0.05, 0.3


@dataclass(frozen=True, slots=True)
class BudgetItem:
    name: str
    bytes: int
    is_estimate: bool  # false if it is computed exactly, or is the remainder


@dataclass(frozen=True, slots=True)
class MemoryPlan:
    model: str
    device: str  # `gpu` or `cpu`
    dtype: str
    mode: str
    budget_bytes: int
    starts: bool  # the server starts, and can serve at least one request
    fits: bool  # the server starts, and runs all of `asked` at once
    asked: StreamCount | None
    problem: str
    parts: list[BudgetItem]
    pool_tokens: int
    max_batch: dict[str, int]
    streams: list[StreamLimit]
    limits: dict[str, str]  # each limit that `streams` names, and how to raise it
    peak_bytes: int  # predicted, for `peak_of`
    peak_of: StreamCount
    advice: str
    planned_profile: str  # YAML of the settings that these figures are for
    profile: str  # YAML, with the advice taken
    warnings: list[str]

    @property
    def verdict(self) -> str:
        where = f"{show(self.budget_bytes)} of {'RAM' if self.device == 'cpu' else 'GPU memory'}"
        where += f", as {self.dtype}"
        if not self.starts:
            return f"{self.model} does not fit in {where}."
        if not self.fits:
            return f"{self.model} does not fit {self.asked} at once in {where}."
        streams = f", with {self.asked} at once" if self.asked else ""
        return f"{self.model} fits in {where}{streams}."

    @property
    def findings(self) -> list[str]:
        if not self.starts:
            return [self.problem, self.advice]
        lines = [self.problem]
        for limit, explanation in self.limits.items():
            bound = (each for each in self.streams if each.limit == limit)
            counts = ", or ".join(f"{each.count:,} of {each.length_s} s" for each in bound)
            lines.append(f"Streams at once: {counts}. The limit is {explanation}")
        batches = ", ".join(f"{size} in {phase}" for phase, size in self.max_batch.items())
        lines += [
            "These counts say nothing of speed, which `workbench capacity` measures.",
            f"Batches of up to {batches}.",
            f"The KV pool holds {self.pool_tokens:,} tokens." if self.pool_tokens else "",
            f"With {self.peak_of}, the peak should be about {show(self.peak_bytes)}.",
            self.advice,
        ]
        return [line for line in lines if line]

    def as_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, **asdict(self), "findings": self.findings}


def make_plan(profile: Profile, streams: int | None = None, length_s: int = 10) -> MemoryPlan:
    """Plan a profile's model. With `streams`, it fits only if that many of `length_s` run."""
    placement, budget, plan = _prepare(profile)
    split, asked = split_for_one(budget, plan), StreamCount(length_s, streams) if streams else None
    [plan], [limits], starts = split.model_plans, split.limits, not split.problem
    allowed = {each: allowed_streams(split, each) for each in sorted({*_LENGTHS_S, length_s})}
    problem = split.problem or (_unserved_streams(asked, allowed[length_s], plan) if asked else "")
    advice = _advise(split, profile, asked, fits=not problem)
    peak_of = StreamCount(length_s, max(1, min(streams or _USUAL_STREAMS, allowed[length_s].count)))

    def write(settings: Profile, memory: object) -> str:
        """The profile as YAML, with every default that depends on the machine written out."""
        named = str(profile.settings.device)
        device = named if ":" in named else placement.device.partition(":")[0]
        workers = settings.settings.elastic_workers or plan.workers or None
        now = {"device": device, "memory": memory, "elastic_workers": workers}
        return rewrite_profile(settings, now)

    return MemoryPlan(
        model=plan.name,
        device="cpu" if placement.is_cpu else "gpu",
        dtype=placement.dtype,
        mode=plan.mode,
        budget_bytes=budget.total_bytes,
        starts=starts,
        fits=not problem,
        asked=asked,
        problem=problem,
        parts=_budget_items(split),
        pool_tokens=plan.pool_tokens,
        max_batch={phase.value: limits[phase].max_requests if starts else 0 for phase in Phase},
        streams=list(allowed.values()),
        limits={each.limit: explain_limit(split, each.limit) for each in allowed.values()},
        peak_bytes=peak_bytes(split, peak_of),
        peak_of=peak_of,
        advice=advice.text,
        planned_profile=write(profile, profile.settings.memory),
        profile=write(advice.profile, advice.memory or profile.settings.memory),
        warnings=_warnings(profile, plan, budget),
    )


def least_memory_bytes(profile: Profile) -> int | None:
    """The smallest budget in which a server starts with this profile, or None if there is none."""
    _, budget, plan = _prepare(profile)
    budget = replace(budget, others_bytes=0)
    return least_total_bytes(budget, lambda each: not split_for_one(each, plan).problem)


def with_fraction(profile: Profile, fraction: float | None) -> Profile:
    """The profile with this `mem_fraction_static`. None leaves the pool's size automatic."""
    name = _model_name(profile)
    if fraction == settings_for(profile.settings, name).pool.mem_fraction_static:
        return profile
    return profile.changed(name, [(Phase.GENERATION, FRACTION, fraction)])


def _model_name(profile: Profile) -> str:
    return canonical_name(profile.settings.model or DEFAULT_MODEL)


def _prepare(profile: Profile) -> tuple[Placement, Budget, ModelMemoryPlan]:
    given, name = profile.settings, _model_name(profile)
    amount = 1.0 if given.memory is None else parse_amount(given.memory)
    placement, footprint = _place(profile, name, is_any_machine=isinstance(amount, int))
    runtime = GPU_RUNTIME_BYTES
    if placement.is_cpu:
        server = server_baseline()
        runtime = round((1 + _RUNTIME_MARGIN) * server.ram_bytes) + later_ram_bytes(server.cores)
    if isinstance(amount, int):
        budget = Budget(amount, runtime)
    else:
        budget = DeviceMemory.read(placement.device).budget(given.memory, runtime)
        budget = replace(budget, total_bytes=max(MIB, budget.total_bytes))
    working = {p: round((1 + _WORKING_MARGIN) * n) for p, n in footprint.unit_bytes.items()}
    cores = server_baseline().cores if settings_for(given, name).elastic else 1
    plan = ModelMemoryPlan.of(
        name, replace(footprint, unit_bytes=working), given, not placement.is_cpu, cores
    )
    return placement, budget, replace(plan, has_margin=True)


def _unserved_streams(asked: StreamCount, allowed: StreamLimit, plan: ModelMemoryPlan) -> str:
    accepted = min(asked.count, plan.max_requests)
    fates = {"wait": accepted - allowed.count, "be refused": asked.count - accepted}
    rest = " and ".join(f"{count:,} would {fate}" for fate, count in fates.items() if count > 0)
    return f"Only {allowed.count:,} would run at once, and {rest}." if rest else ""


def _advise(split: BudgetSplit, profile: Profile, asked: StreamCount | None, fits: bool) -> Advice:
    [plan] = split.model_plans
    if fits:  # advice for another length could lower the count at the length asked for
        better = advice_for_more_streams(split, profile, asked.length_s if asked else _LENGTHS_S[1])
        return better or Advice("", profile)
    if asked is None or asked.count == 1:
        return advice_to_start(split.budget, plan, profile)
    advice = advice_for_streams(asked, split.budget, plan, profile)
    if advice.memory and (better := advice_for_more_streams(split, profile, asked.length_s)):
        return replace(advice, text=f"{better.text} {advice.text}")
    return advice


def _place(profile: Profile, name: str, is_any_machine: bool) -> tuple[Placement, Footprint]:
    """Given only a size, a large model is planned for a GPU and a small one for this machine."""
    given = profile.settings
    entry = find_entry(name)

    def estimate(placement: Placement) -> Footprint:
        source = entry.source if name == entry.name else name
        with calling_plugin(entry, "estimate"):
            return entry.family().estimate(source, placement, given.voice or "")

    kind = (given.device or "auto").partition(":")[0]
    if not re.fullmatch(DEVICES, given.device or "auto"):
        raise unknown_name("device", str(given.device), ["cpu", "cuda"])
    here = choose_placement("cpu" if kind == "cpu" else None, given.dtype)
    here = replace(here, backend=given.backend)
    if kind == "cuda" or (kind == "auto" and is_any_machine and estimate(here).kv):
        if not is_any_machine and here.is_cpu:
            raise WorkbenchError("There is no GPU here. Give its size, such as --memory 24GiB.")
        is_unknown = is_any_machine and given.dtype in (None, "auto")  # this one's may be a T4
        dtype = "bfloat16" if is_unknown else here.dtype
        here = replace(here, device="cuda:0", dtype=dtype)
    return here, estimate(here)


def _budget_items(split: BudgetSplit) -> list[BudgetItem]:
    """Weights are exact only for an autoregressive backbone whose own config is known."""
    [plan] = split.model_plans
    footprint = plan.footprint
    is_exact = {Phase.GENERATION: footprint.kv is not None and not _sizes_from(plan)}
    parts = [
        BudgetItem("other programs", split.budget.others_bytes, False),
        BudgetItem("runtime", split.budget.runtime_bytes, True),
        *(BudgetItem(f"{p} weights", footprint.weights[p], not is_exact.get(p)) for p in Phase),
        BudgetItem("errors in estimates", sum(map(plan.margin_bytes, Phase)), False),
        BudgetItem("voices", footprint.voices_bytes, False),
        BudgetItem("KV pool", plan.pool_bytes, False),
        BudgetItem("state pool", plan.state_bytes, False),
        BudgetItem("CUDA graphs", plan.graph_bytes, True),
        *(
            BudgetItem(f"{phase} working memory", split.working_bytes(phase), True)
            for phase in Phase
        ),
        BudgetItem("requests", max(split.request_bytes, footprint.worst_bytes()), False),
        BudgetItem("headroom", split.budget.headroom_bytes, False),
    ]
    return [part for part in parts if part.bytes]


def _warnings(profile: Profile, plan: ModelMemoryPlan, budget: Budget) -> list[str]:
    pool, warnings = plan.settings.pool, [profile.warning, plan.warning]
    share = plan.settings.stage(Phase.GENERATION).share_bytes(1 << 40)
    if profile.is_sglang and not (share or pool.mem_fraction_static or pool.kv_cache_bytes):
        warnings.append(
            "With no mem_fraction_static, SGLang-Omni's pool can take nearly all of the card, and "
            f"leave its vocoder no room. Workbench stops at {GPU_STATIC_SHARE:.2f}."
        )
    if source := _sizes_from(plan):
        warnings.append(f"The sizes of {plan.name} are from {source}, not its own files.")
    if not plan.is_gpu and (ram := read_memory("cpu").total_bytes) < budget.total_bytes:
        warnings.append(f"The plan is for another machine: this one has {show(ram)} of RAM.")
    if profile.is_sglang and "memory" not in profile.written:
        warnings.append(
            "SGLang-Omni's files have no key for the memory or the device. "
            "Give them to the server as --memory and --device."
        )
    return [warning for warning in warnings if warning]


def _sizes_from(plan: ModelMemoryPlan) -> str:
    """The source of a catalog model's sizes, if they are not from its own files."""
    return CATALOG[plan.name].sizes_from if plan.name in CATALOG else ""
