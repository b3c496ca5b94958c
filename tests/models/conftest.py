import pytest

import workbench
from tests.helpers import assert_empty, loaded_runner
from tests.models.drawn import write_clip


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.wav")


@pytest.fixture
def make_pooled():
    """Threadless engines of autoregressive models. Whoever uses one must leave its pools whole."""
    engines = []

    def make(model, **options):
        options = {"device": "cpu", "dtype": "float32", "threaded": False, **options}
        engines.append(workbench.Engine(model, **options))
        return engines[-1]

    yield make
    for engine in engines:
        backend = loaded_runner(engine).backend
        assert_empty(engine)
        assert sorted(backend.free_pages) == [*range(backend.capacity // 16)]
        if hasattr(backend, "free_slots"):
            assert sorted(backend.free_slots) == [*range(backend.pool.sequences)]
        engine.close()
