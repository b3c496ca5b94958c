"""Each phase against the ONNX graph, on real weights."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import workbench
from benchmarks.listening import spectral_distance_db
from tests.helpers import loaded_runner, run_dry, runner_of, snr_db
from tests.models.parity import use_torch_kernels
from workbench.models.families.kokoro.decoder import FrameLayout
from workbench.models.families.kokoro.layers import run_together
from workbench.models.families.kokoro.meter import MomentMeter
from workbench.models.families.kokoro.model import HUB_ID
from workbench.models.families.kokoro.phonemes import PhonemeIds
from workbench.models.families.kokoro.source import HOP, Excitation, track_phase
from workbench.models.families.kokoro.vocoder import Vocoder, VocoderInput
from workbench.models.families.kokoro.voices import read_table
from workbench.models.families.kokoro.weights import Weights
from workbench.models.layers.packing import Packing
from workbench.models.layers.staging import Staging
from workbench.models.layers.windows import Window, lay_out
from workbench.models.loading import hub

CPU = torch.device("cpu")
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
        runs.append(SimpleNamespace(**taps, ids=ids, timbre=timbre, manner=manner))
    return runs


def up_to_the_vocoder(runner, runs, manners):
    manners, timbres = (
        torch.stack(x).to(runner.device) for x in (manners, [r.timbre for r in runs])
    )
    encoding = runner.encoder([run.ids for run in runs], manners)
    frames = [run.durations.round().clamp(min=1).long().numpy() for run in runs]
    layout = FrameLayout([int(each.sum()) for each in frames], Staging(runner.device))
    rows = layout.frames.stage(map(np.repeat, encoding.packing.spans, frames))()
    curves = runner.prosody(encoding.prosody[rows], layout, manners)
    latents = runner.decoder(encoding.content[rows], curves, layout, timbres)
    members = zip(
        encoding.packing.unpack(encoding.durations.cpu()),
        layout.doubled.unpack(curves.cpu()),
        layout.doubled.unpack(latents.cpu()),
        strict=True,
    )
    return [
        {"durations": d, "pitch": c[:, 0], "energy": c[:, 1], "latents": z.T} for d, c, z in members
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
def test_the_lstm_batch_that_a_gpu_uses_leaks_no_padding():
    lstm, layout = torch.nn.LSTM(64, 32, bidirectional=True), FrameLayout([3, 17, 9], Staging(CPU))
    x = torch.randn(layout.frames.rows, 64)
    alone = layout.frames.pack([lstm(each)[0] for each in layout.frames.unpack(x)])
    assert snr_db(alone, run_together(lstm, x, layout.order)) > 100


def test_the_moments_that_a_gpu_takes_are_right_and_have_the_same_bits_in_any_batch():
    def measure(members):
        packing = Packing.with_gaps([*map(len, members)], 3, Staging(CPU), 16)
        x = torch.full((packing.rows, 8), torch.nan)
        torch._foreach_copy_(packing.unpack(x), members)
        return MomentMeter(packing, is_exact=True).together(x)

    members = [torch.randn(rows, 8) + 100 for rows in (2, 9000, 64, 65)]
    for member, moments in zip(members, measure(members), strict=True):
        assert snr_db(member.double().mean(0), moments[0]) > 120
        assert snr_db(member.double().var(0, correction=0), moments[1]) > 100
        assert torch.equal(moments, measure([member])[0])


def test_the_phase_does_not_drift_in_a_long_segment():
    packing = Packing.with_gaps([7, 20_000], 2, Staging(CPU), 16)
    pitch = packing.clear(torch.rand(packing.rows) * 400 - 20)
    pitch, ours, _ = packing.unpack(track_phase(pitch, packing))[1].T

    def worst_turns(phase):
        return ((phase - pitch.double().cumsum(0) / 80 + 0.5) % 1 - 0.5).abs().max()

    assert worst_turns(ours) < 1e-6 < 1e-3 < worst_turns(pitch.cumsum(0) / 80)


@torch.inference_mode()
def test_the_source_without_its_noise(runner, graph, monkeypatch):
    run, source = graph[0], runner.vocoder.source
    monkeypatch.setattr(source, "_noise_gain", 0)

    def samples(pitch):
        steps = track_phase(pitch, Packing(*[[range(len(pitch))]] * 2, len(pitch), Staging(CPU)))
        frames = len(pitch) // 2
        packing = lay_out([Window(0, frames, frames)], 120, 0, Staging(CPU))
        return source.samples([Excitation(steps, 0)], [0], packing).flatten()[: len(run.source)]

    # The graph sums its phase in float32, and wraps it where the pitch is below 0.
    steady = (run.pitch > 10).float().unfold(0, 3, 1).amin(1).bool().repeat_interleave(300)
    expected = run.source[300:-300][steady]
    assert snr_db(expected, samples(run.pitch)[300:-300][steady]) > 35
    assert snr_db(expected, samples(run.pitch * 1.01)[300:-300][steady]) < 10

    mirrored = torch.nn.functional.pad(run.source[None], (10, 10), "reflect").view(-1, HOP)
    ours, theirs = (
        torch.polar(*rows.chunk(2, 1)) for rows in (source.spectrum(mirrored)[2:-1], run.spectrum.T)
    )
    assert snr_db(torch.view_as_real(theirs), torch.view_as_real(ours)) > 80


@torch.inference_mode()
def test_the_source_is_the_same_in_any_window_and_batch(runner, graph):
    def spectra(members):
        windows, excitations = [], []
        for run, key, start, stop in members:
            rows = len(run.pitch)
            steps = track_phase(run.pitch, Packing(*[[range(rows)]] * 2, rows, Staging(CPU)))
            windows.append(Window(start, stop, rows // 2))
            excitations.append(Excitation(steps, key))
        packing = lay_out(windows, 120, 6, Staging(CPU), extra_rows=1)
        x = runner.vocoder.source(excitations, [w.start * 120 - 6 for w in windows], packing)
        return [x[span.start + 6 : span.stop - 6] for span in packing.spans]

    [whole] = spectra([(graph[0], 1, 0, 30)])
    _, late, early, control = spectra(
        [(graph[1], 1, 3, 9), (graph[0], 1, 11, 30), (graph[0], 1, 0, 11), (graph[0], 2, 0, 30)]
    )
    assert (whole - torch.cat([early, late])).abs().max() < 1e-5
    assert snr_db(whole, control) < 10


def use_the_graphs_spectrum(vocoder, monkeypatch, device, run_of=lambda run: run):
    """Its phases are rounding noise wherever it is silent."""

    def source(runs, firsts, packing):
        members = zip(map(run_of, runs), firsts, packing.filled, strict=True)
        rows = [run.spectrum.T[max(0, first) :][: len(filled)] for run, first, filled in members]
        return packing.pack(rows).to(device)

    monkeypatch.setattr(vocoder, "source", source)


def decode(vocoder, runs, timbres, monkeypatch, device=CPU):
    use_the_graphs_spectrum(vocoder, monkeypatch, device)
    stylings = vocoder.styling(torch.stack(timbres).to(device))
    inputs = [
        VocoderInput(r.latents.T.to(device), r, s) for r, s in zip(runs, stylings, strict=True)
    ]
    clips = vocoder([Window(0, s.num_frames, s.num_frames) for s in inputs], inputs)
    return [clip.cpu() for clip in clips], inputs


@torch.inference_mode()
def test_the_vocoder_whole_and_in_windows(runner, graph, monkeypatch):
    vocoder, timbres = runner.vocoder, [run.timbre for run in graph]
    wrong, _ = decode(vocoder, graph, timbres[::-1], monkeypatch)
    clips, inputs = decode(vocoder, graph, timbres, monkeypatch)
    for run, clip, control in zip(graph, clips, wrong, strict=True):
        assert snr_db(run.audio[10:], clip[10:]) > 70  # the graph rescales its first ten samples
        assert snr_db(run.audio, control) < 15
    vocoder_input = inputs[0]
    vocoder_input.moments, total = vocoder.measure(vocoder_input)[1], vocoder_input.num_frames
    windows = [Window(start, min(start + 13, total), total) for start in range(0, total, 13)]
    assert snr_db(clips[0], torch.cat(vocoder(windows, [vocoder_input] * len(windows)))) > 70


def spoken_by_the_engine(engine, runner, run, monkeypatch, realtime):
    """The engine is given the graph's phonemes and its spectrum, and computes all the rest."""
    module = "workbench.models.families.kokoro.runner"
    monkeypatch.setattr(f"{module}.to_phoneme_ids", lambda *_: [PhonemeIds(run.ids, {})])
    monkeypatch.setattr(f"{module}._limit", lambda x: x)
    use_the_graphs_spectrum(runner.vocoder, monkeypatch, runner.device, lambda _: run)
    return engine.speak("Hello.", voice="af_heart", level=False, realtime=realtime).result().samples


