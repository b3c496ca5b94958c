import pytest

import workbench
from tests.helpers import assert_empty, loaded_runner
from tests.models.drawn import write_clip
from tests.models.qwen3_tts import tiny


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.wav")


@pytest.fixture
def make_qwen(tmp_path):
    """Whoever uses one must leave its pool whole."""
    engines = []

    def make(variant="0.6B-CustomVoice", **options):
        options = {"device": "cpu", "dtype": "float32", "threaded": False, **options}
        engines.append(workbench.Engine(tiny.build(tmp_path / variant, variant), **options))
        return engines[-1]

    yield make
    for engine in engines:
        backend = loaded_runner(engine).backend
        assert_empty(engine)
        assert sorted(backend.free_pages) == [*range(backend.capacity // 16)]
        engine.close()
