import os
import queue
import signal

from tests.helpers import wait_until
from workbench.scheduler.records import Arrival, Departure, StepRecord


class Typist:
    """Text that comes when the test says so."""

    def __init__(self, *pieces):
        self._pieces = queue.SimpleQueue()
        self.type(*pieces)

    def type(self, *pieces):
        """None ends the text."""
        for piece in pieces:
            self._pieces.put(piece)

    def __iter__(self):
        return iter(self._pieces.get, None)


def loads(engine):
    return [each.state.active if each.state else None for each in engine.snapshot().replicas]


def wait_until_settled(engine):
    wait_until(lambda: set(loads(engine)) == {0}, timeout_s=180)


def replicas_of(engine, handle, cursor=0):
    """Those that ran a step of it."""
    steps = [record for record in engine.records(cursor)[0] if isinstance(record, StepRecord)]
    return {step.replica for step in steps for row in step.rows if row.serial == handle.serial}


def story_of(engine, handle):
    own = [r for r in engine.records()[0] if getattr(r, "serial", None) == handle.serial]
    return [getattr(r, "reason", "arrived") for r in own if isinstance(r, Arrival | Departure)]


def kill(engine, index, how=signal.SIGKILL):
    os.kill(engine.snapshot().replicas[index].pid, how)
