import pytest

from tests.models.pocket import tiny


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return {kind: tiny.build(tmp_path_factory.mktemp(kind), kind) for kind in tiny.KINDS}


@pytest.fixture
def clip(tmp_path):
    return tiny.write_clip(tmp_path / "clip.wav")
