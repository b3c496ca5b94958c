"""Against the reference code, on a tiny random checkpoint. Both sample, with the same noise."""

from collections import defaultdict

import numpy as np
import pytest

from tests.helpers import cut_snr_db, stream_of
from tests.models import parity
from tests.models.chattts import tiny
from workbench.models.families.chattts.runner import ChatTtsStream

GOLDENS = np.load(tiny.HERE / "goldens.npz")
SAME_DB = 80


@pytest.fixture
def codes(monkeypatch):
    """Each stream's, as they are made."""
    made, accept = defaultdict(list), ChatTtsStream.accept

    def recording(stream, step):
        if step.frame is not None:
            made[stream].append(step.state[-1])
        accept(stream, step)

    monkeypatch.setattr(ChatTtsStream, "accept", recording)
    return made


def start(engine, name, **changes):
    text, _, options = tiny.CASES[name]
    options = {"voice": f"seed:{options['seed']}", "max_frames": tiny.FRAMES, **options, **changes}
    return engine.speak(text, **options)


def compare(name, speech, codes):
    """Whether the codes are equal, and how near the waveform is."""
    samples, expected = speech.result().samples[:: tiny.EVERY], GOLDENS[f"{name}: samples"]
    is_equal = codes[stream_of(speech)] == GOLDENS[f"{name}: codes"].tolist()
    return is_equal and len(samples) == len(expected), cut_snr_db(expected, samples)


def check(engine, names, codes):
    results = parity.alone_and_batched(
        engine, names, lambda name: start(engine, name), lambda *case: compare(*case, codes)
    )
    assert all(is_equal and db > SAME_DB for is_equal, db in results), results


def test_codes_and_waveform_alone_and_batched(make_chat, codes):
    check(make_chat(), ["narrow", "refined"], codes)


@pytest.mark.slow
def test_every_case_alone_and_batched(make_chat, codes):
    check(make_chat(), [*tiny.CASES], codes)


def test_the_comparison_can_fail(make_chat, codes):
    engine = make_chat()
    for name, change in [
        ("plain", {"voice": "seed:2"}),
        ("plain", {"pace": 6}),
        ("plain", {"top_p": 0.9}),
        ("hot", {"repetition_penalty": 1}),
        ("refined", {"refine": False}),
    ]:
        is_equal, db = compare(name, start(engine, name, **change), codes)
        assert not is_equal, change
        assert db < 30, change


def test_a_seed_is_the_reference_speaker_of_that_seed(make_chat):
    baker = make_chat().bank.baker()
    for name, (_, _, options) in tiny.CASES.items():
        speaker = baker.bake(f"seed:{options['seed']}").tensors["speaker"]
        np.testing.assert_allclose(speaker, GOLDENS[f"{name}: speaker"], atol=4e-3)


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_kernels")
def test_cuda_graphs_give_the_goldens(make_chat, codes):
    check(engine := make_chat(device="cuda"), [*tiny.CASES], codes)
    parity.assert_graphs_served(engine)