def test_with_no_listener_the_engine_gives_the_graphs_audio(kokoro, runner, graph, monkeypatch):
    run = graph[0]
    # As if the sentence were longer: it takes several windows, and a stream estimates its moments.
    monkeypatch.setattr("workbench.models.families.kokoro.whole_decode._WINDOW_FRAMES", 24)
    monkeypatch.setattr("workbench.models.families.kokoro.runner._WHOLE_FRAMES", 24)
    exact, streamed = (
        spoken_by_the_engine(kokoro, runner, run, monkeypatch, realtime)
        for realtime in (False, True)
    )
    assert snr_db(run.audio[10:], exact[10:]) > 70
    assert snr_db(run.audio[10:], streamed[10:]) < 30


@pytest.mark.parametrize(("dtype", "least_db"), [(torch.float32, 70), (torch.bfloat16, 20)])
@torch.inference_mode()
def test_the_vocoder_on_torch_kernels(graph, monkeypatch, dtype, least_db):
    use_torch_kernels(monkeypatch)
    vocoder = Vocoder(Weights(hub.fetch(HUB_ID, "onnx/model.onnx"), CPU), dtype)
    [clip], _ = decode(vocoder, graph[1:], [graph[1].timbre], monkeypatch)
    assert snr_db(graph[1].audio[10:], clip[10:]) > least_db


