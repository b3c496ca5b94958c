"""Kinds of voice that the seven tested ones do not cover, on the reference code, random weights."""

import json
import warnings
from dataclasses import replace

import pytest
import torch
from piper.train.vits.models import SynthesizerTrn

import workbench
from benchmarks.loudness import ffmpeg_lufs
from tests.helpers import cut_snr_db, run_dry, runner_of, snr_db, stream_of
from tests.models.piper.oracle import SENTENCE, reference_audio, silence_noise
from workbench.audio.loudness import TARGET_LUFS
from workbench.lab.prompts import PROMPTS
from workbench.scheduler.work import Phase

SPEAKERS = {"first": 0, "second": 1, "third": 2}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """An `x_low` network with three speakers, exported as Piper exports."""
    torch.manual_seed(0)
    encoder = {"n_heads": 2, "n_layers": 2, "kernel_size": 3, "p_dropout": 0}
    model = SynthesizerTrn(
        n_vocab=256,
        spec_channels=513,
        segment_size=32,
        inter_channels=96,
        hidden_channels=96,
        filter_channels=384,
        resblock="2",
        resblock_kernel_sizes=(3, 5, 7),
        resblock_dilation_sizes=((1, 2), (2, 6), (3, 12)),
        upsample_rates=(8, 8, 4),
        upsample_initial_channel=256,
        upsample_kernel_sizes=(16, 16, 8),
        n_speakers=len(SPEAKERS),
        gin_channels=512,
        **encoder,
    ).eval()
    model.dec.remove_weight_norm()
    with torch.no_grad():  # layers that start at zero would hide the ones behind them
        for parameter in model.parameters():
            parameter += 0.02 * torch.randn_like(parameter)
    model.forward = lambda ids, lengths, scales, sid: model.infer(
        ids,
        lengths,
        sid=sid,
        noise_scale=scales[0],
        length_scale=scales[1],
        noise_scale_w=scales[2],
    )[0].unsqueeze(1)
    path = tmp_path_factory.mktemp("voice") / "random.onnx"
    example = (torch.randint(256, (1, 50)), torch.tensor([50]), torch.ones(3), torch.tensor([0]))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            example,
            path,
            opset_version=15,
            dynamo=False,
            input_names=["input", "input_lengths", "scales", "sid"],
            dynamic_axes={"input": {1: "phonemes"}},
        )
    return path


@pytest.fixture
def make_voice(weights, voice_files, tmp_path):
    common = {"num_speakers": 3, "speaker_id_map": SPEAKERS, "audio": {"sample_rate": 16000}}
    return lambda **more: silence_noise(weights, voice_files[1], tmp_path, **common, **more)


def test_speakers_share_batches_and_each_equals_onnxruntime(make_voice):
    path = make_voice()
    options = {"device": "cpu", "dtype": "float32", "policy": "round-robin", "threaded": False}
    with workbench.Engine(path, **options) as engine:
        assert engine.voices()[0].speakers == tuple(SPEAKERS)
        names = ["quiet", "quiet:second", "quiet:2"]
        speeches = [engine.speak(SENTENCE, voice=name, level=False) for name in names]
        limits = runner_of(speeches[0]).spec.limits  # a slow machine's first chunks are larger
        limits[Phase.VOCODER] = replace(limits[Phase.VOCODER], max_units=1024)
        assert len({step.phase for step in run_dry(engine) if len(step.rows) == 3}) == 3
        clips = [speech.result() for speech in speeches]
        with pytest.raises(workbench.WorkbenchError, match=r"first, second, third.*0 to 2"):
            engine.speak(SENTENCE, voice="quiet:3")
    for speaker, clip in enumerate(clips):
        assert clip.sample_rate == 16000
        assert snr_db(reference_audio(path, speaker_id=speaker), clip.samples) > 60
    assert cut_snr_db(clips[0].samples, clips[1].samples) < 20


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"phoneme_type": "text"}, "plain letters"),
        ({"phoneme_type": "hebrew", "language": {"code": "he_IL"}}, "שלום עולם"),
        ({"espeak": {"voice": "es"}, "language": {"code": "es_ES"}}, "El perro corre rápido."),
    ],
)
@pytest.mark.slow
def test_other_phonemizers_equal_the_reference(make_voice, changes, text):
    path = make_voice(**changes)
    with workbench.Engine(path, device="cpu", dtype="float32") as engine:
        audio = engine.speak(text, level=False).result().samples
    assert snr_db(reference_audio(path, text), audio) > 60


def test_speakers_blend_and_are_drawn_and_saved(make_voice):
    with workbench.Engine(make_voice(), device="cpu", dtype="float32") as engine:
        name, bank = engine.voices()[0].name, engine.bank

        def audio(voice):
            return engine.speak("Hello there.", voice=voice, seed=0).result().samples

        first, second = (bank.baker().bake(f"{name}:{n}").tensors["speaker"] for n in (0, 1))
        bank.bake("duo", f"{name}:0(3)+{name}:1")
        assert snr_db(audio(0.75 * first + 0.25 * second), audio("duo")) > 60
        assert cut_snr_db(audio(f"{name}:0"), audio("duo")) < 50
        assert cut_snr_db(audio("seed:1"), audio("seed:2")) < 50
        with pytest.raises(workbench.WorkbenchError, match=r"shape \(3,\)"):
            audio([1, 2, 3])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_may_be_saved_by_any_editor(make_voice, encoding):
    path = make_voice()
    settings = path.with_suffix(".onnx.json")
    text = json.dumps(json.loads(settings.read_bytes()), indent=2, ensure_ascii=False)
    settings.unlink()
    path.with_name("config.json").write_text(text, encoding, newline="\r\n")
    with workbench.Engine(path.parent, device="cpu") as engine:
        assert engine.speak("Hello.").result().duration_s > 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda w, s: (w[: len(w) // 2], s), "quiet.onnx' is corrupt"),
        (lambda w, s: (b"", s), "is corrupt"),
        (lambda w, s: (b"version https://git-lfs.github.com/spec/v1\n", s), "is corrupt"),
        (lambda w, s: (w, s[:200]), "settings in .* cannot be read"),
        (lambda w, s: (w, b"{}"), "audio: Field required"),
        (lambda w, s: (w, s.replace(b"en-us", b"xx-yy").replace(b'"en"', b'"xx"')), "no language"),
    ],
)
def test_a_damaged_voice_is_named(make_voice, damage, message):
    files = [(path := make_voice()), path.with_suffix(".onnx.json")]
    for file, data in zip(files, damage(*(file.read_bytes() for file in files)), strict=True):
        file.unlink()
        file.write_bytes(data)
    with pytest.raises(workbench.WorkbenchError, match=message):
        workbench.Engine(path, device="cpu")


@pytest.mark.slow
def test_each_speaker_blend_and_seed_has_a_gain_of_its_own(make_voice):
    with workbench.Engine(make_voice(), device="cpu", dtype="float32") as engine:
        voices = ["quiet:0", "quiet:1", "quiet:2", "quiet:0+quiet:2", "seed:1"]
        speeches = [engine.speak(PROMPTS[0], voice=voice) for voice in voices]
        for speech in speeches:
            assert ffmpeg_lufs(speech.result()) == pytest.approx(TARGET_LUFS, abs=1.5)
    assert len({stream_of(speech).gain for speech in speeches} - {1}) == len(voices)
