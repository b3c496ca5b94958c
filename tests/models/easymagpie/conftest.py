import pytest

from tests.models.easymagpie import tiny


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return {name: tiny.build(tmp_path_factory.mktemp(name), name) for name in tiny.VARIANTS}


@pytest.fixture
def make_magpie(make_pooled, folders):
    return lambda variant="served", **options: make_pooled(folders.get(variant, variant), **options)