@pytest.mark.slow
@torch.inference_mode()
def test_conditioning_and_generation_on_torch_kernels(graph, voices_dir, monkeypatch):
    use_torch_kernels(monkeypatch)
    with workbench.Engine("kokoro", device="cpu", voices_dir=voices_dir, threaded=False) as engine:
        test_conditioning_and_generation_in_one_batch(loaded_runner(engine), graph)


@pytest.fixture(scope="module", params=["float32", "bfloat16"])
def on_gpu(voices_dir, request):
    options = {"device": "cuda", "dtype": request.param, "policy": "round-robin", "threaded": False}
    with workbench.Engine("kokoro", voices_dir=voices_dir, **options) as engine:
        yield SimpleNamespace(engine=engine, runner=loaded_runner(engine), dtype=request.param)


@pytest.mark.gpu
@pytest.mark.slow
@torch.inference_mode()
def test_each_phase_on_a_gpu(on_gpu, graph, monkeypatch):
    runner, runs = on_gpu.runner, [graph[1], graph[0], graph[1]]
    right = up_to_the_vocoder(runner, runs, [run.manner for run in runs])
    wrong = up_to_the_vocoder(runner, graph, [run.manner for run in reversed(graph)])
    assert snr_db(graph[0].latents, wrong[0]["latents"]) < 40
    for run, ours in zip(runs, right, strict=True):
        for name, value in ours.items():
            assert snr_db(getattr(run, name), value) > 90

    vocoder, least_db = runner.vocoder, 70 if on_gpu.dtype == "float32" else 20
    timbres = [run.timbre for run in graph]
    clips, (first, second) = decode(vocoder, graph, timbres, monkeypatch, runner.device)
    for run, clip in zip(graph, clips, strict=True):
        assert snr_db(run.audio[10:], clip[10:]) > least_db
    first.moments, total = vocoder.measure(first)[1], second.num_frames
    windows = [Window(20, 33, first.num_frames), Window(0, total, total)]
    part, whole = vocoder(windows, [first, second])  # one has its moments, and one has not
    assert snr_db(graph[0].audio[20 * 600 : 33 * 600], part.cpu()) > least_db
    assert snr_db(graph[1].audio[10:], whole.cpu()[10:]) > least_db


@pytest.mark.gpu
@pytest.mark.slow
def test_with_no_listener_a_gpu_gives_the_graphs_audio(on_gpu, graph, monkeypatch):
    exact = spoken_by_the_engine(on_gpu.engine, on_gpu.runner, graph[0], monkeypatch, False)
    assert snr_db(graph[0].audio[10:], exact[10:]) > (70 if on_gpu.dtype == "float32" else 20)


@pytest.mark.gpu
@pytest.mark.slow
def test_a_gpu_speaks_as_the_cpu_does(kokoro, on_gpu):
    """A last-bit change in the pitch gives another waveform, so spectra are compared."""
    members = [("The harbour was quiet that morning.", "af_heart", 1), ("No.", "am_adam", 1.3)]
    engine = on_gpu.engine
    speeches = [engine.speak(text, voice=v, speed=speed, seed=0) for text, v, speed in members]
    assert any(len(step.rows) == 2 for step in run_dry(engine))
    for (text, voice, speed), speech in zip(members, speeches, strict=True):
        expected = kokoro.speak(text, voice=voice, speed=speed, seed=0).result().samples
        assert spectral_distance_db(expected, speech.result().samples) < 1.5
