import psutil
import pytest

from tests.check import jobs
from workbench.check import run
from workbench.check.report import Report
from workbench.check.worker import JobError, OutOfTimeError, Worker
from workbench.clock import clock


def ask(worker, job, *arguments, time_s=60):
    return list(worker.run(clock() + time_s, job, *arguments))


def test_a_worker_is_offline_is_reused_and_ends_with_its_block():
    with Worker() as worker:
        [(pid, offline)] = ask(worker, jobs.introduce)
        assert ask(worker, jobs.introduce) == [(pid, "1")] == [(pid, offline)]
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    ("job", "time_s", "error", "cause"),
    [
        (jobs.divide, 60, JobError, r"ZeroDivisionError at check/\w+.py:\d+: division by zero"),
        (jobs.die, 60, JobError, "ended by signal 9"),
        (jobs.hang, 0.1, OutOfTimeError, "time ran out"),
    ],
)
def test_a_job_that_fails_gives_its_cause_and_the_next_has_a_new_process(job, time_s, error, cause):
    with Worker() as worker:
        [(first, _)] = ask(worker, jobs.introduce)
        with pytest.raises(error, match=cause):
            ask(worker, job, 0, time_s=time_s)
        assert not psutil.pid_exists(first)
        assert ask(worker, jobs.divide, 2) == ["before", 0.5]


def test_a_crash_keeps_what_came_before_it(machine, monkeypatch):
    monkeypatch.setattr(run, "measure_model", jobs.crash_after_speed)
    run._check_serving(report := Report(machine=machine), None, clock() + 60, print)
    assert (report.failed, report.skipped, report.speed.status) == (
        ["memory"],
        ["listening"],
        "passed",
    )
    assert "illegal memory access" in report.memory.reason


def test_sections_that_run_out_of_time_are_skipped(machine, monkeypatch):
    monkeypatch.setattr(run, "measure_model", jobs.hang)
    run._check_serving(report := Report(machine=machine), None, clock() + 0.1, print)
    assert report.skipped == ["speed", "memory", "listening"]
    assert "--minutes" in report.speed.reason


def test_a_family_that_crashes_stops_no_other(machine, monkeypatch):
    monkeypatch.setattr(run, "make_reference", jobs.refer)
    monkeypatch.setattr(run, "compare_family", jobs.agree)
    rows = run.check_parity(["piper", "a plugin", "chattts"], machine, 60, print)
    assert [row.status for row in rows] == ["failed", "skipped", "passed"]
    assert rows[0].reason.startswith("On the CPU, with plain kernels: Its process was ended")


def test_a_family_that_hangs_fails_and_one_that_is_late_is_skipped(machine, monkeypatch):
    monkeypatch.setattr(run, "make_reference", jobs.hang)
    rows = run.check_parity(["piper", "kokoro", "chattts"], machine, 1.5, print)
    assert [row.status for row in rows] == ["failed", "skipped", "skipped"]
