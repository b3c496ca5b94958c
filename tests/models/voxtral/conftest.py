import pytest

from tests.models.voxtral import tiny


@pytest.fixture
def folder(tmp_path):
    return tiny.build(tmp_path / "voxtral")


@pytest.fixture
def make_voxtral(make_pooled, folder):
    return lambda **options: make_pooled(folder, **options)
