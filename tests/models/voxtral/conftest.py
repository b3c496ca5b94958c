import pytest

import workbench
from tests.helpers import assert_empty, loaded_runner
from tests.models.voxtral import tiny


@pytest.fixture
def folder(tmp_path):
    return tiny.build(tmp_path / "voxtral")


@pytest.fixture
def make_voxtral(folder):
    """Whoever uses one must leave its pool whole."""
    engines = []

    def make(**options):
        options = {"device": "cpu", "dtype": "float32", "threaded": False, **options}
        engines.append(workbench.Engine(folder, **options))
        return engines[-1]

    yield make
    for engine in engines:
        backend = loaded_runner(engine).backend
        assert_empty(engine)
        assert sorted(backend.free_pages) == [*range(backend.capacity // 16)]
        engine.close()
