"""The front's tie to one replica's process, for as long as that lives."""

import logging
import queue
import threading
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from workbench.clock import clock
from workbench.engine.replicas.cluster import Actor
from workbench.engine.replicas.messages import Command, News, Started
from workbench.engine.replicas.remote_job import RemoteJob
from workbench.errors import WorkbenchError, one_line

if TYPE_CHECKING:
    from workbench.engine.replicas.fleet import Fleet

_log = logging.getLogger(__name__)
SILENCE_S = 30.0  # after which a replica is taken for dead


class Link:
    """Each way has one call in flight, so messages keep their order and merge under load."""

    def __init__(
        self, fleet: "Fleet", index: int, actor: Actor, node: str, pid: int, started: Started
    ) -> None:
        self._fleet, self.index, self.actor, self.node, self.pid = fleet, index, actor, node, pid
        self.snapshot = started.snapshot
        self.jobs: set[RemoteJob] = set()
        self.last_serial = 0  # of the request that it was last given
        self.is_up = True
        # Unlike a lock, it is safe for the garbage collector to use. It takes jobs with something
        # to tell, the serials of those that nobody waits for, and None as a mere wake-up.
        self.outbox: queue.SimpleQueue[RemoteJob | int | None] = queue.SimpleQueue()
        self._lags_s: deque[float] = deque(maxlen=64)

    def serve(self) -> str:
        """Returns once the replica is lost, with the cause."""
        sender = threading.Thread(target=self._send, name="workbench-replica-out", daemon=True)
        sender.start()
        try:
            while True:
                news: News = self.actor.call("news", timeout_s=SILENCE_S)
                # Machines' clocks differ. The quickest of the latest messages says by how much.
                self._lags_s.append(clock() - news.sent_s)
                self._fleet.take_news(self, news, min(self._lags_s))
        except WorkbenchError as error:
            return str(error)
        except Exception as error:
            _log.exception("The news of replica %d could not be taken in", self.index + 1)
            return f"its news could not be taken in: {one_line(error)}"
        finally:
            self.give_up()
            self.actor.kill()  # the sender may be waiting for it
            sender.join()

    def give_up(self) -> None:
        """The sender then kills it, which ends `serve`."""
        self.is_up = False
        self.outbox.put(None)

    def _send(self) -> None:
        with suppress(WorkbenchError):  # `serve` finds the cause
            while self._send_once():
                pass
        self.actor.kill()

    def _send_once(self) -> bool:
        jobs = {self.outbox.get()}
        while not self.outbox.empty():
            jobs.add(self.outbox.get())
        with self._fleet.lock:
            if not (self.is_up and self._fleet.is_running):
                return False
            commands = [
                Command(job, has_ended=True) if isinstance(job, int) else job.take_command()
                for job in jobs
                if isinstance(job, int) or (job and job.link is self)
            ]
        self.actor.call("obey", self._fleet.policy, commands, timeout_s=SILENCE_S)
        return True
