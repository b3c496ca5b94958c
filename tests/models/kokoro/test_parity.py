"""Each phase against the ONNX graph, on real weights."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import workbench
from benchmarks.listening import spectral_distance_db
from tests.helpers import runner_of, snr_db
from workbench.models.families.kokoro.model import HUB_ID
from workbench.models.families.kokoro.source import Excitation
from workbench.models.families.kokoro.vocoder import Vocoder, VocoderInput
from workbench.models.families.kokoro.voices import read_table
from workbench.models.families.kokoro.weights import Weights
from workbench.models.layers.windows import Window, rows_between
from workbench.models.loading import hub

GENERATOR = "/decoder/decoder/generator"
TAPS = {
    "durations": "/encoder/predictor/ReduceSum",
    "pitch": "/encoder/F0_proj/Conv",
    "energy": "/encoder/N_proj/Conv",
    "latents": "/decoder/decoder/decode.3/Div_4",
    "source": f"{GENERATOR}/m_source/l_tanh/Tanh",
    "spectrum": f"{GENERATOR}/Concat_3",
}
IDS = [
    0,
    50,
    83,
    54,
    156,
    31,
    16,
    81,
    156,
    86,
    123,
    3,
    16,
    55,
    25,
    16,
    48,
    123,
    156,
    86,
    56,
    46,
    4,
    0,
]


@pytest.fixture(scope="module")
def runner(kokoro):
    return runner_of(kokoro.speak("Hi."))


@pytest.fixture(scope="module")
def graph(voices_dir):
    """Two voices, on texts of two lengths."""
    model = onnx.load(hub.fetch(HUB_ID, "onnx/model.onnx"))
    model.graph.output.extend(onnx.ValueInfoProto(name=f"{n}_output_0") for n in TAPS.values())
    session, runs = onnxruntime.InferenceSession(model.SerializeToString()), []
    for voice, ids in [("af_heart", IDS), ("bm_george", IDS[:11] + IDS[-2:])]:
        style = read_table(voices_dir / f"{voice}.bin")[len(ids) - 3]
        inputs = {"input_ids": [ids], "style": style[None], "speed": np.ones(1, np.float32)}
        outputs = [torch.tensor(output).squeeze() for output in session.run(None, inputs)]
        timbre, manner = torch.tensor(style).chunk(2)
        taps = dict(zip(["audio", *TAPS], outputs, strict=True))
        runs.append(SimpleNamespace(**taps, ids=torch.tensor(ids), timbre=timbre, manner=manner))
    return runs


def up_to_the_vocoder(runner, runs, manners):
    encodings = runner.encoder([run.ids for run in runs], manners)
    rows = [torch.repeat_interleave(run.durations.round().clamp(min=1).long()) for run in runs]
    pairs = list(zip(encodings, rows, strict=True))
    curves = runner.prosody([e.prosody[r] for e, r in pairs], manners)
    latents = runner.decoder([e.content[r] for e, r in pairs], curves, [r.timbre for r in runs])
    return [
        {"durations": e.durations, "pitch": c[:, 0], "energy": c[:, 1], "latents": z.T}
        for e, c, z in zip(encodings, curves, latents, strict=True)
    ]


@torch.inference_mode()
def test_conditioning_and_generation_in_one_batch(runner, graph):
    right = up_to_the_vocoder(runner, graph, [run.manner for run in graph])
    wrong = up_to_the_vocoder(runner, graph, [run.manner for run in reversed(graph)])
    for run, ours, control in zip(graph, right, wrong, strict=True):
        for name, value in ours.items():
            assert snr_db(getattr(run, name), value) > 90
            assert snr_db(getattr(run, name), control[name]) < 40


@pytest.mark.parametrize("threads", [1, 3, 5])
@torch.inference_mode()
def test_the_pitch_has_the_same_bits_in_any_batch_on_any_threads(runner, graph, threads):
    if runner.spec.limits["generation"].max_requests == 1:
        pytest.skip("needs the native kernel")
    [alone] = up_to_the_vocoder(runner, graph[1:], [graph[1].manner])
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        batched = up_to_the_vocoder(runner, graph, [run.manner for run in graph])[1]
    finally:
        torch.set_num_threads(before)
    assert torch.equal(alone["pitch"], batched["pitch"])


@torch.inference_mode()
def test_the_lstm_batch_that_a_gpu_uses_leaks_no_padding(runner):
    lstm, members = runner.prosody._lstm, [torch.randn(n, 640) for n in (3, 17, 9)]
    for alone, together in zip(lstm(members), lstm.together(members), strict=True):
        assert snr_db(alone, together) > 100


@torch.inference_mode()
def test_the_source_without_its_noise(runner, graph, monkeypatch):
    run, source = graph[0], runner.vocoder.source
    quiet, at = Excitation(run.pitch, torch.zeros(len(run.source))), torch.arange(len(run.source))
    # The graph sums its phase in float32, and wraps it where the pitch is below 0.
    steady = (run.pitch > 10).float().unfold(0, 3, 1).amin(1).bool().repeat_interleave(300)
    expected = run.source[300:-300][steady]
    assert snr_db(expected, source.samples(quiet, at)[300:-300][steady]) > 35
    sharp = Excitation(run.pitch * 1.01, quiet.noise)
    assert snr_db(expected, source.samples(sharp, at)[300:-300][steady]) < 10

    monkeypatch.setattr(source, "samples", lambda _, at: run.source[at])
    ours, theirs = (
        torch.polar(*rows.chunk(2, 1))
        for rows in (source(quiet, 0, len(at) // 5 + 1), run.spectrum.T)
    )
    assert snr_db(torch.view_as_real(theirs), torch.view_as_real(ours)) > 80


def decode(vocoder, runs, timbres, monkeypatch):
    """On the graph's own spectrum, whose phases are rounding noise wherever it is silent."""
    monkeypatch.setattr(vocoder, "source", lambda run, *rows: rows_between(run.spectrum.T, *rows))
    inputs = [
        VocoderInput(r.latents.T, r, vocoder.styling(t)) for r, t in zip(runs, timbres, strict=True)
    ]
    return vocoder([Window(0, s.num_frames, s.num_frames) for s in inputs], inputs), inputs


