"""What recording costs: throughput with and without it, and the bytes of a request."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import workbench
from workbench.engine.history.writer import recording_to_disk
from workbench.lab.hardware import describe_machine
from workbench.lab.history.query import History
from workbench.lab.prompts import PROMPTS

_ROUNDS, _AT_ONCE = 21, 16


@contextmanager
def _not_recording(engine: workbench.Engine) -> Iterator[None]:
    """It has no switch for this, so its listeners are taken off the journal."""
    journal = engine.core.table.journal
    listeners, journal.listeners = journal.listeners, []
    yield
    journal.listeners = listeners


def _burst_s(engine: workbench.Engine) -> float:
    start_s = time.perf_counter()
    for speech in [engine.speak(PROMPTS[n % len(PROMPTS)], seed=n) for n in range(_AT_ONCE)]:
        speech.result()
    return time.perf_counter() - start_s


def _compare(engine: workbench.Engine, folder: Path) -> None:
    ratios = []
    for number in range(_ROUNDS):
        seconds = {}
        for is_on in (True, False) if number % 2 else (False, True):
            with recording_to_disk(engine.recorder, folder) if is_on else _not_recording(engine):
                seconds[is_on] = _burst_s(engine)
        ratios.append(seconds[False] / seconds[True])
    low, middle, high = statistics.quantiles(ratios)
    print(f"Piper's throughput, recorded over not: {middle:.3f} (quartiles {low:.3f}, {high:.3f})")


def _own_time(engine: workbench.Engine, folder: Path) -> None:
    """The ratio above is noisier than what it measures, so this times the recorder's own calls."""
    spent_s = []

    def timed(call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*given: object, **named: object) -> object:
            start_s = time.thread_time()
            found = call(*given, **named)
            spent_s.append(time.thread_time() - start_s)
            return found

        return run

    journal = engine.core.table.journal
    journal.listeners = [*map(timed, journal.listeners)]
    with recording_to_disk(engine.recorder, folder):
        writer: Any = engine.recorder.writer
        writer.flush = timed(writer.flush)
        busy_s = sum(_burst_s(engine) for _ in range(_ROUNDS // 3))
    print(f"  Its CPU time over the engine's busy time: {sum(spent_s) / busy_s:.2%}")


def _virtual_run(engine: workbench.Engine) -> tuple[float, float]:
    """The CPU time that it took, in all threads, and the simulated time."""
    cpu_s, start_s = time.process_time(), engine.clock()
    speeches = [engine.speak(PROMPTS[n % len(PROMPTS)], seed=n) for n in range(4 * _AT_ONCE)]
    for speech in speeches:
        speech.result()
    if engine.recorder.writer:
        engine.recorder.writer.flush()
    return time.process_time() - cpu_s, engine.clock() - start_s


def _small_steps(folder: Path) -> None:
    """A fast GPU's steps are the worst case. The recorder's work is real, and theirs simulated."""
    shares = []
    with workbench.Engine("qwen3-tts-1.7b", device="sim:H100", threaded=False) as engine:
        for _ in range(_ROUNDS):
            with _not_recording(engine):
                without_s, _ = _virtual_run(engine)
            with recording_to_disk(engine.recorder, folder):
                with_s, busy_s = _virtual_run(engine)
            shares.append((with_s - without_s) / busy_s)
    print(f"Its CPU time over an H100's estimated busy time: {statistics.median(shares):.2%}")


def _describe_disk(folder: Path) -> None:
    count = len(History.open(folder).result().to_dataframe())
    size = sum(path.stat().st_size for path in folder.iterdir())
    print(f"  {size / count:,.0f} bytes a request on disk, with all of its steps")


def main() -> None:
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder, workbench.Engine("piper") as engine:
        _burst_s(engine)
        _compare(engine, Path(folder))
        _own_time(engine, Path(folder))
        _describe_disk(Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        _small_steps(Path(folder))
        _describe_disk(Path(folder))


if __name__ == "__main__":
    main()
