"""Every variant against the reference code, on tiny random checkpoints."""

import pytest

from tests.models import parity
from tests.models.qwen3_tts import goldens, tiny
from workbench.voicebank.files import read_voice


@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_codes_and_waveform_alone_and_batched(make_qwen, variant, clip, monkeypatch):
    goldens.check_alone_and_batched(make_qwen(variant), variant, clip, monkeypatch)


def test_a_clips_codes_equal_the_reference(make_qwen, clip, home):
    make_qwen("0.6B-Base").bank.bake("me", clip, transcript="The tide.")
    codes = read_voice(next(home.glob("voices/*/me.safetensors"))).data.tensors["codes"]
    expected = goldens.GOLDENS["large in context: codes"][: -tiny.FRAMES]
    assert codes.tolist() == expected.tolist()
    assert len(set(codes.ravel())) > 20


@pytest.mark.parametrize(
    "change",
    [{"voice": "eric"}, {"language": "zh"}, {"streamed": True}, {"repetition_penalty": 0.3}],
)
def test_the_comparison_can_fail(make_qwen, clip, monkeypatch, change):
    engine = make_qwen()
    codes = parity.record_frames(engine, monkeypatch)
    is_equal, db = goldens.compare("preset", goldens.start(engine, "preset", clip, **change), codes)
    assert not is_equal
    assert db < 30


def test_torchs_own_kernels_give_the_goldens(make_qwen, clip, monkeypatch):
    parity.use_torch_kernels(monkeypatch)
    goldens.check_alone_and_batched(make_qwen("1.7B-Base"), "1.7B-Base", clip, monkeypatch)


@pytest.mark.gpu
def test_a_bucket_may_be_larger_than_the_pools_sequences(make_qwen, tmp_path):
    (profile := tmp_path / "profile.yaml").write_text(
        "continuous_batch_sizes: [16]\nstages: {generation: {engine: {max_running_requests: 4}}}"
    )
    engine = make_qwen(device="cuda", profile=profile, policy="round-robin")
    speeches = [engine.speak("Hi.", max_frames=9, repetition_penalty=1e39) for _ in range(2)]
    assert all(speech.result().duration_s for speech in speeches)
    parity.assert_graphs_served(engine)


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_kernels")
@pytest.mark.parametrize("variant", ["0.6B-CustomVoice", "1.7B-Base"])
def test_cuda_graphs_give_the_goldens(make_qwen, variant, clip, monkeypatch):
    engine = make_qwen(variant, device="cuda")
    goldens.check_alone_and_batched(engine, variant, clip, monkeypatch)
    parity.assert_graphs_served(engine)
