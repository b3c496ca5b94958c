import json
import queue

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import workbench
from tests.helpers import cut_snr_db, run_dry, runner_of, scheduled, snr_db, stream_of, wait_until
from tests.models import parity
from tests.models.qwen3_tts import goldens, tiny
from workbench import WorkbenchError
from workbench.lab.prompts import PROMPTS
from workbench.models.autoregressive.passage import frame_cap
from workbench.models.loading import hub
from workbench.models.runtime.tensors import kept_bytes
from workbench.scheduler.records import MemoryWait


def never_end(engine, monkeypatch):
    monkeypatch.setattr("workbench.models.families.qwen3_tts.runner._LEAST_FRAMES", 10**6)
    return engine


def test_late_text_is_waited_for_a_token_a_frame(make_qwen, clip, monkeypatch):
    engine, pieces = make_qwen(), queue.SimpleQueue()
    codes = parity.record_frames(engine, monkeypatch)
    speech = goldens.start(engine, "preset streamed", clip, iter(pieces.get, None))
    pieces.put("The tide is ")
    wait_until(lambda: speech.committed_chars == 11)
    run_dry(engine)
    assert speech.usage.output_tokens == 2  # "The" and " tide": " is" could still grow
    assert engine.speak("Others go on.", max_frames=5, seed=1).result().duration_s == 0.4
    assert (speech.usage.output_tokens, speech.metrics.audio_s) == (2, 0.16)
    pieces.put(tiny.TEXT.removeprefix("The tide is "))
    pieces.put(None)
    assert goldens.compare("preset streamed", speech, codes)[0]


def test_the_first_chunk_can_be_one_frame(make_qwen):
    engine = make_qwen()
    speech = engine.speak(tiny.TEXT, max_frames=1)
    speech.result()
    costs = runner_of(speech).costs
    for phase in list(costs.phases) * 100:  # as on a fast machine
        costs.observe(phase, 1, 1, 1e-4)
    speech = engine.speak(tiny.TEXT)
    assert len(next(speech).samples) == 1920
    engine.abort(speech.id)


def test_finish_reasons_and_usage(make_qwen, clip, monkeypatch):
    engine = make_qwen()
    ended = goldens.start(engine, "dialect", clip)
    limited = engine.speak(" ".join(PROMPTS), max_frames=3)
    assert (ended.result().duration_s, ended.finish_reason) == (7 * 0.08, "finished")
    assert (limited.result().duration_s, limited.finish_reason) == (3 * 0.08, "length")
    runaway = never_end(engine, monkeypatch).speak("The tide is in")
    runaway.result()
    assert runaway.finish_reason == "length"
    assert (runaway.usage.input_tokens, runaway.usage.output_tokens) == (4, frame_cap(14, 0.08))


def test_a_long_text_is_spoken_in_passages_with_its_pauses(make_qwen, monkeypatch):
    monkeypatch.setattr(
        "workbench.models.autoregressive.passage_stream.frame_cap",
        lambda weight, *_: weight // 50 + 2,
    )
    engine = never_end(make_qwen(), monkeypatch)
    text = f"# Title\n{' '.join(PROMPTS)} [pause 2s] The **end**."
    speech = engine.speak(text, seed=1)
    clip = speech.result()
    assert [word.text for word in clip.words] == [
        "Title",
        *" ".join(PROMPTS).split(),
        "The",
        "end.",
    ]
    assert clip.words[-2].start_s - clip.words[-3].end_s == pytest.approx(2)
    assert not clip.samples[-2 * 1920 - 48_000 : -2 * 1920].any()


def test_requests_wait_for_room_in_the_pool_and_all_finish(make_qwen, monkeypatch):
    monkeypatch.setattr("workbench.planning.budget.RAM_STATIC_SHARE", 0)
    engine = make_qwen(policy="round-robin")
    alone = engine.speak("Hi " * 50, seed=1, max_frames=4).result().samples
    speeches, most = [engine.speak("Hi " * 50, seed=1, max_frames=4) for _ in range(8)], 0
    while engine.step() and (kv := engine.snapshot().models[engine.model].kv):
        assert kv.used_tokens <= kv.reserved_tokens <= kv.total_tokens
        most = max(most, sum(bool(scheduled(speech).kv_reserved) for speech in speeches))
    assert 1 < most < 8
    assert all(snr_db(alone, speech.result().samples) > 70 for speech in speeches)


