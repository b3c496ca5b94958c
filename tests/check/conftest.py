import pytest

from workbench.check import worker
from workbench.check.report import Machine


@pytest.fixture
def machine():
    versions = {"workbench": "1", "python": "3", "torch": "2", "triton": None}
    host = {"cpu": "2 cores of Chip", "ram_bytes": 8 << 30, "system": "Linux"}
    return Machine(device="cpu", device_name="Chip", dtype="float32", **versions, **host)


@pytest.fixture
def in_workers(monkeypatch):
    """Have each new worker run some code before it serves."""

    def run_first(code):
        monkeypatch.setattr(
            worker, "_PROGRAM", worker._PROGRAM.replace("serve()", f"{code}\nserve()")
        )

    return run_first
