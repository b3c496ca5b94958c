import pytest

import workbench
from tests.simulation.machines import toy_machine
from tests.toy import Toy
from workbench.models.catalog import CATALOG


@pytest.fixture
def toy_engine(monkeypatch):
    """Makes an engine for the toy model on the toy machine, on a virtual clock by default."""
    named = type("toy", (Toy,), {})

    def make(device=None, **options):
        options = {"threaded": False} | options
        return workbench.Engine(named, device=device or toy_machine(), **options)

    yield make
    assert "toy" not in CATALOG.built_in
