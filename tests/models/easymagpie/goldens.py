"""Runs the golden cases on an engine."""

import numpy as np

from tests.helpers import cut_snr_db, stream_of
from tests.models.easymagpie import tiny
from tests.models.parity import alone_and_batched, record_frames

GOLDENS = np.load(tiny.HERE / "goldens.npz")


def start(engine, name, pieces=None, **changes):
    _, text, voice, language = tiny.CASES[name]
    options = {"temperature": 0, "max_frames": tiny.FRAMES, "voice": voice, "language": language}
    return engine.speak(pieces or text, **options | changes)


def compare(name, speech, frames):
    """Whether the codes are equal, and how near the waveform is."""
    samples, expected = speech.result().samples[:: tiny.EVERY], GOLDENS[f"{name}: samples"]
    codes = [row for frame in frames[stream_of(speech)] for row in frame]
    is_equal = len(samples) == len(expected) and codes == GOLDENS[f"{name}: codes"].tolist()
    return is_equal, cut_snr_db(expected, samples)


def check_alone_and_batched(engine, variant, monkeypatch):
    frames = record_frames(engine, monkeypatch)
    results = alone_and_batched(
        engine,
        [name for name, case in tiny.CASES.items() if case[0] == variant],
        lambda name: start(engine, name),
        lambda name, speech: compare(name, speech, frames),
    )
    assert all(is_equal and db > 80 for is_equal, db in results), results
