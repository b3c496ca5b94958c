import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import need
from workbench import AudioChunk

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-clients/bin/python"
TEXT = "The children walked home from school together and talked about the weather."


@pytest.mark.slow
def test_each_framework_hears_the_whole_text(serve, piper, monkeypatch, tmp_path, word_error_rate):
    need(PYTHON.exists(), "the venv that `make test-full` makes")
    # These clients send no seed, and Whisper mishears some of the random takes.
    monkeypatch.setattr(piper, "speak", partial(piper.speak, seed=1))
    whole_s = piper.speak(TEXT).result().duration_s
    url = f"http://{serve(api_key='key')}/v1"
    subprocess.run([PYTHON, HERE / "speak.py", url, TEXT, tmp_path], check=True)
    heard = {path.name: np.fromfile(path, "<i2") / np.float32(32768) for path in tmp_path.iterdir()}
    assert len(heard) == 11
    for name, samples in heard.items():
        # A codec pads the end, and LiveKit drops the first packet: 96 ms of a FLAC.
        assert len(samples) / 24_000 == pytest.approx(whole_s, abs=0.15), name
        assert word_error_rate([TEXT], [AudioChunk(samples, 24_000)]) < 0.2, name
    assert word_error_rate([TEXT], [AudioChunk(samples[: len(samples) // 2], 24_000)]) > 0.3
