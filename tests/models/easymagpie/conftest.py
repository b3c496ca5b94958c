import pytest

import workbench
from tests.helpers import assert_empty, loaded_runner
from tests.models.easymagpie import tiny


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return {name: tiny.build(tmp_path_factory.mktemp(name), name) for name in tiny.VARIANTS}


@pytest.fixture
def make_magpie(folders):
    """Whoever uses one must leave its pools whole."""
    engines = []

    def make(variant="served", **options):
        options = {"device": "cpu", "dtype": "float32", "threaded": False, **options}
        engines.append(workbench.Engine(folders.get(variant, variant), **options))
        return engines[-1]

    yield make
    for engine in engines:
        backend = loaded_runner(engine).backend
        assert_empty(engine)
        assert sorted(backend.free_pages) == [*range(backend.capacity // 16)]
        assert sorted(backend.free_slots) == [*range(backend.pool.sequences)]
        engine.close()
