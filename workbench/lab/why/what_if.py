"""Which change would have helped a request: the minute around it, under other settings."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.defaults import TARGET_S
from workbench.errors import DoesNotFitError, WorkbenchError
from workbench.lab.formatting import counted, duration, percent
from workbench.lab.progress import ProgressTracker
from workbench.lab.request_result import RequestResult
from workbench.lab.run import Run
from workbench.lab.scoring import percentiles
from workbench.lab.tables import ResultTable
from workbench.lab.why.explanation import explain
from workbench.lab.why.replay import LIMITS, Replayer
from workbench.planning.settings import ChunkSettings
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.policies import POLICIES

_BEFORE_S, _AFTER_S = 45.0, 15.0  # of its longest wait
_MOST_REQUESTS, _MOST_REPLICAS = 3000, 64
_POOL_SEQUENCES = (128, 512)
_GAIN, _LEAST_GAIN_S = 0.3, 0.05  # a change helps if it cuts the wait by this share, and this much
_HARM = 0.02  # of the other listeners, who may be served worse by it
_ENOUGH = 2.0  # a setting that leaves this many times the wait that replicas do is not enough
_ALIKE = 3.0  # the replay's wait must be within this factor of the recorded one
_OUTSIDE = {
    "late_text": "its text came late. Send it sooner, or in larger pieces",
    "slow_reader": "its reader was slow. Look at the client and its network",
    "not_running": "the process was not running. Look for a CPU quota, swapping or a pause",
    "loading": "a model or a voice was loading. Speak once with each before traffic comes",
    "host": "the time went outside the engine's steps. Look for other work in its process",
}


class Trial(NamedTuple):
    """One replay. Its times are None where requests failed."""

    change: str
    kind: str  # "none", "setting", "priority" or "hardware"
    wait_s: float | None  # the request's first audio and gaps
    p95_wait_s: float | None  # of everyone's
    served_well: float  # the share of the other listeners


@dataclass(frozen=True, repr=False)
class WhatIf:
    """`summary` says what would have helped. `trials` is empty if nothing was simulated."""

    summary: str
    basis: str
    trials: Sequence[Trial] = ()

    def __repr__(self) -> str:
        return f"<WhatIf: {self.summary}>"

    def __str__(self) -> str:
        return self.summary

    @property
    def table(self) -> ResultTable:
        columns = [f"Simulated ({self.basis})", "Its wait", "p95 wait", "Others served well"]
        rows = [
            [t.change, duration(t.wait_s), duration(t.p95_wait_s), percent(t.served_well)]
            for t in self.trials
        ]
        return ResultTable(columns, rows) if rows else ResultTable([], [])

    def view(self) -> dict[str, Any]:
        trials = [each._asdict() for each in self.trials]
        shown = {"summary": self.summary, "basis": self.basis, "table": self.table._asdict()}
        return shown | {"trials": trials}

    def _repr_html_(self) -> str:
        from workbench.lab.display import to_html_table

        return to_html_table(self.summary, self.table, [])


def what_if(
    run: Run, request: RequestResult, device: object, cancel: threading.Event | None
) -> WhatIf:
    found = explain(run, request)
    if not request.speaks:
        raise WorkbenchError(
            "Only speech is replayed. Ask about the request that spoke the answer."
        )
    if found.main_cause == "refused":
        return WhatIf("It was not refused for load, so no replay would show more.", run.basis)
    if found.main_cause == "not_known_yet":
        return WhatIf("It is still waiting. Ask again when it has ended.", run.basis)
    if request.outcome == "failed" and found.main_cause != "capacity":
        return WhatIf("It failed, and a simulation cannot replay a failure.", run.basis)
    is_late = found.waits[0].seconds > TARGET_S
    if not (is_late or request.outcome == "failed" or request.underrun_s > SMOOTH_UNDERRUN_S):
        return WhatIf("It started in time and played smoothly, so it needed no help.", run.basis)
    if advice := _OUTSIDE.get(found.main_cause):
        return WhatIf(f"No setting of the engine would have helped, since {advice}.", run.basis)

    longest = max(found.waits, key=lambda wait: wait.seconds)
    since_s, until_s = longest.start_s - _BEFORE_S, longest.start_s + _AFTER_S
    near = (r for r in run.everyone if r.speaks and r.ended_s >= since_s and r.planned_s <= until_s)
    requests = sorted(near, key=lambda each: each.planned_s)
    if len(requests) > _MOST_REQUESTS:
        raise WorkbenchError(
            f"That minute has {len(requests):,} requests, and at most {_MOST_REQUESTS:,} are "
            "replayed. Save it, and give it to `workbench compare --trace`."
        )
    replayer = Replayer(run, requests, device, ProgressTracker(None, cancel))
    if then := next((frame for frame in run.frames if frame["now_s"] >= longest.start_s), None):
        replayer.settings["policy"] = then["policy"]
    trials = list(_trials(replayer, requests, request))
    where = f"In simulation ({replayer.device.label})"
    return WhatIf(f"{where}, {_conclude(trials, request)}", replayer.device.basis, trials)


def _changes(settings: dict[str, Any], has_kv_pool: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    for name in POLICIES.built_in:
        if name != settings.get("policy"):
            yield f"the policy {name}", {"policy": name}
    chunks = ChunkSettings.model_validate(settings.get("chunks", {}))
    others = [
        ("first_s", 0.0 if chunks.first_s else 0.5),
        ("growth", 4 if chunks.growth < 4 else 2),
    ]
    for key, value in [*others, ("max_s", None if chunks.max_s else 0.5)]:
        name = f"no chunks.{key}" if value is None else f"chunks.{key}: {value:g}"
        yield name, {"chunks": chunks.model_dump() | {key: value}}
    if settings.get("memory") is not None:
        yield "no limit on memory", {"memory": None}
    if any(map(settings.get, LIMITS)):
        yield "the default batch sizes and KV pool", LIMITS
    for count in _POOL_SEQUENCES if has_kv_pool else ():
        stages = {"generation": {"engine": {"max_running_requests": count}}}
        yield f"max_running_requests: {count}", LIMITS | {"stages": stages}
    if settings.get("max_requests"):
        yield "the default max_requests", {"max_requests": None}


def _trials(
    replayer: Replayer, requests: Sequence[RequestResult], request: RequestResult
) -> Iterator[Trial]:
    index = next(n for n, each in enumerate(requests) if each is request)

    def trial(change: str, kind: str, results: list[RequestResult]) -> Trial:
        own = results.pop(index)
        heard = [each for each in results if each.realtime]
        well = sum(each.is_smooth and each.first_audio_s <= TARGET_S for each in heard)
        p95_s = percentiles(each.wait_s for each in (own, *heard))["p95"]
        share = well / len(heard) if heard else 1.0
        return Trial(change, kind, None if own.is_failed else own.wait_s, p95_s, share)

    replicas = replayer.replicas
    yield (before := trial("as it was", "none", replayer.replay({}, replicas)))
    for name, changes in _changes(replayer.settings, replayer.has_kv_pool):
        try:
            yield trial(name, "setting", replayer.replay(changes, replicas))
        except DoesNotFitError:
            continue
    yield trial("a higher priority for it", "priority", replayer.replay({}, replicas, request))
    while (replicas := 2 * replicas) <= min(_MOST_REPLICAS, 8 * replayer.replicas):
        more = trial(counted(replicas, "replica"), "hardware", replayer.replay({}, replicas))
        yield more
        if _helps(more, before) and _wait_s(more) <= TARGET_S:
            break


def _wait_s(trial: Trial) -> float:
    return math.inf if trial.wait_s is None else trial.wait_s


def _helps(trial: Trial, before: Trial) -> bool:
    if trial.wait_s is None or before.wait_s is None:
        return trial.wait_s is not None
    gain_s = before.wait_s - trial.wait_s
    return gain_s >= max(_LEAST_GAIN_S, _GAIN * before.wait_s)


def _conclude(trials: Sequence[Trial], request: RequestResult) -> str:
    before, *rest = trials
    recorded_s = None if request.outcome == "failed" else request.waited_s
    if before.wait_s is not None and not (
        recorded_s and recorded_s / _ALIKE <= before.wait_s <= recorded_s * _ALIKE
    ):
        was = f"the {duration(recorded_s)} that was recorded" if recorded_s else "refused"
        return (
            f"its wait was {duration(before.wait_s)}, not {was}, so the replay does not show "
            "what would have helped."
        )

    def best(kind: str, least_share: float = before.served_well - _HARM) -> Trial | None:
        useful = (t for t in rest if t.kind == kind and t.served_well >= least_share)
        return min((t for t in useful if _helps(t, before)), key=_wait_s, default=None)

    def gain(found: Trial) -> str:
        if before.wait_s is None:
            return f"{found.change} would have served it, with a wait of {duration(found.wait_s)}"
        cut = f"from {duration(before.wait_s)} to {duration(found.wait_s)}"
        return f"{found.change} would have cut its wait {cut}"

    setting, hardware, priority = best("setting"), best("hardware"), best("priority", 0.0)
    ahead = f" At others' expense, {gain(priority)}." if priority else ""
    if setting and hardware and _wait_s(setting) > max(TARGET_S, _ENOUGH * _wait_s(hardware)):
        nearest = f"The best setting, {setting.change}, left {duration(setting.wait_s)}."
        return f"no setting came near to more hardware: {gain(hardware)}. {nearest}{ahead}"
    if setting:
        return f"{gain(setting)}."
    if hardware:
        return f"no setting helped, and only more hardware did: {gain(hardware)}.{ahead}"
    if priority:
        return f"no setting helped, but {gain(priority)}."
    return (
        "neither a setting nor more replicas helped: only faster hardware or a smaller model would."
    )
