import pytest

import workbench
from tests.helpers import assert_empty, loaded_runner
from tests.models.chattts import tiny


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tiny.build(tmp_path_factory.mktemp("chattts"))


@pytest.fixture
def make_chat(folder):
    """Whoever uses one must leave its pool whole."""
    engines = []

    def make(model=folder, **options):
        options = {"device": "cpu", "dtype": "float32", "threaded": False, **options}
        engines.append(workbench.Engine(model, **options))
        return engines[-1]

    yield make
    for engine in engines:
        backend = loaded_runner(engine).backend
        assert_empty(engine)
        assert sorted(backend.free_pages) == [*range(backend.capacity // 16)]
        engine.close()
