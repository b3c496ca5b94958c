"""`speed` is a true ratio on real weights, whether the model or the stretch gives it."""

import numpy as np
import pytest

from workbench.models.non_autoregressive.durations import frames_at_speed

TEXT = "Please bring a warm coat, because the evenings are cold."
SLOW = pytest.mark.slow


@pytest.mark.parametrize("seed", range(10))
def test_whole_frames_add_up_to_the_speed(seed):
    rng = np.random.default_rng(seed)
    durations, speed = rng.exponential(2, 200), rng.uniform(0.5, 1.25)
    frames = frames_at_speed(durations, speed, np.ceil)
    assert np.ceil(durations).sum() / frames.sum() == pytest.approx(speed, rel=0.005)
    assert (frames_at_speed(durations, 1, np.ceil) == np.ceil(durations)).all()


@pytest.mark.parametrize("model", ["piper", pytest.param("kokoro", marks=SLOW)])
def test_every_speed_is_within_5_percent(request, model):
    engine = request.getfixturevalue(model)
    plain_s = engine.speak(TEXT, seed=0).result().duration_s
    for speed in (0.25, 0.6, 1.25, 3, 4):
        audio = engine.speak(TEXT, speed=speed, seed=0).result()
        assert plain_s / audio.duration_s == pytest.approx(speed, rel=0.05)
        assert audio.words[-1].start_s < audio.words[-1].end_s <= audio.duration_s + 0.001


@SLOW
@pytest.mark.parametrize("model", ["piper", "kokoro"])
def test_double_speed_is_understood(request, model, word_error_rate):
    audio = request.getfixturevalue(model).speak(TEXT, speed=2, seed=0).result()
    assert word_error_rate([TEXT], [audio]) == 0
