import pytest

from tests.models.xtts import tiny


@pytest.fixture
def clip(tmp_path):
    return tiny.write_clip(tmp_path / "clip.wav")


@pytest.fixture(scope="session")
def xtts_folder(tmp_path_factory):
    return tiny.build(tmp_path_factory.mktemp("xtts"))


@pytest.fixture
def make_xtts(make_pooled, xtts_folder):
    return lambda model=xtts_folder, **options: make_pooled(model, **options)
