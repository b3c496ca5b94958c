"""From `.nemo` archives to audio, against NeMo on the same archives."""

import pytest
import torch
from safetensors.torch import load_file

from tests.helpers import loaded_runner, snr_db
from tests.models import parity
from tests.models.drawn import normal
from tests.models.easymagpie import goldens, tiny
from workbench.models.decoder import graphs
from workbench.models.decoder.backend import DecoderSequence

slow = pytest.mark.slow
VARIANTS = ["served", pytest.param("other", marks=slow)]


@pytest.fixture
def _as_on_a_gpu(monkeypatch):
    parity.use_torch_kernels(monkeypatch)
    monkeypatch.setattr(graphs, "uses_graphs", lambda _: True)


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
    backend._head = lambda hidden: (hidden,)
    rows = torch.tensor(
        normal("rows", (40, tiny.HIDDEN)), dtype=backend._backbone._norm_f.weight.dtype
    )
    sequence = DecoderSequence(rows)
    with torch.inference_mode():
        for count in parts:
            sequence.prompt = -rows
            backend.prefill([(sequence, count + 1)])
            sequence.prompt, sequence.length = rows, sequence.length - count - 1
            backend.prefill([(sequence, count)])
        for row in rows[sum(parts) :]:
            backend.step([sequence], -row[None])
            found += backend.step([sequence], row[None])
            sequence.length += 1
    backend.release(sequence)
    return torch.cat(found).float()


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


@slow
@pytest.mark.usefixtures("_as_on_a_gpu")
@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_with_padded_buckets_and_fixed_buffers_as_graphs_have(make_magpie, variant, monkeypatch):
    engine = make_magpie(variant)
    goldens.check_alone_and_batched(engine, variant, monkeypatch)
    assert {key[0] for key in loaded_runner(engine).backend._run._graphs} >= {1, 2, 4}


@slow
@pytest.mark.usefixtures("_as_on_a_gpu")
@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_a_whole_step_traces_as_one_graph_with_no_host_sync(make_magpie, variant, monkeypatch):
    engine = make_magpie(variant, policy="round-robin")
    options = [{"temperature": 0.7, "top_p": 0.8}, {"temperature": 0}]
    parity.check_step_is_one_graph(engine, monkeypatch, tiny.TEXT, options)


@pytest.mark.gpu
@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_cuda_graphs_give_the_goldens(make_magpie, variant, monkeypatch):
    engine = make_magpie(variant, device="cuda")
    goldens.check_alone_and_batched(engine, variant, monkeypatch)
    assert loaded_runner(engine).backend._run._graphs
