import numpy as np
import pytest

from benchmarks.loudness import ffmpeg_lufs
from workbench import AudioChunk
from workbench.audio.loudness import SILENCE_LUFS, TARGET_LUFS, gain_for, integrated_lufs


def test_the_standards_own_tone():
    tone = np.sin(np.arange(96_000) * 2 * np.pi * 997 / 48_000).astype(np.float32)
    assert integrated_lufs(tone, 48_000) == pytest.approx(-3.01, abs=0.01)


@pytest.mark.parametrize("rate", [16_000, 22_050, 24_000, 48_000])
def test_it_agrees_with_ffmpeg_on_tones_with_gaps(rate):
    rng, times = np.random.default_rng(rate), np.arange(rate) / rate
    tones = zip(rng.permutation([0, 0, 0, 0.003, 0.1, 0.2]), rng.uniform(50, 5000, 6), strict=True)
    samples = np.concatenate([a * np.sin(2 * np.pi * hz * times) for a, hz in tones], dtype="f4")
    expected = ffmpeg_lufs(AudioChunk(samples, rate))
    assert integrated_lufs(samples, rate) == pytest.approx(expected, abs=0.15)
    assert abs(10 * np.log10(np.mean(samples**2)) - expected) > 2  # plain power would not do


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(24_000), np.ones(100)])
def test_silence_is_not_amplified(samples):
    assert integrated_lufs(samples.astype(np.float32), 24_000) == SILENCE_LUFS
    assert gain_for(SILENCE_LUFS) == gain_for(TARGET_LUFS - 21) == 1
    assert gain_for(TARGET_LUFS + 20) == pytest.approx(0.1)