def test_idle_text_gives_up_its_room_in_the_pool_to_those_who_wait(make_qwen, monkeypatch):
    monkeypatch.setattr("workbench.planning.budget.RAM_STATIC_SHARE", 0)
    monkeypatch.setattr("workbench.scheduler.request.IDLE_TEXT_S", 0.2)
    engine, pieces = make_qwen(), queue.SimpleQueue()
    pieces.put("Hi there and ")
    idle = engine.speak(iter(pieces.get, None), seed=1)
    next(idle)
    _, cursor = engine.records()
    assert engine.speak(iter(["Hi " * 150]), max_frames=4).result().duration_s > 0
    assert any(isinstance(record, MemoryWait) for record in engine.records(cursor)[0])
    pieces.put("goodbye.")
    pieces.put(None)
    assert [word.text for word in idle.result().words] == ["Hi", "there", "and", "goodbye."]


def test_a_requests_codec_state_is_within_what_is_planned(make_qwen):
    engine = make_qwen()
    speech = engine.speak(tiny.TEXT, seed=1, max_frames=14)
    runner, stream, most = runner_of(speech), stream_of(speech), 0
    while engine.step():
        most = max([most, *map(stream.state_bytes, stream.passages)])
    pool = runner.codec.pool
    assert most == pytest.approx(kept_bytes(pool, "cpu") / pool.slots, rel=0.02)
    assert most <= runner.footprint.kv.state_bytes


