import psutil
import pytest

import workbench
from tests.helpers import assert_empty
from tests.replicas.helpers import wait_until_settled


@pytest.fixture(scope="session", autouse=True)
def _has_only_loopback():
    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        pytest.exit("Ray is tested in a network namespace of its own. Run `make test-ray`.", 1)


@pytest.fixture(scope="module")
def _pair(voices_dir):
    options = {"device": "cpu", "dtype": "float32", "voices_dir": voices_dir}
    with workbench.Engine("piper", replicas=2, **options) as engine:
        yield engine


@pytest.fixture
def pair(_pair):
    """Two replicas on a Ray of their own. Each test must leave both up and empty."""
    yield _pair
    _pair.policy, _pair.memory = "deadline", None
    wait_until_settled(_pair)
    assert_empty(_pair)
