"""Several replicas' states, added up."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple

from workbench.engine.snapshot import (
    BudgetState,
    KvState,
    ModelState,
    PhaseState,
    ReplicaState,
    Snapshot,
)
from workbench.models.runtime.memory import Memory
from workbench.scheduler.work import Phase


def add_up(
    like: Snapshot, replicas: Sequence[ReplicaState], nodes: Sequence[str], policy: str, active: int
) -> Snapshot:
    """`like` gives the keys, in case no replica is up. `nodes` has each live one's machine."""
    states = [replica.state for replica in replicas if replica.state]
    budgets = [state.budget for state in states]
    names = dict.fromkeys(name for state in [like, *states] for name in state.models)
    return Snapshot(
        policy,
        active,
        sum(state.waiting_for_memory for state in states),
        sum(state.reserved_bytes for state in states),
        _phases(state.phases for state in states),
        {name: _model([s.models[name] for s in states if name in s.models]) for name in names},
        _memory(like.memory, [state.memory for state in states], nodes),
        BudgetState(
            sum(budget.total_bytes for budget in budgets),
            sum(budget.least_bytes for budget in budgets),
            {part: sum(budget.parts[part] for budget in budgets) for part in like.budget.parts},
        ),
        {serial: dry_s for state in states for serial, dry_s in state.dry_s.items()},
        tuple(replicas),
    )


def _phases(each: Iterable[Mapping[str, PhaseState]]) -> dict[str, PhaseState]:
    """A batch is on one replica, so its size is the largest and not the sum."""
    each = list(each)
    return {
        phase.value: PhaseState(
            sum(own[phase].queue_depth for own in each),
            max((own[phase].batch_size for own in each), default=0),
        )
        for phase in Phase
    }


def _model(each: list[ModelState]) -> ModelState:
    phases = _phases(state.phases for state in each)
    if not (loaded := [state for state in each if state.mode]):
        return ModelState(phases)
    kv = None
    if pools := [state.kv for state in loaded if state.kv]:
        used, reserved, total, _ = map(sum, zip(*map(astuple, pools), strict=True))
        kv = KvState(used, reserved, total, pools[0].token_bytes)
    size = sum(state.loaded_bytes for state in loaded)
    return ModelState(phases, kv, loaded[0].mode, size, loaded[0].max_batch)


def _memory(like: Memory, each: list[Memory], nodes: Sequence[str]) -> Memory:
    allocated = sum(memory.allocated_bytes for memory in each)
    if like.kind == "gpu":
        reserved = sum(memory.reserved_bytes or 0 for memory in each)
        total = sum(memory.total_bytes for memory in each)
        return Memory("gpu", allocated, reserved, total, like.simulated)
    machines = {node: memory.total_bytes for node, memory in zip(nodes, each, strict=True)}
    return Memory("ram", allocated, None, sum(machines.values()), like.simulated)
