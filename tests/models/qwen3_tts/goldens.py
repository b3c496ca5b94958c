"""Runs the golden cases on an engine. The tests of both backends share it."""

import numpy as np

from tests.helpers import snr_db, stream_of
from tests.models.parity import alone_and_batched, record_frames
from tests.models.qwen3_tts import tiny

GOLDENS = np.load(tiny.HERE / "goldens.npz")


def cases_of(variant):
    return [name for name, case in tiny.CASES.items() if case[0] == variant]


def start(engine, name, clip, pieces=None, **changes):
    _, text, options = tiny.CASES[name]
    options = {"temperature": 0, "max_frames": tiny.FRAMES, **options, **changes}
    if "transcript" in options:
        options["voice"] = engine.bank.bake(
            "me", clip, transcript=options.pop("transcript"), overwrite=True
        ).name
    is_streamed = options.pop("streamed", False)
    return engine.speak(pieces or (iter(text) if is_streamed else text), **options)


def compare(name, speech, codes):
    """Whether the codes are equal, and how near the waveform is."""
    samples, expected = speech.result().samples[:: tiny.EVERY], GOLDENS[f"{name}: samples"]
    made = codes[stream_of(speech)]
    length = min(len(samples), len(expected))
    is_equal = (
        len(samples) == len(expected) and made == GOLDENS[f"{name}: codes"][-len(made) :].tolist()
    )
    return is_equal, snr_db(expected[:length], samples[:length])


def check_alone_and_batched(engine, variant, clip, monkeypatch):
    codes = record_frames(engine, monkeypatch)
    results = alone_and_batched(
        engine,
        cases_of(variant),
        lambda name: start(engine, name, clip),
        lambda name, speech: compare(name, speech, codes),
    )
    assert all(is_equal and db > 60 for is_equal, db in results), results
