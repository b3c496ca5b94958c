"""Files in each format version that has been released must open in every later release."""

import json
import struct

import numpy as np
import pytest

from workbench import VoiceBank, WorkbenchError
from workbench.voicebank.files import read_voice

VERSION_1 = {
    "__metadata__": {
        "format": "tts-workbench-voice",
        "format_version": "1",
        "name": "old",
        "model": "piper",
        "description": "From the first release",
        "source": "trio:1",
        "licence": "CC0",
        "language": "en_US",
        "network": "trio",
        "sha256": "68645d9b1172bb011298f27d2b33012e04ccce9a83728729256efb9c0584addd",
    },
    "speaker": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
}


def written(folder, keys):
    header, path = json.dumps(keys).encode(), folder / "v.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<2f", 0.5, -2))
    return path


@pytest.mark.parametrize(("dtype", "size"), [("F8_E4M3", 8), ("BF16", 4), ("I32", 2), ("F4", 16)])
def test_another_type_of_tensor_is_refused(tmp_path, dtype, size):
    speaker = VERSION_1["speaker"] | {"dtype": dtype, "shape": [size]}
    with pytest.raises(WorkbenchError, match="is damaged"):
        read_voice(written(tmp_path, VERSION_1 | {"speaker": speaker}))


def test_version_1(tmp_path):
    voice = VoiceBank().import_(path := written(tmp_path, VERSION_1))
    for key in ("name", "model", "description", "source", "licence", "language"):
        assert getattr(voice, key) == VERSION_1["__metadata__"][key]
    np.testing.assert_equal(read_voice(path).data.tensors, {"speaker": [0.5, -2]})
