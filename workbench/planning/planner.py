"""Whether a model fits in some memory, and how. It needs neither that device nor the weights."""

import math
import re
from dataclasses import dataclass, replace
from itertools import product

import torch

from workbench.errors import WorkbenchError, unknown_name
from workbench.models.catalog import CATALOG, DEFAULT_MODEL, canonical_name, find_entry
from workbench.models.contract import Placement
from workbench.models.devices import choose_placement
from workbench.models.footprint import Footprint
from workbench.models.memory import read_memory
from workbench.planning.advice import FRACTION, SEQUENCES, alone, describe, find_remedy, under
from workbench.planning.exports import rewrite_profile
from workbench.planning.profiles import Change, Profile
from workbench.planning.settings import DEVICES
from workbench.planning.split import GPU_STATIC_SHARE, RAM_STATIC_SHARE, Budget, Split
from workbench.planning.tenant import Tenant
from workbench.scheduler.work import CHARS_PER_S, MAX_UNREAD_S, Phase
from workbench.sizes import MIB, parse_amount, show, to_bytes

GPU_RUNTIME_BYTES = 600 * MIB  # CUDA's context, and its libraries' own buffers
_RAM_RUNTIME_BYTES = 335 * MIB  # Python, torch and the text front end
_LENGTHS_S = (10, 30, 120)
_PROMPT_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    bytes: int
    is_estimate: bool  # else it is arithmetic, or what is left


@dataclass(frozen=True, slots=True)
class Streams:
    length_s: float  # of each one's speech
    count: int  # that memory lets run at once. Whether they are fast enough is another matter


@dataclass(frozen=True, slots=True)
class MemoryPlan:
    model: str
    device: str  # `gpu` or `cpu`
    dtype: str
    mode: str
    budget_bytes: int
    fits: bool
    problem: str
    parts: list[Part]
    pool_tokens: int
    max_batch: dict[str, int]
    streams: list[Streams]
    peak_bytes: int  # predicted, for `peak_of`
    peak_of: Streams
    advice: str
    profile: str  # YAML, with the advice taken
    warnings: list[str]

    @property
    def verdict(self) -> str:
        where = f"{show(self.budget_bytes)} of {'RAM' if self.device == 'cpu' else 'GPU memory'}"
        return (
            f"{self.model} {'fits' if self.fits else 'does not fit'} in {where}, as {self.dtype}."
        )

    @property
    def findings(self) -> list[str]:
        if not self.fits:
            return [self.problem, self.advice]
        streams = ", or ".join(f"{each.count:,} of {each.length_s} s" for each in self.streams)
        batches = ", ".join(f"{size} in {phase}" for phase, size in self.max_batch.items())
        return [
            f"Streams at once: {streams}. That is what memory allows, and says nothing of speed.",
            f"Batches of up to {batches}.",
            *[f"The KV pool holds {self.pool_tokens:,} tokens."] * bool(self.pool_tokens),
            f"With {self.peak_of.count:,} streams of {self.peak_of.length_s} s, the peak should be "
            f"about {show(self.peak_bytes)}.",
            self.advice,
        ]


def make_plan(profile: Profile, load: Streams, fraction: float | None = None) -> MemoryPlan:
    """`fraction` is a `mem_fraction_static` in place of the profile's."""
    name = canonical_name(profile.settings.model or DEFAULT_MODEL)
    if fraction is not None:
        profile = profile.changed(name, [(Phase.GENERATION, FRACTION, fraction)])
    given = profile.settings
    amount = 1.0 if given.memory is None else parse_amount(given.memory)
    placement, footprint = _place(profile, name, is_any_machine=isinstance(amount, int))
    total = (
        amount
        if isinstance(amount, int)
        else max(MIB, to_bytes(amount, read_memory(placement.device).total_bytes))
    )
    budget = Budget(total, _RAM_RUNTIME_BYTES if placement.is_cpu else GPU_RUNTIME_BYTES)
    found = alone(
        budget, Tenant.of(name, footprint, given, not placement.is_cpu, torch.get_num_threads())
    )
    [tenant], [limits], fits = found.tenants, found.limits, not found.problem

    best, advice = profile, "No other setting that was tried allows clearly more streams."
    # A card has a little less than its name says, so its size is not written as a budget.
    now = {"device": given.device or placement.device.partition(":")[0]}
    memory: object = given.memory if placement.is_cpu or "memory" in profile.written else None
    if not fits:
        remedy = find_remedy(budget, tenant, profile)
        best, advice, memory = remedy.profile, remedy.advice, remedy.memory or memory
    elif better := _better(found, profile):
        best, advice = better
    return MemoryPlan(
        name,
        "cpu" if placement.is_cpu else "gpu",
        placement.dtype,
        tenant.mode,
        total,
        fits,
        found.problem,
        _parts(found),
        tenant.pool_tokens,
        {phase.value: limits[phase].max_requests * fits for phase in Phase},
        [Streams(length_s, _count(found, length_s)) for length_s in _LENGTHS_S],
        _peak_bytes(found, load),
        load,
        advice,
        rewrite_profile(best, {**now, "memory": memory}),
        _warnings(profile, tenant),
    )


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
    [tenant], footprint = found.tenants, found.tenants[0].footprint
    is_exact = {Phase.GENERATION: footprint.kv is not None and not _sizes_from(tenant)}
    parts = [
        Part("runtime", found.budget.runtime_bytes, True),
        *(Part(f"{p} weights", footprint.weights[p], not is_exact.get(p)) for p in Phase),
        Part("voices", footprint.voices_bytes, False),
        Part("KV pool", tenant.pool_bytes, False),
        Part("state pool", tenant.state_bytes, False),
        Part("CUDA graphs", tenant.graph_bytes, True),
        *(Part(f"{phase} working memory", found.working_bytes(phase), True) for phase in Phase),
        Part("requests", max(found.request_bytes, footprint.worst_bytes()), False),
        Part("headroom", found.budget.headroom_bytes, False),
    ]
    return [part for part in parts if part.bytes]


