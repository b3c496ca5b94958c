"""Runs the golden cases on an engine. The tests of both backends share it."""

import numpy as np

from tests.helpers import loaded_runner, snr_db
from tests.models.qwen3_tts import tiny

GOLDENS = np.load(tiny.HERE / "goldens.npz")


def cases_of(variant):
    return [name for name, case in tiny.CASES.items() if case[0] == variant]


def record_codes(engine, monkeypatch):
    """Each stream's codes, as they reach the codec."""
    runner, codes = loaded_runner(engine), {}
    vocode = type(runner).vocode

    def recording(_, batch):
        for stream, count in batch:
            passage = stream.passages[0]
            codes.setdefault(stream, []).extend(passage.codes[passage.vocoded :][:count])
        return vocode(runner, batch)

    monkeypatch.setattr(type(runner), "vocode", recording)
    return codes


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
    made = codes[speech._job.stream]
    length = min(len(samples), len(expected))
    is_equal = (
        len(samples) == len(expected) and made == GOLDENS[f"{name}: codes"][-len(made) :].tolist()
    )
    return is_equal, snr_db(expected[:length], samples[:length])


def check_alone_and_batched(engine, variant, clip, monkeypatch):
    codes, names = record_codes(engine, monkeypatch), cases_of(variant)
    results = [compare(name, start(engine, name, clip), codes) for name in names]
    _, cursor = engine.records()
    engine.policy, speeches = "round-robin", []
    for name in names * 2:  # each joins late, beside sampling strangers that leave early
        speeches.append((name, start(engine, name, clip)))
        stranger = engine.speak("Someone else.", max_frames=7, seed=1)
        for _ in range(5):
            engine.step()
    results += [compare(name, speech, codes) for name, speech in speeches]
    stranger.result()
    assert all(is_equal and db > 60 for is_equal, db in results), results
    steps = [record for record in engine.records(cursor)[0] if hasattr(record, "rows")]
    assert {step.phase for step in steps if len(step.rows) > 1} >= {"generation"}
