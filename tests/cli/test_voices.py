import json
import re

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
    assert "such as pocket-tts or qwen3-tts-base" in refusal("voices", "bake", "me", clip)
    clip = clip.rename(tmp_path / "memo")
    run("voices", "bake", "me", clip, "--transcript", "The tide.", *model)
    assert "noise" in run("say", "Hi there.", "--voice", "me", "-o", "b.wav", *model)[0]


def test_a_removed_voice_is_listed_and_restored_for_its_own_model(run, refusal, kokoro):
    kokoro.bank.bake("Narrator", "af_heart")
    for label in ("first", "second"):
        kokoro.bank.bake(
            "Narrator", "en_US-ljspeech-medium", model="piper", description=label, overwrite=True
        )
    assert "kokoro, piper" in refusal("voices", "remove", "Narrator")
    assert "restore" in run("voices", "remove", "Narrator", "--model", "piper")[0]
    assert re.search(
        r"Narrator +piper +2 .* first", run("voices", "history", "--model", "piper")[0]
    )
    run("voices", "restore", "Narrator", "--model", "piper", "--version", "2")
    assert kokoro.voices("piper")[0].description == "first"
    assert kokoro.voices()[0].source == "af_heart"


@pytest.mark.slow
def test_a_dry_run_takes_the_language_from_its_own_models_voice(run, kokoro):
    def fifteen(*arguments):
        return run("say", "--dry-run", "15", "--voice", *arguments)[0].strip()

    for name in ("Narrator", "en_US-john-medium"):
        kokoro.bank.bake(name, "af_heart", language="es")
    for name in ("Narrator", "ef_dora"):
        kokoro.bank.bake(name, "en_US-ljspeech-medium", model="piper")
    assert fifteen("Narrator") == fifteen("en_US-john-medium") == "fifteen"
    for name in ("Narrator", "ef_dora"):
        assert fifteen(name, "--model", "kokoro") == "quince"
