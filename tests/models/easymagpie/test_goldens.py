"""From `.nemo` archives to audio, against NeMo on the same archives."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.helpers import loaded_runner, snr_db
from tests.models import parity
from tests.models.drawn import normal
from tests.models.easymagpie import goldens, tiny
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.prompt import Prompt

slow = pytest.mark.slow
VARIANTS = ["served", pytest.param("other", marks=slow)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_codes_and_waveform_alone_and_batched(make_magpie, variant, monkeypatch):
    goldens.check_alone_and_batched(make_magpie(variant), variant, monkeypatch)


def test_the_comparison_can_fail(make_magpie, monkeypatch):
    engine = make_magpie()
    frames = parity.record_frames(engine, monkeypatch)
    for change in ({"voice": "default"}, {"language": "fr"}, {"pieces": f"{tiny.TEXT[:12]}lay."}):
        is_equal, db = goldens.compare("named", goldens.start(engine, "named", **change), frames)
        assert not is_equal
        assert db < 30


@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_the_baked_text_table_is_what_nemo_computes(folders, variant):
    expected = goldens.GOLDENS[f"{variant}: text"]
    table = load_file(folders[variant] / "model.safetensors")["text_embedding.weight"]
    torch.testing.assert_close(table[: len(expected), :8], torch.tensor(expected))


def hidden_states(engine, parts):
    """Each pass is first made on wrong rows and not accepted."""
    backend, found = loaded_runner(engine).backend, []
    dtype = backend._backbone._norm_f.weight.dtype
    rows = torch.tensor(normal("rows", (40, tiny.HIDDEN)), dtype=dtype)

    class Heads:
        def embed(self, ids):
            return torch.cat([rows, -rows])[ids[:, 0]]

        def __call__(self, hidden):
            return [hidden.float()]

    right, backend.heads = np.arange(40)[:, None], Heads()
    sequence = DecoderSequence(Prompt(right))
    with torch.inference_mode():
        for count in parts:
            sequence.prompt = Prompt(right + 40)
            backend.prefill([(sequence, count + 1)])
            sequence.prompt, sequence.length = Prompt(right), sequence.length - count - 1
            backend.prefill([(sequence, count)])
        for ids in right[sum(parts) :, None]:
            backend.step([sequence], ids + 40)
            found += backend.step([sequence], ids).wait()
            sequence.length += 1
    backend.release(sequence)
    return np.concatenate(found)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_pass_that_is_not_accepted_leaves_no_trace(make_magpie, variant):
    engine, expected = make_magpie(variant), goldens.GOLDENS[f"{variant}: hidden"]
    for parts in ([], [2, 1, 19, 7]):
        assert snr_db(expected[sum(parts) :], hidden_states(engine, parts)) > 100


@slow
def test_bfloat16_stays_near(make_magpie):
    engine = make_magpie(dtype="bfloat16")
    assert goldens.start(engine, "named").result().duration_s
    assert snr_db(goldens.GOLDENS["served: hidden"][20:], hidden_states(engine, [20])) > 20


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_kernels")
@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_cuda_graphs_give_the_goldens(make_magpie, variant, monkeypatch):
    engine = make_magpie(variant, device="cuda")
    goldens.check_alone_and_batched(engine, variant, monkeypatch)
    parity.assert_graphs_served(engine)
