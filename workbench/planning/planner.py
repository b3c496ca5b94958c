"""Whether a model fits in some memory, and how. It needs neither that device nor the weights."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from workbench.errors import WorkbenchError, unknown_name
from workbench.models.catalog import CATALOG, DEFAULT_MODEL, canonical_name, find_entry
from workbench.models.contract import Placement
from workbench.models.footprint import Footprint
from workbench.models.runtime.devices import choose_placement
from workbench.models.runtime.memory import read_memory
from workbench.planning.advice import (
    FRACTION,
    Remedy,
    alone,
    find_better,
    find_remedy,
    find_room_for,
    least_total_bytes,
)
from workbench.planning.exports import rewrite_profile
from workbench.planning.model_plan import ModelMemoryPlan
from workbench.planning.profiles import Profile, settings_for
from workbench.planning.runtime import GPU_RUNTIME_BYTES, LATER_RAM_BYTES, Device, fresh_server
from workbench.planning.settings import DEVICES
from workbench.planning.split import GPU_STATIC_SHARE, Budget, Split
from workbench.planning.streams import (
    AllowedStreams,
    Streams,
    allowed_streams,
    explain_limit,
    peak_bytes,
)
from workbench.scheduler.work import Phase
from workbench.sizes import MIB, parse_amount, show

_LENGTHS_S = (10, 30, 120)
_USUAL_STREAMS = 16
# An engine measures these as it starts. Its figures may be so much above ours, and it still starts.
_RUNTIME_MARGIN, _WORKING_MARGIN = 0.05, 0.3


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    bytes: int
    is_estimate: bool  # else it is arithmetic, or what is left


@dataclass(frozen=True, slots=True)
class MemoryPlan:
    model: str
    device: str  # `gpu` or `cpu`
    dtype: str
    mode: str
    budget_bytes: int
    starts: bool  # the server, which then serves one request at least
    fits: bool  # it starts, and runs all of `asked` at once
    asked: Streams | None
    problem: str
    parts: list[Part]
    pool_tokens: int
    max_batch: dict[str, int]
    streams: list[AllowedStreams]
    limits: dict[str, str]  # each limit that `streams` names, and how to raise it
    peak_bytes: int  # predicted, for `peak_of`
    peak_of: Streams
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
        return (
            f"{self.model} fits in {where}{f', with {self.asked} at once' if self.asked else ''}."
        )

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
    """Given `streams`, it fits only if so many run at once, each with `length_s` of speech."""
    placement, budget, model_plan = _prepare(profile)
    found, asked = alone(budget, model_plan), Streams(length_s, streams) if streams else None
    [model_plan], [limits], starts = found.model_plans, found.limits, not found.problem
    allowed = {each: allowed_streams(found, each) for each in sorted({*_LENGTHS_S, length_s})}
    problem = found.problem or (_left_out(asked, allowed[length_s], model_plan) if asked else "")
    remedy = _advise(found, profile, asked, fits=not problem)
    peak_of = Streams(length_s, max(1, min(streams or _USUAL_STREAMS, allowed[length_s].count)))

    def write(settings: Profile, memory: object) -> str:
        """With all that another machine would choose differently."""
        named = str(profile.settings.device)
        device = named if ":" in named else placement.device.partition(":")[0]
        workers = settings.settings.elastic_workers or model_plan.workers or None
        now = {"device": device, "memory": memory, "elastic_workers": workers}
        return rewrite_profile(settings, now)

    return MemoryPlan(
        model=model_plan.name,
        device="cpu" if placement.is_cpu else "gpu",
        dtype=placement.dtype,
        mode=model_plan.mode,
        budget_bytes=budget.total_bytes,
        starts=starts,
        fits=not problem,
        asked=asked,
        problem=problem,
        parts=_parts(found),
        pool_tokens=model_plan.pool_tokens,
        max_batch={phase.value: limits[phase].max_requests if starts else 0 for phase in Phase},
        streams=list(allowed.values()),
        limits={each.limit: explain_limit(found, each.limit) for each in allowed.values()},
        peak_bytes=peak_bytes(found, peak_of),
        peak_of=peak_of,
        advice=remedy.advice,
        planned_profile=write(profile, profile.settings.memory),
        profile=write(remedy.profile, remedy.memory or profile.settings.memory),
        warnings=_warnings(profile, model_plan, budget),
    )


def least_memory_bytes(profile: Profile) -> int | None:
    """The smallest budget that starts a server with its other settings, or None if none does."""
    _, budget, model_plan = _prepare(profile)
    budget = replace(budget, others_bytes=0)
    return least_total_bytes(budget, lambda each: not alone(each, model_plan).problem)


def with_fraction(profile: Profile, fraction: float | None) -> Profile:
    """With this `mem_fraction_static` in place of its own. None leaves the pool automatic."""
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
        runtime = round((1 + _RUNTIME_MARGIN) * fresh_server().ram_bytes) + LATER_RAM_BYTES
    if isinstance(amount, int):
        budget = Budget(amount, runtime)
    else:
        budget = Device.read(placement.device).budget(given.memory, runtime)
        budget = replace(budget, total_bytes=max(MIB, budget.total_bytes))
    working = {p: round((1 + _WORKING_MARGIN) * n) for p, n in footprint.unit_bytes.items()}
    cores = fresh_server().cores if settings_for(given, name).elastic else 1
    model_plan = ModelMemoryPlan.of(
        name, replace(footprint, unit_bytes=working), given, not placement.is_cpu, cores
    )
    return placement, budget, replace(model_plan, has_margin=True)


def _left_out(asked: Streams, allowed: AllowedStreams, model_plan: ModelMemoryPlan) -> str:
    accepted = min(asked.count, model_plan.max_requests)
    fates = {"wait": accepted - allowed.count, "be refused": asked.count - accepted}
    rest = " and ".join(f"{count:,} would {fate}" for fate, count in fates.items() if count > 0)
    return rest and f"Only {allowed.count:,} would run at once, and {rest}."


def _advise(found: Split, profile: Profile, asked: Streams | None, fits: bool) -> Remedy:
    [model_plan] = found.model_plans
    if fits:  # more streams of one length could be fewer of the length that was asked for
        better = find_better(found, profile, asked.length_s if asked else _LENGTHS_S[1])
        return better or Remedy("", profile)
    if asked is None or asked.count == 1:
        return find_remedy(found.budget, model_plan, profile)
    remedy = find_room_for(asked, found.budget, model_plan, profile)
    if remedy.memory and (better := find_better(found, profile, asked.length_s)):
        return replace(remedy, advice=f"{better.advice} {remedy.advice}")
    return remedy


def _place(profile: Profile, name: str, is_any_machine: bool) -> tuple[Placement, Footprint]:
    """Given only a size, a large model is planned for a GPU and a small one for this machine."""
    given = profile.settings
    entry = find_entry(name)

    def estimate(placement: Placement) -> Footprint:
        return entry.family().estimate(
            entry.hub_id if name == entry.name else name, placement, given.voice or ""
        )

    kind = (given.device or "auto").partition(":")[0]
    if not re.fullmatch(DEVICES, given.device or "auto"):
        raise unknown_name("device", str(given.device), ["cpu", "cuda"])
    here = choose_placement("cpu" if kind == "cpu" else None, given.dtype)
    here = replace(here, backend=given.backend)
    if kind == "cuda" or (kind == "auto" and is_any_machine and estimate(here).kv):
        if not is_any_machine and here.is_cpu:
            raise WorkbenchError("There is no GPU here. Give its size, such as --memory 24GiB.")
        dtype = "bfloat16" if given.dtype in (None, "auto") else here.dtype
        here = replace(here, device="cuda:0", dtype=dtype)
    return here, estimate(here)


def _parts(found: Split) -> list[Part]:
    """Only a backbone whose config is known has weights that arithmetic gives."""
    [model_plan], footprint = found.model_plans, found.model_plans[0].footprint
    is_exact = {Phase.GENERATION: footprint.kv is not None and not _sizes_from(model_plan)}
    parts = [
        Part("other programs", found.budget.others_bytes, False),
        Part("runtime", found.budget.runtime_bytes, True),
        *(Part(f"{p} weights", footprint.weights[p], not is_exact.get(p)) for p in Phase),
        Part("errors in estimates", sum(map(model_plan.margin_bytes, Phase)), False),
        Part("voices", footprint.voices_bytes, False),
        Part("KV pool", model_plan.pool_bytes, False),
        Part("state pool", model_plan.state_bytes, False),
        Part("CUDA graphs", model_plan.graph_bytes, True),
        *(Part(f"{phase} working memory", found.working_bytes(phase), True) for phase in Phase),
        Part("requests", max(found.request_bytes, footprint.worst_bytes()), False),
        Part("headroom", found.budget.headroom_bytes, False),
    ]
    return [part for part in parts if part.bytes]


def _warnings(profile: Profile, model_plan: ModelMemoryPlan, budget: Budget) -> list[str]:
    pool, warnings = model_plan.settings.pool, [profile.warning, model_plan.warning]
    share = model_plan.settings.stage(Phase.GENERATION).share_bytes(1 << 40)
    if profile.is_sglang and not (share or pool.mem_fraction_static or pool.kv_cache_bytes):
        warnings.append(
            "With no mem_fraction_static, SGLang-Omni's pool can take nearly all of the card, and "
            f"leave its vocoder no room. Workbench stops at {GPU_STATIC_SHARE:.2f}."
        )
    if source := _sizes_from(model_plan):
        warnings.append(f"The sizes of {model_plan.name} are from {source}, not its own files.")
    if not model_plan.is_gpu and (ram := read_memory("cpu").total_bytes) < budget.total_bytes:
        warnings.append(f"The plan is for another machine: this one has {show(ram)} of RAM.")
    if profile.is_sglang and "memory" not in profile.written:
        warnings.append(
            "SGLang-Omni's files have no key for the memory or the device. "
            "Give them to the server as --memory and --device."
        )
    return [warning for warning in warnings if warning]


def _sizes_from(model_plan: ModelMemoryPlan) -> str:
    """A folder is planned from its own config."""
    return CATALOG[model_plan.name].sizes_from if model_plan.name in CATALOG else ""