@pytest.mark.parametrize("step", ["paged.PagedBackend._prefill", "codec.CodecRunner._run"])
def test_ctrl_c_in_a_step_leaks_no_page_or_slot(make_qwen, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    engine = make_qwen()  # the fixture checks its pools
    with monkeypatch.context() as patch:
        patch.setattr(f"workbench.models.decoder.{step}", interrupt)
        with pytest.raises(KeyboardInterrupt):
            engine.speak("Hi.", max_frames=2).result()
    assert engine.speak("Hi.", max_frames=2).result().duration_s


def test_sampling_defaults_are_the_reference(make_qwen):
    engine = make_qwen()

    def audio(**options):
        return engine.speak(tiny.TEXT, seed=1, max_frames=12, **options).result().samples

    assert snr_db(audio(), audio(temperature=0.9, top_k=50, top_p=1, repetition_penalty=1.05)) > 70
    assert cut_snr_db(audio(), audio(top_k=10)) < 30
    assert snr_db(audio(temperature=0), audio(top_k=1)) > 70


@pytest.mark.parametrize(
    ("variant", "options", "complaint"),
    [
        ("0.6B-CustomVoice", {"instructions": "Be calm."}, "has no instructions"),
        ("0.6B-CustomVoice", {"language": "fi"}, "cannot speak 'fi'.*zh, en"),
        ("0.6B-CustomVoice", {"voice": "rian"}, "Unknown voice 'rian'.*ryan"),
        ("0.6B-Base", {"voice": np.ones(64)}, r"needs \(32,\)"),
        ("1.7B-VoiceDesign", {"instructions": "x " * 3000}, "over 2,000 tokens"),
    ],
)
def test_refusals(make_qwen, variant, options, complaint):
    with pytest.raises(WorkbenchError, match=complaint):
        make_qwen(variant).speak("Hi.", **options)


def test_a_cloned_voice_belongs_to_its_model(make_qwen, clip):
    small, large, preset = map(make_qwen, ["0.6B-Base", "1.7B-Base", "0.6B-CustomVoice"])
    small.bank.bake("me", clip, transcript="The tide.")
    assert small.speak("Hi.", voice="me+me(2)", max_frames=2).result().duration_s
    assert "me" not in [voice.name for voice in large.voices()]
    with pytest.raises(WorkbenchError, match="another model of this family"):
        large.speak("Hi.", voice="me")
    with pytest.raises(WorkbenchError, match="cannot clone"):
        preset.bank.bake("you", clip)


@pytest.mark.parametrize(
    ("file", "damage", "complaint"),
    [
        ("", lambda t: t.pop("talker.codec_head.weight"), "lacks the tensor talker.codec_head"),
        ("", lambda t: t.update(extra=np.ones(1)), "unknown tensor extra"),
        ("", lambda t: t.update({"talker.model.norm.weight": np.ones(3)}), r"\(3,\), not \(32,\)"),
        ("speech_tokenizer", lambda t: t.pop("encoder.downsample.conv.weight"), "lacks the tensor"),
        ("speech_tokenizer", lambda t: t.update({"decoder.x": np.ones(1)}), "unknown tensor"),
    ],
)
def test_loading_is_strict(tmp_path, file, damage, complaint):
    path = tiny.build(tmp_path, "0.6B-Base") / file / "model.safetensors"
    damage(tensors := load_file(path))
    save_file(tensors, path)
    with pytest.raises(WorkbenchError, match=complaint):
        workbench.Engine(tmp_path)


def test_a_bad_config_is_named(tmp_path):
    model, _ = tiny.configs("0.6B-Base")
    del model["talker_config"]["text_vocab_size"]
    (tiny.build(tmp_path, "0.6B-Base") / "config.json").write_text(json.dumps(model))
    with pytest.raises(WorkbenchError, match=r"config\.json.*text_vocab_size is missing"):
        workbench.Engine(tmp_path)


@pytest.mark.slow
def test_a_hub_id_loads_that_repos_own_files(tmp_path, fake_hub):
    folder = tiny.build(tmp_path, "1.7B-VoiceDesign")
    fake_hub.publish_folder("Qwen/Qwen3-TTS-12Hz-1.7B-VoiceDesign", folder)
    with workbench.Engine("Qwen/Qwen3-TTS-12Hz-1.7B-VoiceDesign", device="cpu") as engine:
        assert engine.speak("Hi.", instructions="Low.", max_frames=2).result().duration_s == 0.16


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_dummy_weights_need_only_a_config(tmp_path, dtype):
    tiny.write_settings(tmp_path, *tiny.configs("0.6B-Base"))
    with workbench.Engine(tmp_path, load_format="dummy", dtype=dtype) as engine:
        clip = engine.speak("Thirty characters, or nearly.").result()
    assert clip.duration_s == pytest.approx(2, abs=0.1)
    assert 0 < clip.samples.std() < 0.5
    with pytest.raises(WorkbenchError, match="no dummy weights"):
        workbench.Engine("piper", load_format="dummy")


@pytest.mark.slow
def test_dummy_weights_at_the_real_size_download_nothing(monkeypatch):
    monkeypatch.setattr(hub, "download", None)
    with workbench.Engine("qwen3-tts", load_format="dummy", dtype="float32") as engine:
        speech = engine.speak("Hello there.")
        assert speech.result().duration_s == 0.8
        assert runner_of(speech).backend.token_bytes == 2 * 114_688


@pytest.mark.real_weights
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("model", ["qwen3-tts", "qwen3-tts-base"])
def test_whisper_understands_the_real_weights(model, piper, word_error_rate, tmp_path):
    with workbench.Engine(model) as engine:
        voice = None
        if model.endswith("base"):
            clip = piper.speak(PROMPTS[5]).save(tmp_path / "clip.wav")
            voice = engine.bank.bake("me", clip, transcript=PROMPTS[5]).name
        texts = [PROMPTS[0], iter(PROMPTS[1])]
        clips = [engine.speak(text, voice=voice, language="en", seed=0).result() for text in texts]
    assert word_error_rate(PROMPTS[:2], clips) < 0.1
