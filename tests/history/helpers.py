import time
from contextlib import nullcontext

import pytest

import workbench
from tests.toy import ToyRunner
from workbench.lab.load_generator import run_load
from workbench.lab.progress import ProgressTracker
from workbench.lab.targets import EngineTarget

SHORT = "Good morning to you."


def slow_down(monkeypatch, method, seconds):
    """Each step of that phase of the toy model takes that much longer."""
    real = getattr(ToyRunner, method)

    def slow(self, batch):
        time.sleep(seconds)
        return real(self, batch)

    monkeypatch.setattr(ToyRunner, method, slow)


def listen(engine, speeches):
    """Step a threadless engine dry, and read each chunk as soon as it is made."""
    while engine.step():
        for speech in speeches:
            while speech._request.read():
                pass


class _Itself(EngineTarget):
    def for_one_run(self, seed):
        """The lab would use a copy of a simulated engine, with a history of its own."""
        return nullcontext(self)


def put_load(engine, **load):
    return run_load(_Itself(engine), workbench.Load(**load), ProgressTracker(None, None))


def assert_adds_up(found, request):
    assert sum(found.causes.values()) == pytest.approx(request.waited_s, abs=1e-4)
    for wait in found.waits:
        assert sum(wait.causes.values()) == pytest.approx(wait.seconds, abs=1e-6)
        assert min(wait.causes.values(), default=0) >= 0
