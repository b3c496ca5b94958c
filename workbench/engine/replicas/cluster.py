"""All that the project asks of Ray: a cluster, room on it, and calls to an actor."""

import logging
import os
import socket
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from workbench.cancellation import POLL_S, check_cancelled
from workbench.container import usable_cores
from workbench.engine.replicas.messages import ReplicaLostError
from workbench.engine.replicas.replica import Replica
from workbench.errors import FaultError, WorkbenchError, one_line
from workbench.extras import install_command

_MOST_THREADS = 8  # for each replica, on a cluster that others may share
_CONNECT_S = 3.0
_OBJECT_STORE_BYTES = 256 << 20  # Ray would set aside a third of the RAM
_OWN_THREAD = ("poll_outputs", "send_commands")
_OTHER_THREADS = 64


@dataclass(frozen=True, slots=True)
class ReplicaResources:
    """What each replica is given."""

    threads: int
    cpus: int  # reserved with Ray
    gpus: int
    ram_fraction: float  # of its machine's


class Actor:
    """A `Replica` in a process of its own."""

    def __init__(self, ray: Any, share: ReplicaResources) -> None:
        if not ray.is_initialized():  # it would start a new cluster by itself
            raise ReplicaLostError("Ray has been shut down")
        self._ray = ray
        self.plugins: set[str] = set()  # the model families that it has been sent
        kind = ray.remote(concurrency_groups=dict.fromkeys(_OWN_THREAD, 1))(Replica)
        self._handle = kind.options(
            num_cpus=share.cpus,
            num_gpus=share.gpus,
            max_concurrency=_OTHER_THREADS,
            scheduling_strategy="SPREAD",
            enable_task_events=False,  # Ray would keep a record of every call
        ).remote()
        self._methods = {
            name: getattr(self._handle, name).options(concurrency_group=name)
            for name in _OWN_THREAD
        }

    def call(self, name: str, *arguments: object, timeout_s: float | None = None) -> Any:
        """It raises the replica's own `WorkbenchError`, or `ReplicaLostError`."""
        errors = self._ray.exceptions
        if not self._ray.is_initialized():
            raise ReplicaLostError("Ray has been shut down")
        try:
            answer = (self._methods.get(name) or getattr(self._handle, name)).remote(*arguments)
        except TypeError as error:
            raise WorkbenchError(
                f"The request cannot be sent to a replica: {one_line(error)}. Give plain values."
            ) from None
        while name == "open" and not self._ray.wait([answer], timeout=POLL_S)[0]:
            check_cancelled()  # it may be waiting for a download
        try:
            return self._ray.get(answer, timeout=timeout_s)
        except errors.GetTimeoutError:
            raise ReplicaLostError(f"it did not answer for {timeout_s:g} s") from None
        except errors.RayTaskError as error:
            if isinstance(error.cause, WorkbenchError):
                raise error.cause from None
            raise FaultError(f"A replica failed: {one_line(error.cause)}. Try again.") from error
        except errors.OutOfMemoryError as error:
            raise ReplicaLostError("Ray killed it, as its machine ran out of RAM") from error
        except errors.RayError as error:
            raise ReplicaLostError("its process ended") from error

    def kill(self) -> None:
        if self._ray.is_initialized():
            self._ray.kill(self._handle)


class _Connection:
    """Ray's own processes die with the thread that started them, so it has one of its own.

    Off the main thread, Ray also leaves the program's signal handlers alone.
    """

    def __init__(self, ray: Any, address: str | None) -> None:
        self.address, self._is_over = address, threading.Event()
        connected = Future[None]()
        self._thread = threading.Thread(None, self._hold, "workbench-ray", (ray, connected))
        self._thread.daemon = True
        self._thread.start()
        try:
            connected.result()
        except BaseException:
            self.close()
            raise

    def _hold(self, ray: Any, connected: Future[None]) -> None:
        own = {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES}
        try:
            options = {} if self.address else own
            ray.init(self.address or "local", logging_level=logging.ERROR, **options)
        except Exception as error:
            advice = "Run on one of its machines, with its versions of Ray and Python."
            problem = f"Cannot join Ray: {one_line(error)}. {advice}"
            if not self.address:
                problem = f"Cannot start Ray: {one_line(error)}. Its logs say more."
            connected.set_exception(FaultError(problem))
        else:
            connected.set_result(None)
            self._is_over.wait()
        ray.shutdown()

    def close(self) -> None:
        self._is_over.set()
        self._thread.join()


