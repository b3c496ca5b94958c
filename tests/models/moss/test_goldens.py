"""Against ports of the reference code, on a tiny random checkpoint."""

import numpy as np
import pytest

from tests.helpers import cut_snr_db, loaded_runner, stream_of
from tests.models import parity
from tests.models.moss import tiny
from workbench.models.decoder import graphs
from workbench.models.families.moss.runner import MossRunner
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


@pytest.fixture
def _as_on_a_gpu(monkeypatch):
    parity.use_torch_kernels(monkeypatch)
    monkeypatch.setattr(graphs, "uses_graphs", lambda _: True)


def test_codes_and_streamed_waveform_alone_and_batched(make_moss, monkeypatch):
    lengths = [len(GOLDENS[f"{name}: codes"]) for name in tiny.CASES]
    assert min(lengths) < 32 < max(lengths)  # so one ends before its last codebook has begun
    batches, choices = [], MossRunner._head_inputs
    monkeypatch.setattr(
        MossRunner, "_head_inputs", lambda *all_: batches.append(all_[2]) or choices(*all_)
    )
    check_alone_and_batched(make_moss(), monkeypatch)
    # Whether the first and the last codebook speak: starting, under way and ending, all at once.
    mixes = [{(d.speaking[0], d.speaking[-1]) for d in delays} for delays in batches]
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


@pytest.mark.slow
@pytest.mark.usefixtures("_as_on_a_gpu")
def test_with_padded_buckets_and_fixed_buffers_as_graphs_have(make_moss, monkeypatch):
    check_alone_and_batched(engine := make_moss(), monkeypatch)
    assert {key[0] for key in loaded_runner(engine).backend._run._graphs} >= {1, 2, 4}


@pytest.mark.slow
@pytest.mark.usefixtures("_as_on_a_gpu")
def test_a_whole_step_traces_as_one_graph_with_no_host_sync(make_moss, monkeypatch):
    options = [{"top_p": 0.7, "repetition_penalty": 1.2}, {"temperature": 0.9}]
    parity.check_step_is_one_graph(make_moss(policy="round-robin"), monkeypatch, tiny.TEXT, options)


@pytest.mark.gpu
def test_cuda_graphs_give_the_goldens(make_moss, monkeypatch):
    check_alone_and_batched(engine := make_moss(device="cuda"), monkeypatch)
    assert loaded_runner(engine).backend._run._graphs
