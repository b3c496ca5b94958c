"""The benchmarks' `--device`."""

import pytest
import torch
import typer
from typer.testing import CliRunner

from benchmarks import piper
from benchmarks.device import onnx_session


@pytest.fixture
def contestants(monkeypatch):
    """Run Piper's benchmark as far as its choice of contestants."""
    chosen, app = {}, typer.Typer()
    app.command()(piper.main)
    monkeypatch.setattr(piper, "compare", lambda factories, *_: chosen.update(factories) or {})
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Card")
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    return lambda device: (CliRunner().invoke(app, ["--device", device]), chosen)


def test_peers_that_cannot_use_a_gpu_say_so_and_are_left_out(fake_gpu, contestants):
    result, chosen = contestants("cuda")
    assert {each.keywords["device"] for each in chosen.values()} == {"cuda:0"}
    assert all(name.startswith("workbench") for name in chosen)
    for words in ("piper-tts is left out", "sherpa-onnx is left out", "Card, with"):
        assert words in result.output


def test_a_cpu_has_every_peer_and_an_unknown_device_is_refused(contestants):
    assert contestants("tpu")[0].exit_code == 2
    assert {"piper-tts, 1 thread", "sherpa-onnx, 1 thread"} <= set(contestants("cpu")[1])


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnxruntime_may_not_fall_back_to_the_cpu(voice_files):
    with pytest.raises(RuntimeError, match="could not start on cuda:0"):
        onnx_session(voice_files[0], 1, "cuda:0")
