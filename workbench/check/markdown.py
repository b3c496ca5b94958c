"""A report as text to paste into a bug: Markdown that also reads well in a terminal."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.check.listening import MOST_WORD_ERRORS
from workbench.check.parity import LEAST_DB
from workbench.check.report import (
    Agreement,
    Kernels,
    Listening,
    Machine,
    Memory,
    Outcome,
    Parity,
    Report,
    Speed,
    Trial,
)
from workbench.lab.formatting import counted, duration, percent
from workbench.sizes import show

_TOKEN = re.compile(r"\bhf_\w{8,}")
_FOLDERS = re.compile(r"""(?<![\w.:/~…])(?:~|[A-Za-z]:)?[/\\](?:[^\s/\\'"`]+[/\\])+""")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def without_private(report: Report) -> Report:
    """Take out folders and tokens, which errors and a model's path may hold."""
    home = os.path.expanduser("~").rstrip("/\\")  # its name may have spaces

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(each) for key, each in value.items()}
        if isinstance(value, list):
            return [*map(clean, value)]
        if not isinstance(value, str):
            return value
        value = re.sub(rf"(?<!\w){re.escape(home)}\b", "~", value) if home else value
        return _CONTROL.sub(" ", _TOKEN.sub("hf_…", _FOLDERS.sub("…/", value)))

    return Report.model_validate(clean(report.model_dump()))


def to_markdown(report: Report) -> str:
    blocks = [
        "# workbench check",
        _machine(report.machine),
        _verdict(report),
        *_parity(report.parity, report.machine),
        *_speed(report.speed),
        *_memory(report.memory),
        *_listening(report.listening),
    ]
    return "\n\n".join(filter(None, blocks))


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (columns, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _status(outcome: Outcome) -> str:
    return "FAILED" if outcome.status == "failed" else outcome.status


def _heading(title: str, outcome: Outcome) -> Iterator[str]:
    yield f"## {title}: {_status(outcome)}"
    yield outcome.reason


def _machine(machine: Machine) -> str:
    device = "the CPU"
    if machine.gpu_bytes:
        size = show(machine.gpu_bytes)
        device = (
            f"{machine.device_name} ({machine.device}), capability {machine.capability}, {size}"
        )
    versions = {
        "Workbench": machine.workbench,
        "Python": machine.python,
        "torch": machine.torch,
        "CUDA": machine.cuda,
        "Triton": machine.triton,
    }
    return _bullets(
        [
            f"Device: {device}, in {machine.dtype}",
            f"Host: {machine.cpu}, {show(machine.ram_bytes)} of RAM, {machine.system}",
            f"C kernels for the CPU: {machine.instructions or 'none'}",
            ", ".join(f"{name} {v}" if v else f"no {name}" for name, v in versions.items()),
        ]
    )


def _verdict(report: Report) -> str:
    passed = len(report.outcomes) - len(report.failed) - len(report.skipped)
    parts = [f"**Failed: {', '.join(report.failed)}.**"] if report.failed else []
    parts.append(f"{counted(passed, 'check')} passed.")
    parts += [f"Skipped: {', '.join(report.skipped)}."] if report.skipped else []
    parts += [f"{report.verified} is now verified on this machine."] if report.verified else []
    return " ".join([*parts, f"It took {report.duration_s:.0f} s."])


def _agreement(found: Agreement | None) -> str:
    if found is None:
        return "-"
    parts = [] if found.audio_db is None else [f"audio {found.audio_db:.0f} dB"]
    parts += [] if found.states_db is None else [f"states {found.states_db:.0f} dB"]
    parts += [] if found.same_codes is None else [f"codes {percent(found.same_codes)}"]
    return ", ".join(parts)


def _graphs(kernels: Kernels | None) -> str:
    if not (kernels and kernels.graphs):
        return "none" if kernels else "-"
    return f"{kernels.graphs}, {show(kernels.graph_bytes)}, {kernels.graph_misses} missed"


def _parity(rows: Sequence[Parity], machine: Machine) -> Iterator[str]:
    limits = " and ".join(
        f"{LEAST_DB[dtype]:.0f} in {dtype}" for dtype in dict.fromkeys(row.dtype for row in rows)
    )
    yield "## Parity"
    yield (
        "Small random weights, against torch's plain kernels on the CPU in float32. "
        f"The decibels are signal over error, and must reach {limits}."
    )
    columns = ["Family", "dtype", "Result", "Alone", "In a batch", "Kernels", "Graphs"]
    cells = [
        [
            *(row.family, row.dtype, _status(row), *map(_agreement, (row.alone, row.batched))),
            *(row.kernels.kind if row.kernels else "-", _graphs(row.kernels)),
        ]
        for row in rows
    ]
    shown = len(columns) if machine.gpu_bytes else -1
    yield _table(columns[:shown], [each[:shown] for each in cells])
    notes: dict[str, dict[str, None]] = {}  # the families that each is about
    for row in rows:
        why = row.kernels.reason if row.kernels else ""
        for note in filter(None, [row.reason, why and f"Plain kernels: {why}."]):
            notes.setdefault(note, {})[row.family] = None
    yield _bullets([f"{', '.join(families)}: {note}" for note, families in notes.items()])


def _load(trial: Trial) -> str:
    return f"{trial.rate:g} a second" if trial.rate else f"{trial.concurrency} at a time"


def _speed(speed: Speed) -> Iterator[str]:
    yield from _heading("Speed", speed)
    notes = [*speed.notes]
    if speed.load_s is not None:
        weights = "dummy" if speed.is_noise else "real"
        notes.insert(0, f"{speed.model}, on {weights} weights, loaded in {speed.load_s:.1f} s.")
    if kernels := speed.kernels:
        reason = f" ({kernels.reason})" if kernels.reason else ""
        graphs = f" Graphs: {_graphs(kernels)}." if kernels.graphs else ""
        notes.append(f"Kernels: {kernels.kind}{reason}.{graphs}")
    notes += [
        f"The H100's goal at {_load(t)}, {t.goal}, is {'met' if t.meets_goal else 'missed'} here."
        for t in speed.trials
        if t.goal
    ]
    if any(trial.goal for trial in speed.trials):
        notes.append(
            "A missed goal is no failure. On an H100, the authors of nari-qwen3-tts report 27, 33 "
            "and 77 ms at p95, to audible audio, at these rates with their own texts."
        )
    if any(trial.unserved for trial in speed.trials):
        notes.append("Requests that were refused, or cut off for time, count as never served.")
    yield _bullets(notes)
    if not speed.trials:
        return
    yield _table(
        ["Load", "Served", "First audio p50", "p95", "Smooth", "× real time"],
        [
            [
                *(_load(t), f"{t.requests - t.unserved} of {t.requests}"),
                *map(duration, (t.first_audio_p50_s, t.first_audio_p95_s)),
                *(percent(t.smooth_share), f"{t.x_realtime:.1f}"),
            ]
            for t in speed.trials
        ],
    )
    yield _table(
        ["Load", "Phase", "Steps", "Mean step", "Mean batch", "Largest", "Share of time"],
        [
            [
                *(_load(trial), name, f"{p.steps:,}", duration(p.mean_step_s)),
                *(f"{p.mean_batch:.1f}", str(p.max_batch), f"{p.share:.0%}"),
            ]
            for trial in speed.trials
            for name, p in trial.phases.items()
        ],
    )


def _memory(memory: Memory) -> Iterator[str]:
    title = {"gpu": "GPU memory", "ram": "RAM", None: "Memory"}[memory.kind]
    yield from _heading(title, memory)
    if memory.peak:
        yield f"The peak includes loading, and is planned for {counted(memory.streams, 'stream')}."
        if memory.kind == "ram" and any(part.name == "KV pool" for part in memory.parts):
            yield "The KV pool takes RAM only as it fills."
        rows = [*memory.parts, memory.peak]
        yield _table(
            ["Part", "Planned", "Measured"],
            [[each.name, show(each.planned_bytes), show(each.measured_bytes)] for each in rows],
        )


def _listening(heard: Listening) -> Iterator[str]:
    yield from _heading("Listening", heard)
    if heard.word_error_rate is not None:
        yield (
            f"{heard.whisper} heard {heard.words} words in the voice {heard.voice}, with "
            f"{heard.word_error_rate:.1%} errors. The most allowed is {MOST_WORD_ERRORS:.0%}."
        )
