import pytest

from tests.models.moss import tiny


@pytest.fixture(scope="session")
def moss_folder(tmp_path_factory):
    return tiny.build(tmp_path_factory.mktemp("moss"))


@pytest.fixture
def make_moss(make_pooled, moss_folder, clip):
    """With the clip baked as `me`."""

    def make(**options):
        engine = make_pooled(moss_folder, **options)
        engine.bank.bake("me", clip, overwrite=True)
        return engine

    return make
