import json
import shutil
import subprocess
import sys
import wave

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import workbench
from tests.helpers import cut_snr_db, loaded_runner, runner_of, scheduled, stream_of
from tests.models.moss import tiny
from workbench import WorkbenchError
from workbench.lab.prompts import PROMPTS
from workbench.models.contract import Placement, VoiceData
from workbench.models.families.moss.config import CODEC_HUB_ID, HUB_ID, LANGUAGES
from workbench.models.families.moss.model import Moss
from workbench.models.families.moss.prompt import TEMPLATE_ROWS, PromptBuilder
from workbench.models.loading import hub
from workbench.models.runtime.tensors import kept_bytes
from workbench.scheduler.work import Phase


def test_audio_comes_once_the_delay_has_passed_and_before_the_end(make_moss):
    engine = make_moss()
    speech = engine.speak(tiny.TEXT, temperature=0, max_frames=30)
    stream = stream_of(speech)
    while not stream.samples:
        assert engine.step()
    assert stream.steps == stream.frames + 31
    assert 0 < 2 * stream.samples < len(speech.result().samples)


def test_what_it_cannot_do_is_refused(make_moss, clip):
    engine = make_moss()
    engine.bank.bake("you", clip)
    for options, complaint in [
        ({"voice": "me+you"}, "cannot be blended"),
        ({"voice": "me+default"}, "cannot be blended"),
        ({"voice": "seed:3"}, "no speaker space"),
        ({"voice": np.zeros(64)}, "no speaker embeddings"),
        ({"language": "cy"}, "cannot speak 'cy'"),
        ({"instructions": "Be calm."}, "instructions"),
    ]:
        with pytest.raises(WorkbenchError, match=complaint):
            engine.speak("Hi.", **options).result()
    with pytest.raises(WorkbenchError, match="Leave the transcript out"):
        engine.bank.bake("them", clip, transcript="The tide.")
    model = engine.bank.baker().model
    for codes in (np.zeros((5, 16)), np.full((5, 32), 1024), np.zeros((900, 32))):
        with pytest.raises(WorkbenchError, match="do not fit"):
            model.load_voice(
                VoiceData({"codes": codes}, "", model.network), engine.bank.models.placement
            )


def test_it_claims_its_own_and_describes_itself_with_no_download(moss_folder, monkeypatch):
    monkeypatch.setattr(hub, "download", None)
    assert all(map(Moss.claims, [str(moss_folder), HUB_ID]))
    others = [str(moss_folder / tiny.CODEC), CODEC_HUB_ID, "OpenMOSS-Team/MOSS-TTS-Realtime", ""]
    assert not any(map(Moss.claims, others))
    assert [voice.name for voice in workbench.VoiceBank("moss-tts").list()] == ["default"]
    footprint = Moss.estimate(HUB_ID, Placement("cuda:0", "float32"))
    assert footprint.weights[Phase.VOCODER] == pytest.approx(4 * 887e6, rel=0.01)


@pytest.mark.slow
def test_listing_its_voices_needs_no_torch():
    code = "import sys, workbench; workbench.VoiceBank('moss-tts').list(); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.slow
def test_a_hub_id_loads_from_both_repos(moss_folder, clip, fake_hub):
    fake_hub.publish_folder(HUB_ID, moss_folder)
    fake_hub.publish_folder(CODEC_HUB_ID, moss_folder / tiny.CODEC)
    bank = workbench.VoiceBank(HUB_ID, device="cpu")
    bank.bake("me", clip)
    assert hub.cached_files(CODEC_HUB_ID)
    assert not hub.cached_files(HUB_ID)
    assert bank.baker().model.runner(Placement("cpu", "float32", pool_tokens=64)).sample_rate
    assert "model-00002-of-00002.safetensors" in hub.cached_files(HUB_ID)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "name", "tensor", "complaint"),
    [
        ("model-00002-of-00002", "emb_ext.31.weight", None, "lacks"),
        ("model-00002-of-00002", "lm_heads.33.weight", np.zeros(2), "unknown tensor"),
        (f"{tiny.CODEC}/model", "decoder.0.input_proj.weight", np.zeros(2), "in the shape"),
        (f"{tiny.CODEC}/model", "decoder.9.weight", np.zeros(2), "unknown tensor"),
        (f"{tiny.CODEC}/model", "encoder.9.weight", np.zeros(2), "unknown tensor"),
    ],
)
def test_loading_is_strict(moss_folder, tmp_path, clip, file, name, tensor, complaint):
    path = shutil.copytree(moss_folder, tmp_path / "copy") / f"{file}.safetensors"
    tensors = load_file(path) | {name: tensor}
    save_file({key: value for key, value in tensors.items() if value is not None}, path)
    with pytest.raises(WorkbenchError, match=complaint), workbench.Engine(tmp_path / "copy") as e:
        e.speak("Hi.", voice=clip).result()


