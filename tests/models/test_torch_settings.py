"""torch's settings for the whole process neither change our steps nor are toggled by them."""

import pytest
import torch
import torch.nn.functional as F

from tests.models.qwen3_tts import tiny
from tests.standin import cuda
from workbench.models.kernels.conv import make_conv
from workbench.models.runtime.devices import inference, turn_off_tf32_in_lstms

pytestmark = pytest.mark.standin
backends, cudnn = torch.backends, torch.backends.cudnn
SETTINGS = {
    "none": lambda: None,
    "all": lambda: setattr(backends, "fp32_precision", "tf32"),
    "cudnn": lambda: setattr(cudnn, "fp32_precision", "tf32"),
    "only convolutions": lambda: setattr(cudnn.rnn, "fp32_precision", "ieee"),
    "old": lambda: torch.set_float32_matmul_precision("high"),
    "benchmark": lambda: setattr(cudnn, "benchmark", True),
}


def read_settings():
    owners = backends, cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul
    return [cudnn.benchmark, *(owner.fp32_precision for owner in owners)]


@pytest.fixture(autouse=True)
def defaults():
    def restore():
        torch.set_float32_matmul_precision("highest")
        for owner in (backends, cudnn, backends.cuda.matmul, backends.mkldnn.matmul):
            owner.fp32_precision = "none"
        cudnn.allow_tf32, cudnn.benchmark = True, False
        backends.cuda.enable_cudnn_sdp(True)

    restore()
    yield
    restore()


@pytest.mark.parametrize("setting", SETTINGS)
def test_convolutions_stay_float32_and_the_hosts_settings_stay_too(setting):
    SETTINGS[setting]()
    settings, before = read_settings(), cuda.counts["tf32"]
    x, weight = torch.ones(9, 4, device="cuda"), torch.ones(4, 4, 3, device="cuda")
    with inference(cuda.CUDA):
        assert read_settings() == settings
        make_conv(weight, x[0])(x)
        assert cuda.counts["tf32"] == before
        F.conv1d(x.T, weight)
        assert cuda.counts["tf32"] == before + 1
    assert read_settings() == settings


@pytest.mark.parametrize("setting", SETTINGS)
def test_turning_tf32_off_for_lstms_leaves_torchs_own_switches_working(setting):
    SETTINGS[setting]()
    matmul = backends.cuda.matmul.fp32_precision
    turn_off_tf32_in_lstms()
    assert cudnn.rnn.fp32_precision == "ieee"
    assert backends.cuda.matmul.fp32_precision == matmul
    if setting != "only convolutions":  # where the host has made it raise, and keeps its choice
        assert cudnn.allow_tf32 is False


def test_attention_never_goes_to_cudnn():
    x = torch.ones(1, 2, 4, 8, dtype=torch.bfloat16, device="cuda")
    before = cuda.counts["cudnn_attention"]
    with torch.inference_mode():
        F.scaled_dot_product_attention(x, x, x)
    assert cuda.counts["cudnn_attention"] == before + 1
    with inference(cuda.CUDA):
        F.scaled_dot_product_attention(x, x, x)
    assert cuda.counts["cudnn_attention"] == before + 1
    assert not backends.cuda.cudnn_sdp_enabled()  # for a step in another thread


@pytest.mark.slow
def test_on_a_t4_a_model_bakes_and_speaks_in_true_float32(make_pooled, tmp_path, clip, monkeypatch):
    SETTINGS["all"]()
    monkeypatch.setattr(cuda.card, "capability", (7, 5))
    before = cuda.counts["tf32"]
    engine = make_pooled(tiny.build(tmp_path / "model", "0.6B-Base"), device="cuda", dtype=None)
    engine.bank.bake("mine", clip, transcript="Hello there.")
    assert engine.speak("Hi.", voice="mine", max_frames=3).result().duration_s
    assert engine.dtype == "float32"
    assert cuda.counts["tf32"] == before
