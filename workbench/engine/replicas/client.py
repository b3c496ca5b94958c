"""The front's connection to one replica's process, for as long as that lives."""

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from workbench.clock import clock
from workbench.engine.replicas.cluster import Actor
from workbench.engine.replicas.messages import Command, Outputs, PickledPolicy, Started
from workbench.errors import WorkbenchError, one_line

_log = logging.getLogger(__name__)
SILENCE_S = 30.0  # after which a replica counts as dead


class ReplicaClient:
    """One call is in flight each way, so messages keep their order and merge under load."""

    def __init__(self, index: int, actor: Actor, node: str, pid: int, started: Started) -> None:
        self.index, self.actor, self.node, self.pid = index, actor, node, pid
        self.snapshot = started.snapshot
        self.serials: set[int] = set()  # of its requests
        self.last_serial = 0  # of the request that it was last given
        self.is_up = True
        # Unlike a lock, this queue is safe for the garbage collector to use. It takes commands, the
        # serials of requests that have one to send, and None to wake the sender.
        self.outbox: queue.SimpleQueue[Command | int | None] = queue.SimpleQueue()
        self._policy: PickledPolicy | None = None
        self._lags_s: deque[float] = deque(maxlen=64)

    def call(self, name: str, policy: PickledPolicy, *arguments: object, **options: Any) -> Any:
        """Call a method that takes the policy first, which is sent only if it has changed."""
        new = None if policy is self._policy else policy
        result = self.actor.call(name, new, *arguments, **options)
        self._policy = policy
        return result

    def serve(
        self,
        take_commands: Callable[[set[int]], tuple[PickledPolicy, list[Command]] | None],
        apply_outputs: Callable[[Outputs, float], None],
    ) -> str:
        """Exchange messages until the replica is lost, and give the cause."""
        sender = threading.Thread(None, self._send, "workbench-replica-out", [take_commands])
        sender.daemon = True
        sender.start()
        try:
            while True:
                outputs: Outputs = self.actor.call("poll_outputs", timeout_s=SILENCE_S)
                # Machines' clocks differ. The quickest of the latest messages says by how much.
                self._lags_s.append(clock() - outputs.sent_s)
                apply_outputs(outputs, min(self._lags_s))
        except WorkbenchError as error:
            return str(error)
        except Exception as error:
            _log.exception("The outputs of replica %d could not be applied", self.index + 1)
            return f"its outputs could not be applied: {one_line(error)}"
        finally:
            self.give_up()
            self.actor.kill()  # the sender may be waiting for it
            sender.join()

    def give_up(self) -> None:
        """Have the sender kill the replica, which ends `serve`."""
        self.is_up = False
        self.outbox.put(None)

    def _send(
        self, take_commands: Callable[[set[int]], tuple[PickledPolicy, list[Command]] | None]
    ) -> None:
        with suppress(WorkbenchError):  # `serve` finds the cause
            while True:
                items = [self.outbox.get()]
                while not self.outbox.empty():
                    items.append(self.outbox.get())
                serials = {item for item in items if isinstance(item, int)}
                if not (self.is_up and (taken := take_commands(serials))):
                    break
                commands = [*taken[1], *(item for item in items if isinstance(item, Command))]
                self.call("send_commands", taken[0], commands, timeout_s=SILENCE_S)
        self.actor.kill()
