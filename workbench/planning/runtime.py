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
from workbench.planning.split import Budget
from workbench.sizes import MIB, parse_amount, show, to_bytes
from workbench.text.files import decode_text

GPU_RUNTIME_BYTES = 600 * MIB  # CUDA's context, and its libraries' own buffers
LATER_RAM_BYTES = 70 * MIB  # libraries' code and tables, which come in as they are first used
_LIBRARY_BYTES = 110 * MIB  # their code, as it is once they have been imported
_NOMINAL_EXCESS = 1.125  # a "24 GiB" card or machine can report as little as 22
_PROBE_TIMEOUT_S = 300
_PROBE = """
import sys
sys.path[:] = sys.argv[1:]
import workbench.cli, workbench.ui.app
from workbench.planning.runtime import record_fresh_server
server = record_fresh_server()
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
class Device:
    """This machine's RAM, or one of its GPUs, at one moment."""

    is_gpu: bool
    total_bytes: int
    held_bytes: int  # by this process
    obtainable_bytes: int  # that, and what is free

    @classmethod
    def read(cls, name: str) -> "Device":
        memory = read_memory(name)
        held = _held_ram_bytes() if name == "cpu" else memory.reserved_bytes or 0
        return cls(name != "cpu", memory.total_bytes, held, held + free_bytes(name))

    def budget(self, memory: object, runtime_bytes: int) -> Budget:
        """None is the whole device, and so is its nominal size. Other programs hold a part."""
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
class FreshServer:
    """The `workbench` command, once it has made its imports and before it has an engine."""

    ram_bytes: int
    cores: int


_fresh_server: FreshServer | None = None
_probe_lock = threading.Lock()


def record_fresh_server() -> FreshServer:
    """For a process that is a fresh server itself, and so needs no second one to measure."""
    global _fresh_server
    keep_to_quota()
    decode_text(b"format: 1", "A profile")  # which loads chardet's tables, about 20 MiB
    _fresh_server = FreshServer(_held_ram_bytes(), torch.get_num_threads())
    return _fresh_server


def fresh_server() -> FreshServer:
    """Measured once, in a new process: it depends on the build of torch and of every library."""
    global _fresh_server
    with _probe_lock:
        _fresh_server = _fresh_server or _probe()
        return _fresh_server


def _probe() -> FreshServer:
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
    return FreshServer(*map(int, done.stdout.split()[-2:]))
