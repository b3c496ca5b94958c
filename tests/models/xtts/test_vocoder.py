"""A batch of chunks that differ in voice, speed, length and place in their passage."""

import numpy as np
import pytest

from tests.helpers import loaded_runner, snr_db
from tests.models.xtts import tiny
from tests.standin import counts, cuda
from workbench.models.autoregressive.passage import Passage
from workbench.models.families.xtts.runner import XttsVoice
from workbench.models.families.xtts.vocoder import LatentResampler


def mixed_batch(runner, size):
    rng, batch = np.random.default_rng(0), []
    for n in range(size):
        frames, count = [*rng.standard_normal((12 + n, tiny.HIDDEN), np.float32)], 1 + n % 2
        done = [0, 5, len(frames) - count][n % 3]
        stream = runner.dummy_stream()
        stream.voice = XttsVoice(stream.voice.latents, stream.voice.speaker + n / size)
        stream.resampler = LatentResampler([1, 2, 1.3, 0.5][n % 4], runner.vocoder.context)
        stream.passages.append(Passage(frames=frames, vocoded=done, is_generated=True))
        batch.append((stream, count))
    return batch


def test_each_member_sounds_as_it_does_alone(make_xtts):
    runner = loaded_runner(make_xtts())
    together = runner.vocode(mixed_batch(runner, 5))
    alone = [runner.vocode([member])[0] for member in mixed_batch(runner, 5)]
    assert all(snr_db(a.samples, b.samples) > 80 for a, b in zip(alone, together, strict=True))
    [[stream, count], *_] = mixed_batch(runner, 5)
    stream.passages[0].frames.reverse()
    assert snr_db(alone[0].samples, runner.vocode([(stream, count)])[0].samples) < 40


@pytest.mark.standin
def test_launches_and_copies_do_not_grow_with_the_batch(make_xtts):
    runner, found = loaded_runner(make_xtts(device="cuda")), []
    for size in counts.SIZES:
        batch, before = mixed_batch(runner, size), cuda.counts.copy()
        runner.vocode(batch)
        found.append(counts.kernels(counted := cuda.counts - before))
        assert counted["async_uploads"] <= 2  # the latents, and the layout of the batch
        assert counts.blocking_copies(counted) == 1
    assert found[1] <= 1.5 * found[0]
