"""Runs the golden cases on an engine. The tests of both backends share it."""

import numpy as np

from tests.helpers import cut_snr_db, stream_of
from tests.models.parity import alone_and_batched, record_frames
from tests.models.voxtral import tiny

GOLDENS = np.load(tiny.HERE / "goldens.npz")


def start(engine, name, **changes):
    text, voice, seed = tiny.CASES[name]
    return engine.speak(text, **{"voice": voice, "seed": seed, "max_frames": tiny.FRAMES} | changes)


def compare(name, speech, codes):
    """Whether the codes are equal, and how near the waveform is."""
    samples, expected = speech.result().samples[:: tiny.EVERY], GOLDENS[f"{name}: samples"]
    made = codes.get(stream_of(speech))
    is_equal = len(samples) == len(expected) and made == GOLDENS[f"{name}: codes"].tolist()
    return is_equal, cut_snr_db(expected, samples)


def check_alone_and_batched(engine, monkeypatch):
    codes = record_frames(engine, monkeypatch)
    results = alone_and_batched(
        engine,
        [*tiny.CASES],
        lambda name: start(engine, name),
        lambda name, speech: compare(name, speech, codes),
    )
    assert all(is_equal and db > 80 for is_equal, db in results), results
