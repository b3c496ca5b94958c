"""Against ports of the reference code, on a tiny random checkpoint."""

import numpy as np
import pytest

from tests.helpers import cut_snr_db, stream_of
from tests.models import parity
from tests.models.moss import tiny
from workbench.models.families.moss.heads import Heads
from workbench.voicebank.files import read_voice

GOLDENS = np.load(tiny.HERE / "goldens.npz")


def start(engine, name, **changes):
    text, options = tiny.CASES[name]
    return engine.speak(text, **{"temperature": 0, "max_frames": tiny.FRAMES, **options, **changes})


def compare(name, speech, codes):
    """Whether the codes are equal, and how near the waveform is."""
    samples, expected = speech.result().samples[:: tiny.EVERY], GOLDENS[f"{name}: samples"]
    is_equal = codes[stream_of(speech)] == GOLDENS[f"{name}: codes"].tolist()
    return is_equal and len(samples) == len(expected), cut_snr_db(expected, samples)


def check_alone_and_batched(engine, monkeypatch):
    codes = parity.record_frames(engine, monkeypatch)
    results = parity.alone_and_batched(
        engine,
        [*tiny.CASES],
        lambda name: start(engine, name),
        lambda name, speech: compare(name, speech, codes),
    )
    assert all(is_equal and db > 90 for is_equal, db in results), results


def test_codes_and_streamed_waveform_alone_and_batched(make_moss, monkeypatch):
    lengths = [len(GOLDENS[f"{name}: codes"]) for name in tiny.CASES]
    assert min(lengths) < 32 < max(lengths)  # so one ends before its last codebook has begun
    batches, step = [], Heads.__call__
    monkeypatch.setattr(Heads, "__call__", lambda *all_: batches.append(all_[-1]) or step(*all_))
    check_alone_and_batched(make_moss(), monkeypatch)
    # Whether the first and the last codebook speak: starting, under way and ending, all at once.
    mixes = [{(row[0], row[-1]) for row in speaking.tolist()} for speaking in batches]
    assert any(mix >= {(True, False), (True, True), (False, True)} for mix in mixes)


def test_a_clips_codes_equal_the_references(make_moss, home):
    make_moss()
    codes = read_voice(next(home.glob("voices/*/me.safetensors"))).data.tensors["codes"]
    assert codes.tolist() == GOLDENS["clip"].tolist()
    assert len(set(codes.ravel())) > 200


@pytest.mark.slow
def test_with_no_voice_a_second_passage_clones_the_first(make_moss, monkeypatch):
    engine = make_moss()
    codes = parity.record_frames(engine, monkeypatch)
    speech = engine.speak(f"{tiny.LONG} {tiny.TEXT}", temperature=0)
    is_equal, db = compare("two passages", speech, codes)
    assert is_equal
    assert db > 90


def test_the_comparison_can_fail(make_moss, monkeypatch):
    engine = make_moss()
    codes = parity.record_frames(engine, monkeypatch)
    frames = len(GOLDENS["cloned: codes"])
    assert compare("cloned", start(engine, "cloned", max_frames=frames), codes)[0]
    for change in ({"voice": "default"}, {"language": "fr"}, {"repetition_penalty": 1.3}):
        is_equal, db = compare(
            "cloned", start(engine, "cloned", max_frames=frames, **change), codes
        )
        assert not is_equal
        assert db < 30


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_kernels")
def test_cuda_graphs_give_the_goldens(make_moss, monkeypatch):
    check_alone_and_batched(engine := make_moss(device="cuda"), monkeypatch)
    parity.assert_graphs_served(engine)
