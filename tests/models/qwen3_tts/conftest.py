import pytest

from tests.models.drawn import write_clip
from tests.models.qwen3_tts import tiny


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.wav")


@pytest.fixture
def make_qwen(make_pooled, tmp_path):
    def make(variant="0.6B-CustomVoice", **options):
        return make_pooled(tiny.build(tmp_path / variant, variant), **options)

    return make
