import pytest

import workbench
from tests.helpers import assert_empty, loaded_runner
from tests.models.xtts import tiny


@pytest.fixture
def clip(tmp_path):
    return tiny.write_clip(tmp_path / "clip.wav")


@pytest.fixture(scope="session")
def xtts_folder(tmp_path_factory):
    return tiny.build(tmp_path_factory.mktemp("xtts"))


@pytest.fixture
def make_xtts(xtts_folder):
    """Whoever uses one must leave its pool whole."""
    engines = []

    def make(model=xtts_folder, **options):
        options = {"device": "cpu", "dtype": "float32", "threaded": False, **options}
        engines.append(workbench.Engine(model, **options))
        return engines[-1]

    yield make
    for engine in engines:
        backend = loaded_runner(engine).backend
        assert_empty(engine)
        assert sorted(backend.free_pages) == [*range(backend.capacity // 16)]
        engine.close()
