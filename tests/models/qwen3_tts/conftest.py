import pytest

from tests.models.qwen3_tts import tiny


@pytest.fixture
def make_qwen(make_pooled, tmp_path):
    def make(variant="0.6B-CustomVoice", **options):
        return make_pooled(tiny.build(tmp_path / variant, variant), **options)

    return make
