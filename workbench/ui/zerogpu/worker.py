"""Runs one request in ZeroGPU's forked worker, where none of the server's threads exist."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from workbench.audio.chunk import AudioChunk
from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError
from workbench.models.contract import Usage
from workbench.scheduler.records import FinishReason, StepRecord
from workbench.voicebank import store


@dataclass(frozen=True, slots=True)
class GpuCall:
    text: str
    options: dict[str, Any]  # of `speak`, with the model
    load_format: str
    visitor_folder: store.VisitorFolder | None


@dataclass(frozen=True, slots=True)
class GpuUpdate:
    """What has happened since the last update."""

    sample_rate: int
    chunk: AudioChunk | None
    steps: list[StepRecord]
    finish_reason: FinishReason | None
    committed_chars: int
    warnings: tuple[str, ...]
    usage: Usage | None


GpuOutput = GpuUpdate | WorkbenchError


def run_call(call: GpuCall) -> Iterator[GpuOutput]:
    """Errors are yielded, because `spaces` drops the message of one that is raised."""
    store.visitor_folder.set(call.visitor_folder)
    try:
        yield from _run(_engine(call.options["model"], call.load_format), call)
    except WorkbenchError as error:
        yield error


@lru_cache(maxsize=1)  # a worker may be kept for the next call
def _engine(model: str, load_format: str) -> Engine:
    return Engine(model, load_format=load_format, threaded=False)


def _run(engine: Engine, call: GpuCall) -> Iterator[GpuUpdate]:
    _, cursor = engine.records()
    speech = engine.speak(call.text, **call.options)

    def update(chunk: AudioChunk | None) -> GpuUpdate:
        nonlocal cursor
        records, cursor = engine.records(cursor)
        return GpuUpdate(
            speech.sample_rate,
            chunk,
            [record for record in records if isinstance(record, StepRecord)],
            speech.finish_reason,
            speech.committed_chars,
            speech.warnings,
            speech.usage,
        )

    try:
        yield update(None)
        yield from map(update, speech)  # with no thread, reading is what calls `step`
        yield update(None)
    finally:
        engine.abort(speech.id)
