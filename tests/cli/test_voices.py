import json

import pytest

from tests.models.drawn import write_clip
from tests.models.qwen3_tts import tiny


@pytest.mark.slow
def test_a_voice_is_baked_exported_removed_imported_and_spoken(run, refusal, voices_dir, tmp_path):
    folder = ["--voices-dir", voices_dir]
    run("voices", "bake", "duo", "af_heart", "--language", "es", *folder)
    assert "--force" in refusal("voices", "bake", "duo", "am_adam", *folder)
    run("voices", "export", "duo", "duo.safetensors")
    run("voices", "remove", "duo")
    assert "Unknown saved voice" in refusal("voices", "remove", "duo")
    run("voices", "import", "duo.safetensors", "--name", "dúo")
    listed = json.loads(run("voices", "list", "--language", "es", "--json")[0])
    assert [voice["name"] for voice in listed if voice["kind"] == "saved"] == ["dúo"]
    assert run("say", "--dry-run", "--voice", "dúo", "15")[0] == "quince\n"
    run("say", "Hola.", "--model", "kokoro", "--voice", "dúo", "-o", "a.wav")
    assert (tmp_path / "a.wav").stat().st_size > 20_000


@pytest.mark.slow
def test_a_clip_is_cloned_and_dummy_weights_say_that_they_are_noise(run, refusal, tmp_path):
    tiny.write_settings(tmp_path / "qwen", *tiny.configs("0.6B-Base"))
    model, clip = ["--model", "qwen", "--load-format", "dummy"], write_clip(tmp_path / "a.wav")
    assert "such as qwen3-tts-base" in refusal("voices", "bake", "me", clip)
    clip = clip.rename(tmp_path / "memo")
    run("voices", "bake", "me", clip, "--transcript", "The tide.", *model)
    assert "noise" in run("say", "Hi there.", "--voice", "me", "-o", "b.wav", *model)[0]
