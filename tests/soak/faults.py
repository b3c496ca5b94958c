"""Faults that are made inside the server's process. Each raises if it did harm."""

import asyncio
import multiprocessing
import sys
import threading
import time
from unittest import mock

import psutil
import pytest

from tests.soak.plan import SHORT, TROUBLE_SEED
from workbench.errors import WorkbenchError
from workbench.models.families.piper.runner import PiperRunner
from workbench.text import espeak

STALL_S = 10.0
MAX_SKEW = 5  # a stall that was learned as a cost would make it tens of times too high


def use_the_engine_in_a_fork(engine):
    def speak():
        try:
            engine.speak("Hello.").result()
        except WorkbenchError as error:
            sys.exit(0 if "forked" in str(error) else 1)
        sys.exit(1)

    child = multiprocessing.get_context("fork").Process(target=speak)
    child.start()
    child.join(30)
    child.kill()
    child.join()
    assert child.exitcode == 0, f"the child was not told of the fork, and gave {child.exitcode}"


def raise_from_async_text(engine):
    class Unusual(BaseException):
        pass

    async def text():
        yield "Hello there. And "
        raise Unusual

    async def listen():
        await asyncio.wait_for(engine.speak(text(), seed=TROUBLE_SEED), 60)

    with pytest.raises(WorkbenchError, match="Unusual"):
        asyncio.run(listen())


def stop_espeak(engine):
    engine.speak("Hello.", seed=TROUBLE_SEED).result()
    psutil.Process(espeak._worker._process.pid).suspend()
    assert engine.speak("An uncached zeppelin.", seed=TROUBLE_SEED).result().duration_s > 0


def stall_a_first_step(engine):
    """A voice's costs are learned afresh when it is loaded, so this must be its first use."""
    _, voice, text, _ = SHORT[3]
    runners, vocode = [], PiperRunner.vocode

    def stall_once(runner, batch):
        if not runners and threading.current_thread() is engine._core.loop.thread:
            runners.append(runner)
            time.sleep(STALL_S)
        return vocode(runner, batch)

    def listener_share():
        engine.speak(text, voice=voice).result()
        return runners[0].costs.listener_share

    with mock.patch.object(PiperRunner, "vocode", stall_once):
        early, *_, late = [listener_share() for _ in range(30)]
    assert early < MAX_SKEW * late, f"a listener's share was put at {early:.3f}, not {late:.3f}"
