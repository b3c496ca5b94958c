import json
import shutil
import sys
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import workbench
from tests.helpers import cut_snr_db, loaded_runner, runner_of, snr_db
from tests.models.xtts import tiny
from workbench import WorkbenchError
from workbench.lab.prompts import PROMPTS
from workbench.models.contract import Placement
from workbench.models.families.xtts.cleaning import Cleaner
from workbench.models.families.xtts.model import Xtts
from workbench.models.families.xtts.runner import XttsStream
from workbench.models.families.xtts.vocoder import LatentResampler, decode_chunks
from workbench.models.layers.windows import Window
from workbench.models.loading import hub
from workbench.voicebank.bank import VoiceBank


@pytest.fixture
def folder(xtts_folder, tmp_path):
    """A copy that may be changed."""
    return shutil.copytree(xtts_folder, tmp_path / "model")


def audio(engine, **options):
    return engine.speak(tiny.TEXT, seed=1, max_frames=6, **options).result().samples


@pytest.mark.parametrize("speed", [1, *(pytest.param(s, marks=pytest.mark.slow) for s in (0.5, 2))])
def test_each_frame_decoded_as_early_as_it_may_be_equals_the_whole(make_xtts, speed):
    vocoder = loaded_runner(make_xtts()).vocoder
    resampler, generator = LatentResampler(speed, vocoder.context), torch.Generator().manual_seed(0)
    latents = torch.randn(21, tiny.HIDDEN, generator=generator)
    speaker = tiny.speaker("anyone")["speaker_embedding"][:, :, 0]
    rows = latents.T[None]
    for scale in (1 / speed, 4, 24_000 / 22_050):
        rows = F.interpolate(rows, scale_factor=scale, mode="linear")
    [whole] = vocoder([Window(0, rows.shape[2], rows.shape[2])], [rows[0].T], speaker)
    pieces = []
    for frame in range(len(latents)):
        known = [*latents[: frame + 1 + resampler.lookahead_frames].numpy()]
        pieces += decode_chunks(vocoder, [resampler.chunk(known, frame, frame + 1)], speaker)
    assert all(map(len, pieces))
    assert snr_db(whole, torch.cat(pieces)) > 90


def test_a_sentence_that_grows_when_spelled_out_is_divided(make_xtts, monkeypatch):
    engine, seen, prompt = make_xtts(), [], XttsStream.prompt
    monkeypatch.setattr("workbench.models.autoregressive.passage_stream.frame_cap", lambda *_: 1)
    monkeypatch.setattr(XttsStream, "prompt", lambda *a: seen.append(a[1]) or prompt(*a))
    typed = ["7777"] * 12
    clip = engine.speak(" ".join(typed), language="it").result()
    assert [word.text for word in clip.words] == typed
    assert len(seen) > 1
    assert all(len(passage.text) <= 213 for passage in seen)
    seen.clear()
    engine.speak("7" * 190, language="pt").result()
    assert " ".join(passage.text for passage in seen).split() == ["sete"] * 190
    assert all(len(passage.tokens) < 402 for passage in seen)


@pytest.mark.parametrize(
    ("code", "text", "spelled"),
    [
        ("fr", "20 €", "vingt euros"),
        ("cs", "Rok 3.", "rok tři."),
        ("pl", "£1 1€", "funt jeden jeden euro"),
    ],
)
def test_readings_that_the_reference_lacks(code, text, spelled):
    assert Cleaner(code).clean(text) == spelled


@pytest.mark.parametrize(
    ("text", "spelled"),
    [  # coqui-tts 0.28.0 gives the same for the first five
        ("有15个人。", "有十五个人,"),
        ("2024年3月5日", "二零二四年三月五日"),
        ("约3.05%", "约百分之三点零五"),
        ("电话13812345678", "电话一三八一二三四五六七八"),
        ("３个", "三个"),
        ("15,010个", "一万五千零一十个"),
        ("1200米", "一千二百米"),
    ],
)
def test_chinese_digits_are_read_before_their_marks_become_commas(text, spelled, monkeypatch):
    monkeypatch.setattr("workbench.models.families.xtts.cleaning._romaniser", lambda _: str)
    assert Cleaner("zh").clean(text) == spelled


def test_refusals(make_xtts, clip, monkeypatch):
    engine = make_xtts()
    monkeypatch.setitem(sys.modules, "pypinyin", None)
    for options, complaint in [
        ({"instructions": "Be calm."}, "has no instructions"),
        ({"language": "fi"}, "cannot speak 'fi'.*en, ar"),
        ({"language": "zh-cn"}, "pip install pypinyin"),
        ({"voice": "Anna Florence"}, "Unknown voice.*Ana Florence"),
        ({"voice": np.ones(512)}, r"gpt_cond_latent in the shape \(32, 96\)"),
    ]:
        with pytest.raises(WorkbenchError, match=complaint):
            engine.speak("Hi.", **options)
    with pytest.raises(WorkbenchError, match="no transcript"):
        engine.bank.bake("me", clip, transcript="The tide.")


def test_a_number_that_cannot_be_read_fails_its_own_request_only(make_xtts):
    engine = make_xtts(policy="round-robin")
    alone = engine.speak("Hi.", seed=1).result().samples
    good, bad = engine.speak("Hi.", seed=1), engine.speak("50 सैनिक थे।", language="hi")
    assert snr_db(alone, good.result().samples) > 70
    with pytest.raises(WorkbenchError, match=r"number 50 in 'hi'\. Write it in words"):
        bad.result()


