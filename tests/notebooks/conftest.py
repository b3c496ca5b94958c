from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

PRELUDE = """
import asyncio, itertools, threading, time, weakref
import workbench
from tests import toy
from tests.helpers import TEXT, assert_empty, loaded_runner, wait_until

workbench.register_model("toy", toy.Toy)

def endless():
    while True:
        time.sleep(0.02)
        yield "Word. "

def our_threads():
    return sorted(t.name for t in threading.enumerate() if t.name.startswith("workbench"))
"""


class Kernel:
    """A real IPython kernel, driven as a notebook would drive it."""

    def __init__(self):
        self.manager, self.client = start_new_kernel(cwd=Path(__file__).parents[2])

    def run(self, code, interrupt=False):
        """All that the cell published. With `interrupt`, that comes once it has printed."""
        messages = []

        def note(message):
            if interrupt and "now" in message["content"].get("text", ""):
                self.manager.interrupt_kernel()
            messages.append(message)

        reply = self.client.execute_interactive(
            code, output_hook=note, timeout=60, allow_stdin=False, stop_on_error=False
        )["content"]
        if interrupt:
            assert reply.get("ename") in ("KeyboardInterrupt", "CancelledError"), reply
        else:
            assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return messages

    def show(self, code):
        """The cell's rich outputs, each by its media type."""
        kinds = ("execute_result", "display_data")
        return [each["content"]["data"] for each in self.run(code) if each["msg_type"] in kinds]


@pytest.fixture(scope="module")
def _kernel(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
        kernel = Kernel()
    try:
        kernel.run(PRELUDE)
        yield kernel
    finally:
        kernel.client.stop_channels()
        kernel.manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(_kernel):
    _kernel.run('engine = workbench.Engine("toy", device="cpu")')
    return _kernel
