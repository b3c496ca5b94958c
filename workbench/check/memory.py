"""Sets the planner's figures against those of an engine that has just served a load."""

import torch

from workbench.check.machine import latest_runner, loaded_models
from workbench.check.report import Memory, MemoryPart
from workbench.engine.engine import Engine
from workbench.lab.hardware import peak_ram_bytes
from workbench.models.runtime.memory import free_bytes, read_memory
from workbench.planning.planner import MemoryPlan
from workbench.scheduler.work import Phase
from workbench.sizes import MIB, show

_MARGIN_SHARE, _MARGIN_BYTES = 0.15, 128 * MIB  # by which, together, the peak may pass the plan


def compare_memory(engine: Engine, plan: MemoryPlan, imports_bytes: int) -> Memory:
    """`imports_bytes` is the process's RAM before it had an engine."""
    planned, runner = {part.name: part.bytes for part in plan.parts}, latest_runner(engine)
    measured = {f"{phase} weights": runner.footprint.weights[phase] for phase in Phase}
    if pool := runner.spec.pool:
        measured["KV pool"] = pool.tokens * pool.token_bytes
    held_bytes, split = sum(measured.values()), loaded_models(engine).split
    measured |= {f"{phase} working memory": split.working_bytes(phase) for phase in Phase}
    if captured := runner.captured:  # the planner has their pool as their phases' working memory
        measured["CUDA graphs"] = captured.memory_bytes
        planned["CUDA graphs"] = sum(planned.pop(f"{p} working memory", 0) for p in captured.limits)
    parts = [
        MemoryPart(name=name, planned_bytes=planned.get(name, 0), measured_bytes=size)
        for name, size in measured.items()
        if size or name in planned
    ]
    now = read_memory(engine.device)
    if now.kind == "ram":
        runtime = "runtime, before any model", imports_bytes
        peak = MemoryPart(
            name="peak", planned_bytes=plan.peak_bytes, measured_bytes=peak_ram_bytes()
        )
    else:  # CUDA does not tell our context from other programs, so the peak leaves both out
        outside = now.total_bytes - free_bytes(engine.device) - (now.reserved_bytes or 0)
        runtime = "runtime, measured with other programs", outside
        rest = now.allocated_bytes - held_bytes
        name, wanted = "state pool, measured with all other tensors", planned.get("state pool", 0)
        parts.append(MemoryPart(name=name, planned_bytes=wanted, measured_bytes=max(0, rest)))
        peak = MemoryPart(
            name="peak, without the runtime",
            planned_bytes=plan.peak_bytes - planned["runtime"],
            measured_bytes=torch.cuda.max_memory_reserved(engine.device),
        )
    parts.append(
        MemoryPart(name=runtime[0], planned_bytes=planned["runtime"], measured_bytes=runtime[1])
    )
    excess = peak.measured_bytes - peak.planned_bytes
    is_over = excess > _MARGIN_SHARE * peak.planned_bytes + _MARGIN_BYTES
    return Memory(
        status="failed" if is_over else "passed",
        reason=f"The peak was {show(excess)} above the plan." if is_over else "",
        kind=now.kind,
        streams=plan.peak_of.count,
        parts=parts,
        peak=peak,
    )