class Cluster:
    """A process has one connection to Ray. If we made it, its last user closes it."""

    _lock = threading.Lock()
    _holders = 0
    _ours: _Connection | None = None

    def __init__(self, address: str | None) -> None:
        if address is not None and address != "auto":
            _check_reachable(address)
        self._ray = ray = _import_ray(is_local=address is None)
        with Cluster._lock:
            if not ray.is_initialized():
                Cluster._ours = _Connection(ray, address)
            elif Cluster._ours and address != Cluster._ours.address:
                raise WorkbenchError(
                    "Another engine of this process is on a different Ray cluster. Close it first."
                )
            Cluster._holders += 1
            self._is_private = bool(Cluster._ours) and address is None

    def release(self) -> None:
        with Cluster._lock:
            Cluster._holders -= 1
            if Cluster._ours and not Cluster._holders:
                Cluster._ours.close()
                Cluster._ours = None

    def pickle(self, plugin: object, what: str) -> bytes:
        """Unlike the standard library's, Ray's pickler takes a notebook's functions and classes."""
        try:
            pickled: bytes = self._ray.cloudpickle.dumps(plugin)
        except Exception as error:
            raise WorkbenchError(
                f"{what} cannot be sent to the replicas: {one_line(error)}. "
                "Put it in a module that they can import, or keep only plain values in it."
            ) from None
        return pickled

    def actor(self, share: ReplicaResources) -> Actor:
        return Actor(self._ray, share)

    def divide(self, count: int | None, device: str | None) -> tuple[int, ReplicaResources]:
        """With no `count`, there is one for each GPU, or else for each machine."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        free = self._ray.available_resources()
        return divide(count, device, nodes, free, usable_cores() if self._is_private else None)


def divide(
    count: int | None,
    device: str | None,
    nodes: list[dict[str, float]],
    free: dict[str, float],
    own_cores: int | None,
) -> tuple[int, ReplicaResources]:
    """Give the count and each one's resources. With `own_cores`, no CPU is reserved in Ray."""
    gpus = int(device == "cuda" or (device != "cpu" and any(n.get("GPU") for n in nodes)))
    nodes = [n for n in nodes if n.get("CPU") and (n.get("GPU") or not gpus)]
    cores = [int(n["CPU"]) for n in nodes]
    free_gpus, free_cores = int(free.get("GPU", 0)), int(free.get("CPU", 0))
    count = count or max(1, free_gpus if gpus else len(cores))
    if gpus * count > free_gpus:
        raise WorkbenchError(
            f"Each replica takes a GPU, and Ray has {free_gpus} free for {count}. "
            "Ask for fewer replicas, or for the device 'cpu'."
        )
    if own_cores:
        return count, ReplicaResources(max(1, own_cores // count), 0, gpus, 1 / count)
    for each in range(min(_MOST_THREADS, free_cores // count), 0, -1):
        fits = (min(n["CPU"] // each, n["GPU"] if gpus else count) for n in nodes)
        if sum(fits) >= count:
            return count, ReplicaResources(each, each, gpus, each / max(cores))
    raise WorkbenchError(
        f"Each replica takes a CPU, and Ray has {min(free_cores, sum(cores))} free for {count}. "
        "Ask for fewer replicas."
    )


def _import_ray(is_local: bool) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if is_local:  # in spite of its name, this is what keeps Ray's ports on loopback anywhere
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ImportError:
        raise WorkbenchError(
            f"Replicas need Ray. Install it with: {install_command('ray')}"
        ) from None
    return ray


def _check_reachable(address: str) -> None:
    """Ray would go on trying for minutes."""
    host, _, port = address.rpartition(":")
    if "/" in address or not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise WorkbenchError(
            f"Bad Ray address {address[:80]!r}. Give the head's HOST:PORT, or auto."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
    except (OSError, ValueError) as error:
        raise FaultError(
            f"Ray does not answer at {address[:80]}: {one_line(error)}. "
            "Check the address that `ray start --head` printed."
        ) from None