@pytest.mark.slow
def test_sampling_defaults_are_those_of_the_config(make_xtts):
    engine = make_xtts()
    asked = audio(engine, temperature=0.75, top_k=50, top_p=0.85, repetition_penalty=5)
    assert snr_db(audio(engine), asked) > 70
    assert cut_snr_db(audio(engine), audio(engine, temperature=5)) < 30


def test_voices_are_listed_blended_and_saved(make_xtts):
    engine = make_xtts()
    assert tuple(voice.name for voice in engine.voices()) == tiny.SPEAKERS
    engine.bank.bake("both", "ana_florence+Claribel Dervla", language="de")
    first, second = map(tiny.speaker, tiny.SPEAKERS)
    mean = {key: (first[key] + second[key]) / 2 for key in first}
    assert snr_db(audio(engine, voice=mean, language="de"), audio(engine, voice="both")) > 70
    assert cut_snr_db(audio(engine, voice="seed:1"), audio(engine)) < 30


@pytest.mark.slow
def test_a_trainers_checkpoint_loads_if_it_has_speakers(make_xtts, folder):
    tensors = {f"xtts.{name}": tensor for name, tensor in tiny.weights().items()}
    for name in ("dvae.codebook.embed", "xtts.gpt.gpt_inference.embeddings.weight"):
        tensors[name] = torch.ones(1)
    tiny.write_weights(folder, tensors, pickles_config=False)
    assert snr_db(audio(make_xtts()), audio(make_xtts(folder))) > 70
    (folder / "speakers_xtts.pth").unlink()
    with pytest.raises(WorkbenchError, match="Copy the one from coqui/XTTS-v2"):
        workbench.Engine(folder)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda t: t.pop("mel_stats"), "lacks the tensor mel_stats"),
        (lambda t: t.update(extra=torch.ones(1)), "unknown tensor extra"),
        (lambda t: t.update({"gpt.final_norm.bias": torch.ones(3)}), r"\(3,\), not \(96,\)"),
        (lambda t: t.update(extra=Fraction(1, 2)), "more than tensors"),
    ],
)
def test_loading_is_strict_and_weights_only(folder, damage, complaint):
    damage(tensors := tiny.weights())
    tiny.write_weights(folder, tensors)
    with pytest.raises(WorkbenchError, match=complaint):
        workbench.Engine(folder)


def test_version_1_is_refused(folder):
    arguments = tiny.CONFIG["model_args"] | {"gpt_use_perceiver_resampler": False}
    (folder / "config.json").write_text(json.dumps(tiny.CONFIG | {"model_args": arguments}))
    with pytest.raises(WorkbenchError, match="gpt_use_perceiver_resampler is False"):
        workbench.Engine(folder)


def test_the_released_model_is_described_with_no_download(monkeypatch, tmp_path):
    monkeypatch.setattr(hub, "download", None)
    assert len(VoiceBank("xtts-v2").list()) == 58
    assert Xtts.estimate("coqui/XTTS-v2", Placement("cuda:0", "bfloat16")).kv.token_bytes == 122_880
    assert Xtts.claims("tts-hub/XTTS-v2")
    (tmp_path / "config.json").write_text('{"model_type": "qwen3_tts"}')
    assert not any(map(Xtts.claims, [str(tmp_path), "someone/voxtts", "piper", ""]))


@pytest.mark.slow
def test_a_hub_id_loads_that_repos_own_files(make_xtts, xtts_folder, fake_hub):
    fake_hub.publish_folder("someone/xtts-tuned", xtts_folder)
    assert snr_db(audio(make_xtts()), audio(make_xtts("someone/xtts-tuned"))) > 70


@pytest.mark.slow
def test_bfloat16_is_near_float32(make_xtts):
    exact, rounded = (
        make_xtts(dtype=dtype).speak(tiny.TEXT, max_frames=1).result().samples
        for dtype in ("float32", "bfloat16")
    )
    assert 20 < snr_db(exact, rounded) < 70


@pytest.mark.slow
def test_dummy_weights_at_the_real_size_download_nothing(monkeypatch, clip):
    monkeypatch.setattr(hub, "download", None)
    with workbench.Engine("xtts-v2", load_format="dummy", device="cpu", dtype="float32") as engine:
        speech = engine.speak("Hello there.", voice=engine.bank.bake("me", clip).name)
        assert speech.result().duration_s == pytest.approx(0.8, abs=0.05)
        measured = runner_of(speech).footprint
    estimate = Xtts.estimate("coqui/XTTS-v2", Placement("cpu", "float32"))
    assert sum(estimate.weights.values()) == pytest.approx(sum(measured.weights.values()), rel=0.1)


@pytest.mark.real_weights
@pytest.mark.timeout(3600)
def test_whisper_understands_the_real_weights(piper, word_error_rate, tmp_path):
    with workbench.Engine("xtts-v2") as engine:
        engine.bank.bake("me", piper.speak(PROMPTS[5]).save(tmp_path / "clip.wav"))
        cases = zip(PROMPTS, ["Ana Florence", "me"], strict=False)
        clips = [engine.speak(text, voice=voice, seed=0).result() for text, voice in cases]
    assert word_error_rate(PROMPTS[:2], clips) < 0.1
