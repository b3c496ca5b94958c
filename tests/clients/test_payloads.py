"""Requests as other servers' clients send them, and telephone audio, on real weights."""

import io

import av
import httpx
import numpy as np
import pytest

from tests.helpers import cut_snr_db, expand_g711, snr_db
from workbench import AudioChunk

pytestmark = pytest.mark.slow
TEXT = "The children walked home from school together and talked about the weather."
KOKORO_FASTAPI = {
    "model": "kokoro",
    "voice": "af_bella(2)+af_sky(1)",
    "response_format": "wav",
    "download_format": "mp3",
    "return_download_link": True,
    "stream": False,
    "lang_code": "a",
    "volume_multiplier": 1.0,
    "normalization_options": {"normalize": True, "unit_normalization": False},
}


def speak(address, **fields):
    url = f"http://{address}/v1/audio/speech"
    return httpx.post(url, json={"input": TEXT} | fields, timeout=300).raise_for_status().content


def decode(data):
    resampler = av.AudioResampler("flt", "mono", 24_000)
    with av.open(io.BytesIO(data)) as file:
        frames = [out for frame in file.decode(audio=0) for out in resampler.resample(frame)]
    return AudioChunk(np.concatenate([frame.to_ndarray()[0] for frame in frames]), 24_000)


def test_each_payload_gives_the_whole_text(serve, kokoro, word_error_rate):
    address = serve(kokoro)
    listed = httpx.get(f"http://{address}/v1/audio/voices").json()["voices"]
    assert "bf_emma" in [voice["id"] for voice in listed]
    payloads = {
        "Kokoro-FastAPI": KOKORO_FASTAPI,
        "Open WebUI": {"model": "piper", "voice": "bf_emma"},
        "LibreChat": {"model": "tts-1", "voice": "en_US-john-medium", "backend": "piper"},
        "Omni": {"model": "piper", "voice": "default", "language": "English", "task_type": "Base"},
    }
    for name, fields in payloads.items():
        audio = decode(speak(address, **fields))
        assert word_error_rate([TEXT], [audio]) < 0.2, name
    assert word_error_rate([TEXT], [AudioChunk(audio.samples[:40_000], 24_000)]) > 0.3


def test_kokoro_fastapis_options_change_the_sound(serve, kokoro):
    address, fields = serve(kokoro), KOKORO_FASTAPI | {"input": "After class.", "seed": 1}
    plain, quiet, british = (
        decode(speak(address, **fields | change)).samples
        for change in ({}, {"volume_multiplier": 0.5}, {"lang_code": "b"})
    )
    assert snr_db(plain, 2 * quiet) > 40
    assert cut_snr_db(plain, british) < 10


@pytest.mark.parametrize("law", ["ulaw", "alaw"])
def test_telephone_audio_is_understood(address, word_error_rate, law):
    samples = np.float32(expand_g711(speak(address, response_format=law), law))
    assert word_error_rate([TEXT], [AudioChunk(samples, 8000)]) < 0.2
    assert word_error_rate([TEXT], [AudioChunk(samples, 24_000)]) > 0.5
