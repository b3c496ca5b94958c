import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import workbench
from tests.helpers import (
    TEXT,
    cut_snr_db,
    loaded_runner,
    run_dry,
    runner_of,
    scheduled,
    snr_db,
    stream_of,
)
from tests.models.chattts import tiny
from workbench import WorkbenchError
from workbench.lab.prompts import PROMPTS
from workbench.models.contract import Placement
from workbench.models.families.chattts.model import ChatTts
from workbench.models.families.chattts.text import simplify
from workbench.models.families.chattts.vocoder import LOOKAHEAD_FRAMES
from workbench.models.loading import hub


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("“Well-known (and odd) - isn’t it?!”", "en", "Well known, and odd, isnt it."),
        ("[Stts]Go[laugh] [speed_9]", "en", "Stts Go[laugh] speed 9"),
        ("你好! 用 GPU：快、好?", "en", "你好。用 GPU，快、好。"),
        ("2024年有15,010个,约3.05%", "zh", "二零二四年有一万五千零一十个，约百分之三点零五"),
        ("12 110 100020 0 007", "zh", "十二 一百一十 十万零二十 零 零零七"),
    ],
)
def test_text_is_reduced_to_what_the_model_reads(text, language, expected):
    assert simplify(text, language) == expected


def test_refinement_shares_steps_with_speech_and_keeps_its_room(make_chat):
    engine = make_chat(policy="round-robin")
    plain = engine.speak(tiny.TEXT, seed=1, max_frames=20)
    refined = engine.speak(tiny.TEXT, seed=1, max_frames=20, refine=True)
    stream, request, mixed, reserved = stream_of(refined), scheduled(refined), 0, []
    while step := engine.step():
        assert stream.kv_tokens <= request.kv_reserved <= stream.kv_most
        if stream.steps and stream.passages:
            mixed += step.phase == "generation" and len(step.rows) == 2 and stream.is_refining
            reserved.append(request.kv_reserved)
    assert mixed > 1
    assert reserved == sorted(reserved, reverse=True)
    assert stream.steps > refined.usage.output_tokens == 20
    assert cut_snr_db(plain.result().samples, refined.result().samples) < 30

    aborted = engine.speak(tiny.TEXT, refine=True)
    while not stream_of(aborted).steps:
        engine.step()
    assert engine.abort(aborted.id).name == "DONE"  # the fixture checks that its pages came back


def test_a_refinement_that_runs_on_leaves_the_text_as_it_was(make_chat, monkeypatch):
    engine = make_chat()
    monkeypatch.setitem(loaded_runner(engine).tokenizer.controls, "[Ebreak]", -1)
    options = {"temperature": 0, "max_frames": 5}
    refined, plain = (engine.speak("Go on.", refine=r, **options) for r in (True, False))
    assert snr_db(plain.result().samples, refined.result().samples) > 70
    assert stream_of(refined).steps > stream_of(plain).steps + 16


def test_audio_comes_before_generation_ends_and_equals_the_whole(make_chat, tmp_path):
    engine = make_chat(tiny.build(tmp_path, end_gain=0.01))
    speech = engine.speak(tiny.TEXT, seed=1, max_frames=110)
    chunks = [next(speech)]
    assert (early := speech.usage.output_tokens) > LOOKAHEAD_FRAMES
    chunks += speech
    assert early < speech.usage.output_tokens
    stream = stream_of(whole := engine.speak(tiny.TEXT, seed=1, max_frames=110))
    while not stream.to_generate:
        engine.step()
    while stream.to_generate:
        stream.runner.generate([(stream, 1)])
    [expected] = stream.runner.vocode([(stream, stream.to_vocode)])
    engine.abort(whole.id)
    assert snr_db(expected.samples, np.concatenate([chunk.samples for chunk in chunks])) > 80


def test_a_passage_with_nothing_to_read_is_left_out(make_chat):
    engine = make_chat()
    speech = engine.speak("π [pause 1s] Go.", pronunciations={"π": "ω"}, seed=1)
    lone = engine.speak("π", normalize=False)
    run_dry(engine)
    assert [word.text for word in speech.result().words] == ["Go."]
    assert (lone.finish_reason, lone.result().duration_s) == ("finished", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "damage", "complaint"),
    [
        ("Embed", lambda t: t.pop("emb_code.3.weight"), "lacks the tensor emb_code.3"),
        ("Decoder", lambda t: t.pop("decoder.conv_in.0.bias"), "conv_in.0"),
        ("Decoder", lambda t: t.update(coef=np.ones(3)), r"\(3,\), not \(1, 100, 1\)"),
        ("Vocos", lambda t: t.update(extra=np.ones(1)), "unknown tensor extra"),
        ("gpt/model", lambda t: t.update(extra=np.ones(1)), "unknown tensor extra"),
    ],
)
def test_loading_is_strict(tmp_path, file, damage, complaint):
    path = tiny.build(tmp_path) / "asset" / f"{file}.safetensors"
    damage(tensors := load_file(path))
    save_file(tensors, path)
    with pytest.raises(WorkbenchError, match=complaint):
        workbench.Engine(tmp_path)


def test_it_is_claimed_listed_and_estimated_with_no_download(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "download", None)
    assert all(map(ChatTts.claims, [str(folder), "2Noise/ChatTTS", "mirror/chattts"]))
    assert not any(map(ChatTts.claims, [str(tmp_path), "coqui/XTTS-v2", "chattts/voice.onnx"]))
    assert ChatTts("chattts", None, None).voices()[0].name == "default"
    footprint = ChatTts.estimate("2Noise/ChatTTS", Placement("cuda:0", "bfloat16"))
    assert footprint.kv.token_bytes == 2 * 20 * 768 * 2


@pytest.mark.slow
def test_the_catalog_name_loads_the_hubs_files(make_chat, folder, fake_hub, monkeypatch):
    fake_hub.publish_folder("2Noise/ChatTTS", folder)
    monkeypatch.setattr(ChatTts, "released_config", lambda _: None)
    assert make_chat("chattts").speak("Hi.", max_frames=2).result().duration_s


@pytest.mark.slow
def test_bfloat16_is_near_float32(make_chat):
    options = {"temperature": 0, "max_frames": 1}
    engines = make_chat(), make_chat(dtype="bfloat16")
    full, half = (engine.speak(tiny.TEXT, **options).result().samples for engine in engines)
    assert 15 < snr_db(full, half) < 70
    assert engines[1].speak(TEXT, refine=True, seed=1).result().samples.std() > 0.01


@pytest.mark.slow
def test_dummy_weights_at_the_real_size_download_nothing(monkeypatch):
    monkeypatch.setattr(hub, "download", None)
    with workbench.Engine("chattts", load_format="dummy", device="cpu", dtype="float32") as engine:
        speech = engine.speak("Hello there, friend.", voice="ann", refine=True)
        assert speech.result().duration_s == pytest.approx(20 / 15, abs=0.03)
        assert runner_of(speech).backend.token_bytes == 2 * 20 * 768 * 4


@pytest.mark.real_weights
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("refine", [False, True])
def test_whisper_understands_the_real_weights(word_error_rate, refine):
    with workbench.Engine("chattts") as engine:
        texts = [PROMPTS[0], iter(PROMPTS[1])]
        clips = [engine.speak(text, refine=refine, seed=0).result() for text in texts]
    assert word_error_rate(PROMPTS[:2], clips) < (0.25 if refine else 0.15)  # it adds fillers
