"""Ctrl-C does not wait for what cannot be interrupted. `benchmarks.stopping` times it."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

STUCK = """
import threading
from workbench.cli import stopping
from workbench.models.own_thread import in_own_thread

def load():
    print("loading", flush=True)
    threading.Event().wait()

{before}
in_own_thread(load)
"""


@contextmanager
def interrupted(before, stop):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", STUCK.format(before=before)], **pipes) as process:
        try:
            assert process.stdout.readline() == b"loading\n"
            process.send_signal(stop)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_load_that_never_ends_is_not_waited_for(stop):
    with interrupted("stopping.stop_promptly()", stop) as process:
        assert process.wait(30) == 130


def test_a_worker_process_does_not_outlive_it():
    worker = "import multiprocessing as m, time; m.Process(None, time.sleep, '', [60]).start()"
    with interrupted(f"{worker}; stopping.stop_promptly()", signal.SIGINT) as process:
        assert process.communicate(timeout=30)[0] == b""  # the worker would hold its output open


@pytest.mark.slow
def test_python_by_itself_would_wait():
    with interrupted("", signal.SIGINT) as process, pytest.raises(subprocess.TimeoutExpired):
        process.wait(4)
