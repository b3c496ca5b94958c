import pytest

from tests.models.chattts import tiny


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tiny.build(tmp_path_factory.mktemp("chattts"))


@pytest.fixture
def make_chat(make_pooled, folder):
    return lambda model=folder, **options: make_pooled(model, **options)
