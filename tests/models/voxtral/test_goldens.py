"""Against mistral-common, transformers and vllm-omni, on a tiny random checkpoint."""

import numpy as np
import pytest
import torch

from tests.helpers import loaded_runner, snr_db, stream_of
from tests.models import parity
from tests.models.voxtral import goldens, tiny
from workbench.models.decoder.codec import CodecRunner
from workbench.models.families.voxtral import heads, layout
from workbench.models.families.voxtral.tokenizer import TextTokenizer
from workbench.models.runtime.graphs import GraphPool


def test_codes_and_waveform_alone_and_batched(make_voxtral, monkeypatch):
    goldens.check_alone_and_batched(make_voxtral(), monkeypatch)


def test_tokens(folder):
    tokenizer = TextTokenizer(folder / "tekken.json", tiny.VOCABULARY)
    for n, text in enumerate(tiny.TOKENISED):
        assert tokenizer.encode(text) == goldens.GOLDENS[f"tokens {n}"].tolist()


def test_the_comparison_can_fail(make_voxtral, monkeypatch):
    engine = make_voxtral()
    codes = parity.record_frames(engine, monkeypatch)

    def differs(**changes):
        is_equal, db = goldens.compare("french", goldens.start(engine, "french", **changes), codes)
        return not is_equal and db < 30

    assert not differs()
    assert differs(voice="fr_female")
    assert differs(seed=9)
    monkeypatch.setattr(heads, "GUIDANCE", 1.0)
    assert differs()


def test_the_other_rope_fails(make_voxtral, monkeypatch):
    monkeypatch.setattr(  # a head of one pair is the same in both orders
        "workbench.models.families.voxtral.runner.MistralCheckpoint",
        lambda locate, device, _: layout.MistralCheckpoint(locate, device, 2),
    )
    engine = make_voxtral()
    codes = parity.record_frames(engine, monkeypatch)
    assert not goldens.compare("english", goldens.start(engine, "english"), codes)[0]


def decode_in_chunks(engine, names, sizes, *, forgets=False):
    """The golden codes of those cases side by side. It gives each one's nearness."""
    codec = CodecRunner(loaded_runner(engine).vocoder, GraphPool(torch.device("cpu")), 32)
    found, states, left = {name: [] for name in names}, dict.fromkeys(names), {}
    for name, size in zip(names, sizes, strict=True):
        codes = goldens.GOLDENS[f"{name}: codes"].astype(np.int64)
        left[name] = np.split(codes, range(size, len(codes), size))
    while batch := [name for name in names if left[name]]:
        pieces, after = codec.decode([left[n].pop(0) for n in batch], [states[n] for n in batch])
        for name, piece, state in zip(batch, pieces, after, strict=True):
            found[name].append(piece)
            states[name] = None if forgets else state
    return [
        snr_db(goldens.GOLDENS[f"{name}: samples"], np.concatenate(pieces)[:: tiny.EVERY])
        for name, pieces in found.items()
    ]


def test_chunks_of_any_size_equal_the_references_whole_decode(make_voxtral):
    engine = make_voxtral()
    for sizes in ([1, 5, 99], [99, 1, 2], [3, 3, 1]):
        assert min(decode_in_chunks(engine, [*tiny.CASES], sizes)) > 80
    assert decode_in_chunks(engine, ["english"], [5], forgets=True)[0] < 20


@pytest.mark.slow
def test_bfloat16_is_near(make_voxtral, monkeypatch):
    """A rounding that differs changes all that follows, so only the first frame compares."""
    engine = make_voxtral(dtype="bfloat16")
    assert min(decode_in_chunks(engine, [*tiny.CASES], [1, 5, 99])) > 20
    codes = parity.record_frames(engine, monkeypatch)
    (speech := goldens.start(engine, "english")).result()
    assert abs(goldens.GOLDENS["english: codes"][0] - codes[stream_of(speech)][0]).max() <= 1


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_kernels")
def test_cuda_graphs_give_the_goldens(make_voxtral, monkeypatch):
    engine = make_voxtral(device="cuda")
    goldens.check_alone_and_batched(engine, monkeypatch)
    parity.assert_graphs_served(engine)
