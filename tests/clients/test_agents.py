import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import need
from workbench import AudioChunk

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-clients/bin/python"
TEXT = "The children walked home from school together and talked about the weather."


@pytest.mark.slow
def test_each_framework_hears_the_whole_text(serve, tmp_path, word_error_rate):
    need(PYTHON.exists(), "the venv that `make test-full` makes")
    url = f"http://{serve(api_key='key')}/v1"
    subprocess.run([PYTHON, HERE / "speak.py", url, TEXT, tmp_path], check=True)
    heard = {path.name: np.fromfile(path, "<i2") / np.float32(32768) for path in tmp_path.iterdir()}
    assert len(heard) == 11
    for name, samples in heard.items():
        assert word_error_rate([TEXT], [AudioChunk(samples, 24_000)]) < 0.2, name
    assert word_error_rate([TEXT], [AudioChunk(samples[: len(samples) // 2], 24_000)]) > 0.3
