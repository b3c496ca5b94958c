"""Faults of the process and of the loop itself. None may leave a caller waiting in silence."""

import errno
import os
import queue
import subprocess
import sys

import psutil
import pytest

from tests.helpers import TEXT, wait_until
from workbench.errors import FaultError
from workbench.models.runtime import threads


def no_handles(*_, **__):
    raise OSError(errno.EMFILE, "Too many open files")


def test_speech_goes_on_when_housekeeping_and_listeners_fail(make_toy, monkeypatch, caplog):
    engine = make_toy()
    engine._core.loop._governor._most, engine._core.loop.trimmer._due_s = 2, 0
    before = engine.snapshot().memory.allocated_bytes
    monkeypatch.setattr(threads, "_SAMPLE_S", 0)
    monkeypatch.setattr(psutil, "cpu_times", no_handles)
    monkeypatch.setattr(psutil.Process, "memory_info", no_handles)
    with engine.listening(no_handles):
        assert engine.speak(TEXT).result().duration_s > 1
    assert engine.is_running
    assert engine.snapshot().memory.allocated_bytes == before
    assert caplog.text.count("housekeeping was skipped: Too many open files") == 1


def test_when_the_loop_dies_readers_and_newcomers_are_told_why(make_toy, monkeypatch):
    engine, pieces = make_toy(), queue.SimpleQueue()
    speech = engine.speak(iter(pieces.get, None))
    monkeypatch.setattr(engine._core.loop.scheduler, "apply", lambda *_: 1 / 0)
    pieces.put(TEXT)
    for act in (lambda: list(speech), lambda: engine.speak("Hi.")):
        with pytest.raises(FaultError, match="engine stopped after ZeroDivisionError"):
            act()
    pieces.put(None)
    assert speech.finish_reason == "failed"
    assert not engine.is_running
    wait_until(lambda: not engine._core.loop.thread.is_alive())


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_the_old_engine_refuses_and_a_new_one_speaks():
    script = """if True:
        import os, queue, threading, workbench

        engine, held = workbench.Engine("piper"), threading.Event()
        begun = engine.speak(iter((pieces := queue.SimpleQueue()).get, None))

        def hold_the_lock():
            with engine._table.lock:
                held.set()
                forked.wait()

        forked = threading.Event()
        threading.Thread(target=hold_the_lock).start()
        held.wait()
        if os.fork():
            forked.set()
            assert os.wait()[1] == 0
            pieces.put("Hi."), pieces.put(None)
            print("parent", begun.result().duration_s > 0)
        else:
            for act in (begun.result, engine.step, lambda: engine.speak("Hi.")):
                try:
                    act()
                except workbench.WorkbenchError as error:
                    print("fork" in str(error))
            engine.close()
            print("child", workbench.Engine("piper").speak("Hi.").result().duration_s > 0)
    """
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=200, check=False
    )
    assert done.stdout.split() == ["True"] * 3 + ["child", "True", "parent", "True"], done.stderr