@torch.inference_mode()
def test_the_vocoder_whole_and_in_windows(runner, graph, monkeypatch):
    vocoder, timbres = runner.vocoder, [run.timbre for run in graph]
    wrong, _ = decode(vocoder, graph, timbres[::-1], monkeypatch)
    clips, inputs = decode(vocoder, graph, timbres, monkeypatch)
    for run, clip, control in zip(graph, clips, wrong, strict=True):
        assert snr_db(run.audio[10:], clip[10:]) > 70  # the graph rescales its first ten samples
        assert snr_db(run.audio, control) < 15
    vocoder_input = inputs[0]
    vocoder_input.moments, total = torch.cat(vocoder_input.measured, 1), vocoder_input.num_frames
    windows = [Window(start, min(start + 13, total), total) for start in range(0, total, 13)]
    assert snr_db(clips[0], torch.cat(vocoder(windows, [vocoder_input] * len(windows)))) > 70


@pytest.mark.parametrize(("dtype", "least_db"), [(torch.float32, 70), (torch.bfloat16, 20)])
@torch.inference_mode()
def test_the_vocoder_on_torch_kernels(graph, monkeypatch, dtype, least_db):
    monkeypatch.setattr("workbench.models.kernels.winograd.library", lambda: None)
    monkeypatch.setattr("workbench.models.kernels.snake.library", lambda: None)
    vocoder = Vocoder(Weights(hub.fetch(HUB_ID, "onnx/model.onnx"), torch.device("cpu")), dtype)
    [clip], _ = decode(vocoder, graph[1:], [graph[1].timbre], monkeypatch)
    assert snr_db(graph[1].audio[10:], clip[10:]) > least_db


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_gpu_speaks_as_the_cpu_does(kokoro, voices_dir, dtype):
    text, voices = "The harbour was quiet that morning.", ["af_heart", "am_adam", "bf_emma"]
    with workbench.Engine("kokoro", voices_dir=voices_dir, device="cuda", dtype=dtype) as engine:
        for voice, speech in [(v, engine.speak(text, voice=v, seed=0)) for v in voices]:
            expected = kokoro.speak(text, voice=voice, seed=0).result().samples
            assert spectral_distance_db(expected, speech.result().samples) < 1.5
