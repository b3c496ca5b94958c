"""One request in a worker process, where none of the server's threads exist."""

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
class Order:
    text: str
    model: str
    options: dict[str, Any]
    load_format: str
    visitor_folder: store.VisitorFolder | None


@dataclass(frozen=True, slots=True)
class Report:
    """What has happened since the last."""

    sample_rate: int
    chunk: AudioChunk | None
    steps: list[StepRecord]
    finish_reason: FinishReason | None
    committed_chars: int
    warnings: tuple[str, ...]
    usage: Usage | None


def run_order(order: Order) -> Iterator[Report | WorkbenchError]:
    """An error is yielded, since one that is raised loses its words on the way back."""
    store.visitor_folder.set(order.visitor_folder)
    try:
        yield from _run(_engine(order.model, order.load_format), order)
    except WorkbenchError as error:
        yield error


@lru_cache(maxsize=1)  # a worker may be kept for the next call
def _engine(model: str, load_format: str) -> Engine:
    return Engine(model, load_format=load_format, threaded=False)


def _run(engine: Engine, order: Order) -> Iterator[Report]:
    _, cursor = engine.records()
    speech = engine.speak(order.text, **order.options)

    def report(chunk: AudioChunk | None) -> Report:
        nonlocal cursor
        records, cursor = engine.records(cursor)
        return Report(
            speech.sample_rate,
            chunk,
            [record for record in records if isinstance(record, StepRecord)],
            speech.finish_reason,
            speech.committed_chars,
            speech.warnings,
            speech.usage,
        )

    try:
        yield report(None)
        yield from map(report, speech)  # with no thread, reading is what calls `step`
        yield report(None)
    finally:
        engine.abort(speech.id)
