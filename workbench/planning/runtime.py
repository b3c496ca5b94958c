"""What a server's process holds before any model loads, and the budget that a device gives it."""

import subprocess
import sys
import threading
from dataclasses import dataclass

import psutil
import torch

from workbench.errors import FaultError, WorkbenchError
from workbench.models.runtime.memory import free_bytes, read_memory
from workbench.models.runtime.threads import keep_to_quota
from workbench.planning.budget import Budget
from workbench.sizes import MIB, parse_amount, show, to_bytes
from workbench.text.files import decode_text

GPU_RUNTIME_BYTES = 600 * MIB  # CUDA's context, and its libraries' own buffers
_LATER_BYTES = 62 * MIB  # libraries' code and tables that load on first use
_WORKSPACE_BYTES = 4 * MIB  # of the CPU's kernels, for each thread
_LIBRARY_BYTES = 110 * MIB  # libraries' mapped code, just after the imports
_NOMINAL_EXCESS = 1.125  # a "24 GiB" card or machine can report as little as 22
_PROBE_TIMEOUT_S = 300
_PROBE = """
import sys
sys.path[:] = sys.argv[1:]
from workbench.cli.server_imports import import_server
import_server(page=True)
from workbench.planning.runtime import record_server_baseline
server = record_server_baseline()
print(server.ram_bytes, server.cores)
"""


def _held_ram_bytes() -> int:
    """This process's RAM, with a fixed figure for its mapped files.

    Linux maps more of a library when more of it is in the page cache, and can drop those pages at
    any time. Counting them would let one budget start a server now, and not a minute later.
    """
    memory = psutil.Process().memory_info()
    mapped = getattr(memory, "shared", 0)  # only Linux reports it
    return memory.rss - mapped + _LIBRARY_BYTES if mapped else memory.rss


@dataclass(frozen=True, slots=True)
class DeviceMemory:
    """A reading of this machine's RAM, or of one GPU's memory."""

    is_gpu: bool
    total_bytes: int
    held_bytes: int  # by this process, apart from CUDA's context
    obtainable_bytes: int  # all that other programs do not hold

    @classmethod
    def read(cls, name: str) -> "DeviceMemory":
        memory = read_memory(name)
        if name == "cpu":
            held = _held_ram_bytes()
            return cls(False, memory.total_bytes, held, held + free_bytes(name))
        # CUDA's context is neither free nor torch's, but it is ours, and the runtime counts it.
        held = memory.reserved_bytes or 0
        obtainable = min(memory.total_bytes, held + free_bytes(name) + GPU_RUNTIME_BYTES)
        return cls(True, memory.total_bytes, held, obtainable)

    def budget(self, memory: object, runtime_bytes: int) -> Budget:
        """The budget for a `memory` setting. None, or the nominal size, means the whole device."""
        total = to_bytes(parse_amount(1.0 if memory is None else memory), self.total_bytes)
        if total > _NOMINAL_EXCESS * self.total_bytes:
            raise WorkbenchError(
                f"The memory budget is {show(total)}, and the device has "
                f"{show(self.total_bytes)}. Give less. "
                "`workbench plan` answers for another machine."
            )
        total = min(total, self.total_bytes)
        can_swap = memory is not None and not self.is_gpu
        others = 0 if can_swap else max(0, total - self.obtainable_bytes)
        return Budget(total, runtime_bytes, others)


@dataclass(frozen=True, slots=True)
class ServerBaseline:
    """What the `workbench` server has after its imports, and before it creates an engine."""

    ram_bytes: int
    cores: int


_baseline: ServerBaseline | None = None
_probe_lock = threading.Lock()


def later_ram_bytes(cores: int) -> int:
    """Give the RAM that a process takes when it first speaks, whatever the model."""
    return _LATER_BYTES + cores * _WORKSPACE_BYTES


def record_server_baseline() -> ServerBaseline:
    """Measure this process, which must be a server with no engine yet. It saves a probe later."""
    global _baseline
    keep_to_quota()
    decode_text(b"format: 1", "A profile")  # which loads chardet's tables, about 20 MiB
    _baseline = ServerBaseline(_held_ram_bytes(), torch.get_num_threads())
    return _baseline


def server_baseline() -> ServerBaseline:
    """Measured once, in a new process, since it depends on the build of every library."""
    global _baseline
    with _probe_lock:
        _baseline = _baseline or _probe()
        return _baseline


def _probe() -> ServerBaseline:
    try:
        done = subprocess.run(
            [sys.executable, "-c", _PROBE, *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_TIMEOUT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        log = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()
        cause = log.rpartition("\n")[2] or type(error).__name__
        raise FaultError(
            f"The planner could not start Python to measure the server's RAM ({cause[:200]}). "
            "Check that `workbench` starts."
        ) from None
    return ServerBaseline(*map(int, done.stdout.split()[-2:]))
