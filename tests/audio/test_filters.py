import numpy as np
import pytest

from tests.helpers import snr_db
from workbench.audio.filters import StreamFilter, soft_limit

RATE = 22_050


def tone(hertz, rate, seconds=0.6, size=0.5):
    return np.float32(size * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate))


def through(samples, out_rate=RATE, stretch=1.0, limits=False, cuts=()):
    chain = StreamFilter(RATE, out_rate, stretch, limits)
    return np.concatenate([*map(chain.add, np.split(samples, cuts)), chain.drain()])


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


@pytest.mark.parametrize("seed", range(20))
def test_any_cut_gives_the_same_audio_of_the_exact_length(seed):
    rng = np.random.default_rng(seed)
    samples = np.float32(rng.normal(0, 0.3, rng.integers(1, RATE)))
    rate, stretch = int(rng.integers(8000, 48_001)), rng.choice([1, 4 ** rng.uniform(-1, 1)])
    whole = through(samples, rate, stretch, seed % 2)
    cuts = np.sort(rng.integers(0, len(samples), 9))
    assert len(whole) == round(len(samples) * rate / RATE / stretch)
    assert whole == pytest.approx(through(samples, rate, stretch, seed % 2, cuts), abs=1e-5)


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 44_100, 48_000])
def test_resampling_has_no_click_and_holds_under_5_ms(rate):
    samples, inner = tone(440, RATE), slice(rate // 100, -rate // 100)
    cuts = range(700, len(samples), 700)
    assert snr_db(tone(440, rate)[inner], through(samples, rate, cuts=cuts)[inner]) > 60
    apart = np.concatenate([through(part, rate) for part in np.split(samples, cuts)])
    assert snr_db(tone(440, rate)[: rate // 2], apart[: rate // 2]) < 50
    given = StreamFilter(RATE, rate, 1, limits_peaks=True).add(samples)
    assert len(samples) / RATE - len(given) / rate < 0.005


def test_what_a_lower_rate_cannot_hold_is_filtered_out():
    assert np.abs(through(tone(6000, RATE), 8000)[100:-100]).max() < 0.002


@pytest.mark.parametrize("stretch", [0.25, 0.7, 1.6, 4])
def test_stretching_keeps_the_pitch(stretch):
    assert pitch(through(tone(220, RATE, 2), stretch=stretch), RATE) == pytest.approx(220, abs=3)


def test_a_loud_sound_is_turned_down_and_not_distorted():
    def distortion(samples):
        power = np.abs(np.fft.rfft(samples[RATE // 2 : RATE * 3 // 2])) ** 2
        return 1 - power[440] / power.sum()

    loud = tone(440, RATE, 2, size=3)
    limited = soft_limit(through(loud, limits=True))
    assert 0.8 < np.abs(limited).max() < 1
    assert distortion(limited) < 0.001 < distortion(soft_limit(loud))


def test_soft_limit_changes_only_peaks():
    samples = np.float32([-50, -0.9, -0.8, 0, 0.3, 0.85, 1])
    limited = soft_limit(samples)
    assert limited.dtype == np.float32
    assert (limited[2:5] == samples[2:5]).all()
    assert (np.diff(limited) > 0).all()
    assert np.abs(limited).max() <= 1
