"""Runs the check's sections within one time limit. A section that crashes stops no other."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from workbench.check import verified
from workbench.check.machine import read_machine
from workbench.check.parity import Output, compare_family, make_reference
from workbench.check.report import Listening, Machine, Memory, Outcome, Parity, Report, Speed
from workbench.check.serving import Setup, measure_model
from workbench.check.small_models import ONNX_FAMILIES, WRITERS
from workbench.check.worker import JobError, OutOfTimeError, Worker
from workbench.clock import clock
from workbench.defaults import CHECK_MINUTES, DEFAULT_WHISPER, SIMULATED
from workbench.errors import WorkbenchError
from workbench.models.catalog import canonical_name, find_entry

_PARITY_SHARE = 0.5  # of the time. What it leaves goes to the other sections
_HANG_SHARE = 0.7  # of that, after which one family has failed, and is not merely late
_LATE = "The time ran out. Give more with --minutes."
Progress = Callable[[str], object]


def run_check(
    model: str | None = None,
    *,
    device: str | None = None,
    dtype: str | None = None,
    voices_dir: Path | None = None,
    whisper: str = DEFAULT_WHISPER,
    time_s: float = 60 * CHECK_MINUTES,
    progress: Progress = lambda _: None,
) -> Report:
    """Check every family, or one model and its family. A bad argument raises `WorkbenchError`."""
    start_s, model = clock(), None if model is None else canonical_name(model)
    if (device or "").startswith(SIMULATED):
        raise WorkbenchError(
            "The check proves real hardware, and a simulated device computes nothing. "
            "Give a real device, or use `workbench bench` to see what a simulation predicts."
        )
    if voices_dir is not None and not voices_dir.is_dir():
        raise WorkbenchError(
            f"The voices folder {str(voices_dir)!r} does not exist. Check the path."
        )
    with Worker() as worker:
        [machine] = worker.run(start_s + time_s, read_machine, device, dtype)
        families = [*(WRITERS if model is None else worker.run(start_s + time_s, _family, model))]
    report = Report(machine=machine)
    parity_s = _PARITY_SHARE * (start_s + time_s - clock())
    report.parity = check_parity(families, machine, parity_s, progress)
    setup = Setup(model, machine.device, machine.dtype, voices_dir, whisper)
    _check_serving(report, setup, start_s + time_s, progress)
    if model is not None:
        _record(report, model, progress)
    report.duration_s = clock() - start_s
    return report


def _family(model: str) -> Iterator[str]:
    """It runs in a worker, since an unknown name would be looked up on the hub."""
    yield find_entry(model).family_name


def check_parity(
    families: Sequence[str], machine: Machine, time_s: float, progress: Progress
) -> list[Parity]:
    """The reference and each dtype have a process, so that they compile and run side by side."""
    until_s, dtypes = clock() + time_s, [*dict.fromkeys(["float32", machine.dtype])]

    def deadline_s() -> float:
        return min(until_s, clock() + _HANG_SHARE * time_s)

    def refer(family: str) -> list[Output]:
        [outputs] = plain.run(deadline_s(), make_reference, family, folder / family)
        return outputs

    def compare(worker: Worker, family: str, dtype: str) -> Parity:
        found, where = Parity(family=family, dtype=dtype), "On the CPU, with plain kernels: "
        if family not in references:
            return found.ended("skipped", _lacks(family))
        try:
            reference, where = references[family].result(), ""
            given = family, folder / family, machine.device, dtype, reference
            [found] = worker.run(deadline_s(), compare_family, *given)
        except OutOfTimeError:
            if clock() >= until_s:
                return found.ended("skipped", _LATE)
            found.ended("failed", f"{where}It had not ended after {_HANG_SHARE * time_s:.0f} s.")
        except JobError as error:
            found.ended("failed", f"{where}{error}".replace(str(folder), "…"))
        return found

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="workbench-check-")))
        lanes = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(1 + len(dtypes))]
        # The workers close first, which ends the threads. Small models need few cores.
        small = {
            "WORKBENCH_HOME": str(folder),
            "OMP_NUM_THREADS": "2",
            "OMP_WAIT_POLICY": "passive",
        }
        plain = stack.enter_context(Worker(**small, WORKBENCH_NATIVE_KERNELS="0"))
        workers = [stack.enter_context(Worker(**small)) for _ in dtypes]
        references = {f: lanes[0].submit(refer, f) for f in families if not _lacks(f)}
        pending: list[Future[Parity]] = [
            lane.submit(compare, worker, family, dtype)
            for family in families
            for lane, worker, dtype in zip(lanes[1:], workers, dtypes, strict=True)
        ]
        for each in map(Future.result, pending):
            progress(f"parity: {each.family} in {each.dtype} {each.status}")
        return [*map(Future.result, pending)]


def _lacks(family: str) -> str:
    """Say why a family cannot be compared here, if it cannot."""
    if family not in WRITERS:
        return "A plugin has no small model. `workbench.plugins.check_model` tests one."
    if family in ONNX_FAMILIES and not find_spec("onnx"):
        return "It needs the onnx package. Install it with: pip install onnx"
    return ""


def _check_serving(report: Report, setup: Setup, until_s: float, progress: Progress) -> None:
    try:
        with Worker() as worker:
            for found in worker.run(until_s, measure_model, setup, until_s - clock()):
                match found:
                    case str():
                        progress(found)
                    case Speed():
                        report.speed = found
                    case Memory():
                        report.memory = found
                    case Listening():
                        report.listening = found
    except JobError as error:
        sections: list[Outcome] = [report.speed, report.memory, report.listening]
        unfinished = [each for each in sections if each.status == "skipped" and not each.reason]
        is_late = isinstance(error, OutOfTimeError)
        for each in unfinished:
            each.ended("skipped", _LATE if is_late else "It needs the section that failed.")
        if not is_late:
            (unfinished or sections)[0].ended("failed", str(error))


def _record(report: Report, model: str, progress: Progress) -> None:
    """A failure removes an earlier record. A section that was skipped changes nothing."""
    machine, heard = report.machine, report.listening
    subject = verified.Subject(
        model=model,
        source=verified.source_of(model),
        device_name=machine.device_name,
        dtype=machine.dtype,
    )
    try:
        if report.failed:
            verified.forget(subject)
        elif heard.status == "passed":
            details = heard.model_dump(include={"voice", "word_error_rate"})
            verified.remember(verified.Verification(**subject.model_dump(), **details))
            report.verified = model
    except (OSError, WorkbenchError) as error:  # the report is still worth having
        progress(f"warning: the record of this check was not changed. {error}")
