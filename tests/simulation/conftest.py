import pytest

import workbench
from tests.simulation.machines import toy_machine
from tests.toy import Toy
from workbench.models.catalog import CATALOG


@pytest.fixture
def toy_engine():
    """Makes an engine for the toy model on the toy machine, on a virtual clock by default."""
    workbench.register_model("toy", Toy)

    def make(device=None, **options):
        options = {"threaded": False} | options
        return workbench.Engine("toy", device=device or toy_machine(), **options)

    yield make
    if "toy" in CATALOG:  # `make_toy` removes it too
        del CATALOG["toy"]