def test_a_sibling_with_fewer_codebooks_is_refused(tmp_path):
    tiny.write_settings(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(tiny.configs(books=16)[0]))
    with pytest.raises(WorkbenchError, match="makes 16 codebooks"):
        Moss.estimate(str(tmp_path), Placement("cpu", "float32"))


def test_the_form_is_within_its_bound_and_text_gives_no_control_token(make_moss):
    runner = loaded_runner(make_moss())
    bytewise = PromptBuilder(runner.config.model, lambda text: [*text.encode()])
    request = bytewise.request("", max(LANGUAGES.values(), key=len))
    assert bytewise.count_rows(1, request) - 33 <= TEMPLATE_ROWS
    assert not {*runner.tokenizer.encode(" ".join(tiny.CONTROLS))} & {*tiny.CONTROLS.values()}


@pytest.mark.slow
def test_the_longest_clip_and_passage_stay_within_what_is_set_aside(make_moss, tmp_path):
    with wave.open(str(tmp_path / "long.wav"), "wb") as file:
        file.setparams((1, 2, 24_000, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).integers(-3000, 3000, 60 * 24_000, "<i2"))
    engine = make_moss()
    speech = engine.speak("qz " * 250, voice=tmp_path / "long.wav", language="fa", seed=0)
    stream, most = stream_of(speech), 0
    while engine.step():
        assert stream.kv_tokens <= scheduled(speech).kv_reserved <= stream.kv_most
        most = max(most, stream.kv_tokens)
    assert most > 750 + 600
    assert speech.result().duration_s


@pytest.mark.slow
def test_a_narrow_top_k_leaves_a_request_the_same_in_any_batch(make_moss):
    engine = make_moss(policy="round-robin")
    alone = [engine.speak("Hi.", seed=n, top_k=1).result().samples for n in (3, 4, 7)]
    assert len({len(samples) for samples in alone}) > 1  # its end is still drawn
    other = engine.speak(tiny.TEXT, top_k=0)
    speeches = [engine.speak("Hi.", seed=n, top_k=1) for n in (3, 4, 7)]
    for samples, speech in zip(alone, speeches, strict=True):
        assert len(samples) == len(speech.result().samples)
        assert cut_snr_db(samples, speech.result().samples) > 70
    other.result()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_dummy_weights_need_only_configs(tmp_path, clip, dtype):
    tiny.write_settings(tmp_path)
    with workbench.Engine(tmp_path, load_format="dummy", dtype=dtype) as engine:
        result = engine.speak("Thirty characters, or nearly.", voice=clip).result()
    assert result.duration_s == pytest.approx(2, abs=0.1)
    assert 0 < result.samples.std() < 0.5


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_dummy_weights_at_the_real_width_download_nothing_and_meet_the_estimate(monkeypatch):
    monkeypatch.setattr(hub, "download", None)
    with workbench.Engine("moss-tts", load_format="dummy", dtype="float32") as engine:
        speech = engine.speak("Hello there.")
        assert speech.result().duration_s == 0.8
        runner, model = runner_of(speech), engine.bank.baker().model
        layers = runner.config.model.backbone().layers
        assert (f"{layers} of the real model's 36" in model.dummy_caveat) == (layers < 36)
        estimate = model.footprint(engine.bank.models.placement)
        measured, expected = runner.footprint.weights, estimate.weights
        assert measured[Phase.GENERATION] == pytest.approx(expected[Phase.GENERATION], rel=0.02)
        # Dummy weights are exact in bfloat16, so the CPU's kernel keeps some of them as that.
        assert 0.7 < measured[Phase.VOCODER] / expected[Phase.VOCODER] < 1.02
        rings = kept_bytes(runner.codec.pool, "cpu") / runner.codec.pool.slots
        assert 0.98 * rings < estimate.kv.state_bytes < 1.2 * rings


@pytest.mark.real_weights
@pytest.mark.timeout(3600)
def test_whisper_understands_the_real_weights(piper, word_error_rate, tmp_path):
    with workbench.Engine("moss-tts") as engine:
        engine.bank.bake("me", piper.speak(PROMPTS[5]).save(tmp_path / "clip.wav"))
        clips = [
            engine.speak(text, voice=voice, language="en", seed=0).result()
            for text, voice in zip(PROMPTS, ["default", "me"], strict=False)
        ]
    assert word_error_rate(PROMPTS[:2], clips) < 0.1