def _count(found: Split, length_s: float) -> int:
    """As the scheduler admits them: by the worst case of one segment."""
    [tenant], footprint = found.tenants, found.tenants[0].footprint
    chars = min(footprint.segment_chars, round(length_s * CHARS_PER_S))
    count = found.request_bytes // footprint.worst_bytes(chars=chars)
    if kv := footprint.kv:
        tokens = _PROMPT_TOKENS + kv.usual_tokens * chars / footprint.segment_chars
        count = min(count, tenant.sequences, int(tenant.pool_tokens / min(tokens, kv.usual_tokens)))
    return 0 if found.problem else max(1, min(count, tenant.max_requests))


def _peak_bytes(found: Split, load: Streams) -> int:
    """What would really be held, which is less than what is set aside."""
    [tenant], [limits], footprint = found.tenants, found.limits, found.tenants[0].footprint
    running = max(1, min(load.count, _count(found, load.length_s)))
    segment_s = min(load.length_s, footprint.segment_chars / CHARS_PER_S)
    frames = math.ceil(segment_s / footprint.frame_s)
    idle = found.budget.runtime_bytes + sum(footprint.weights.values()) + tenant.graph_bytes
    total = idle
    for phase, most in limits.items():
        each = min(
            most.max_units_each, segment_s * CHARS_PER_S if phase is Phase.CONDITIONING else frames
        )
        batch = min(running, most.max_requests)
        units = min(max(most.max_units, each), batch * each) + batch * most.context_units
        total += round(units * footprint.unit_bytes[phase]) * min(running, tenant.workers or 1)
    total += running * (footprint.stream_bytes + frames * footprint.frame_bytes)
    total += round(load.count * min(load.length_s, MAX_UNREAD_S) * footprint.audio_bytes_per_s)
    if kv := footprint.kv:  # RAM is committed only as it is written
        used = running * (_PROMPT_TOKENS + segment_s * kv.tokens_per_s) * kv.token_bytes
        total += tenant.pool_bytes if tenant.is_gpu else min(tenant.pool_bytes, round(used))
        total += tenant.state_bytes if tenant.is_gpu else running * kv.state_bytes
    return max(total, idle + footprint.loading_bytes)


def _better(found: Split, profile: Profile) -> tuple[Profile, str] | None:
    """Another size of pool or number of sequences, if that lets clearly more streams run."""
    [tenant], length_s = found.tenants, _LENGTHS_S[1]
    if tenant.footprint.kv is None:
        return None
    top = 91 if tenant.is_gpu else round(100 * RAM_STATIC_SHARE)
    more = [[(Phase.GENERATION, SEQUENCES, n)] for n in (48, 64, 96, 128) if n > tenant.sequences]
    pools = [[(Phase.GENERATION, FRACTION, percent / 100)] for percent in range(10, top, 2)]
    best, most, now = None, 0, _count(found, length_s)
    for sequences, pool in product([[], *more], [[], *pools]):
        changes: list[Change] = [*sequences, *pool]
        changed = profile.changed(tenant.name, changes)
        result = alone(found.budget, under(changed, tenant))
        # Estimates err, so a setting that only just fits is no advice.
        is_safe = result.spare_bytes >= found.budget.headroom_bytes
        if is_safe and (count := _count(result, length_s)) > max(most, 1.1 * now):
            advice = f"Memory allows {count} streams of {length_s} s {describe(changes)}."
            best, most = (changed, advice), count
    return best


def _warnings(profile: Profile, tenant: Tenant) -> list[str]:
    pool, warnings = tenant.settings.pool, [profile.warning, tenant.warning]
    share = tenant.settings.stage(Phase.GENERATION).share_bytes(1 << 40)
    if profile.is_sglang and not (share or pool.mem_fraction_static or pool.kv_cache_bytes):
        warnings.append(
            "With no mem_fraction_static, SGLang-Omni's pool can take nearly all of the card, and "
            f"leave its vocoder no room. Workbench stops at {GPU_STATIC_SHARE:.2f}."
        )
    if source := _sizes_from(tenant):
        warnings.append(f"The sizes of {tenant.name} are from {source}, not its own files.")
    return [warning for warning in warnings if warning]


def _sizes_from(tenant: Tenant) -> str:
    """A folder is planned from its own config."""
    return CATALOG[tenant.name].sizes_from if tenant.name in CATALOG else ""
