import pytest

import workbench
from tests.helpers import assert_empty, loaded_runner
from tests.models.drawn import write_clip
from tests.models.moss import tiny


@pytest.fixture(scope="session")
def moss_folder(tmp_path_factory):
    return tiny.build(tmp_path_factory.mktemp("moss"))


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.wav")


@pytest.fixture
def make_moss(moss_folder, clip):
    """With the clip baked as `me`. Whoever uses one must leave its pool whole."""
    engines = []

    def make(**options):
        options = {"device": "cpu", "dtype": "float32", "threaded": False, **options}
        engines.append(workbench.Engine(moss_folder, **options))
        engines[-1].bank.bake("me", clip, overwrite=True)
        return engines[-1]

    yield make
    for engine in engines:
        backend = loaded_runner(engine).backend
        assert_empty(engine)
        assert sorted(backend.free_pages) == [*range(backend.capacity // 16)]
        engine.close()
