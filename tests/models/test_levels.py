"""Piper's and Kokoro's voices have one loudness."""

import json
import shutil
from dataclasses import replace

import platformdirs
import pytest

import workbench
from benchmarks.loudness import ffmpeg_lufs
from tests.helpers import stream_of
from workbench import VoiceBank, WorkbenchError
from workbench.audio.loudness import TARGET_LUFS
from workbench.lab.prompts import PROMPTS
from workbench.models.families.kokoro.runner import KokoroRunner
from workbench.models.families.kokoro.voices import read_table
from workbench.models.families.piper import loudness
from workbench.models.non_autoregressive import loudness_cache
from workbench.models.non_autoregressive.loudness_cache import cached_lufs
from workbench.voicebank.files import read_voice, write_voice


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(loudness_cache, "_path", lambda: tmp_path / "loudness.json")
    return tmp_path / "loudness.json"


def errors_lu(engine, voice, text):
    """Levelled, and raw."""
    clips = (engine.speak(text, voice=voice, seed=1, level=on).result() for on in (True, False))
    return [abs(ffmpeg_lufs(clip) - TARGET_LUFS) for clip in clips]


def gain_of(engine, voice):
    (speech := engine.speak("Hi.", voice=voice)).abort()
    return stream_of(speech).gain


def test_a_quiet_piper_voice_is_levelled(piper):
    levelled, raw = errors_lu(piper, "en_US-john-medium", PROMPTS[0])
    assert levelled < 1.5 < 3 < raw


def test_a_loud_kokoro_voice_is_levelled(kokoro):
    levelled, raw = errors_lu(kokoro, "am_adam", "Bake it until the crust sounds hollow.")
    assert levelled < 1.5 < 3 < raw


@pytest.mark.slow
def test_blends_seeds_and_embeddings_are_levelled(kokoro, voices_dir):
    for voice in ["am_adam(3)+bf_emma", "seed:7", read_table(voices_dir / "bf_emma.bin")[50]]:
        levelled, raw = errors_lu(kokoro, voice, PROMPTS[1])
        assert levelled < 1.5 < raw


@pytest.mark.slow
def test_a_file_with_no_loudness_is_measured_once_and_left_as_it_is(
    kokoro, home, cache, voices_dir, monkeypatch
):
    kokoro.bank.bake("old", "am_adam", overwrite=True)
    voice = read_voice(path := home / "voices" / "kokoro" / "old.safetensors")
    path.unlink()
    first_release = replace(voice, data=replace(voice.data, loudness_lufs=None))
    write_voice(path := home / "voices" / path.name, first_release, overwrite=False)
    stored = path.read_bytes()
    assert b"loudness" not in stored
    assert (gain := gain_of(kokoro, "old")) == pytest.approx(gain_of(kokoro, "am_adam"), rel=0.03)
    assert gain < 0.7
    monkeypatch.setattr(KokoroRunner, "calibrate", None)
    with workbench.Engine("kokoro", voices_dir=voices_dir, device="cpu", dtype="float32") as later:
        assert gain_of(later, "old") == gain
    assert path.read_bytes() == stored


def test_a_saved_voice_carries_its_loudness_to_another_machine(kokoro, tmp_path, monkeypatch):
    gain = gain_of(kokoro, "am_adam")
    monkeypatch.setattr(KokoroRunner, "calibrate", None)
    path = kokoro.bank.export("am_adam", tmp_path / "v.safetensors")
    VoiceBank().import_(path, name="theirs")
    assert gain_of(kokoro, "theirs") == gain
    voice = read_voice(path)
    for wrong in (float("nan"), float("inf"), -1e9):
        data = replace(voice.data, loudness_lufs=wrong)
        write_voice(path, replace(voice, data=data), overwrite=True)
        with pytest.raises(WorkbenchError, match="is damaged"):
            read_voice(path)


@pytest.mark.slow
def test_a_piper_network_is_measured_again_only_when_its_file_changes(
    voice_files, tmp_path, cache, monkeypatch
):
    path, results = tmp_path / "mine.onnx", iter([-3.0, -43.0])
    for source, target in zip(voice_files, (path, f"{path}.json"), strict=True):
        shutil.copy(source, target)
    monkeypatch.setattr(loudness, "_measure", lambda *_: next(results))
    monkeypatch.setattr("workbench.models.families.piper.runner.warm_up", lambda *_: None)

    def gain():
        bank = VoiceBank(path, device="cpu")
        return bank.baker().load("mine")[-1]

    assert gain() == gain() == pytest.approx(0.1)
    path.touch()
    assert gain() == pytest.approx(10)


def test_the_cache_is_bounded_and_survives_damage(cache, monkeypatch):
    monkeypatch.setattr(loudness_cache, "MAX_ENTRIES", 3)
    for damage in (b"", b"[1]", b'{"a": NaN}', b"\xff"):
        cache.write_bytes(damage)
        assert cached_lufs(0, lambda: -20.0) == -20
    for number in range(1, 5):
        cached_lufs(number, lambda: -30.0)
    assert len(json.loads(cache.read_bytes())) == 3
    assert (cached_lufs(4, lambda: -1.0), cached_lufs(0, lambda: -1.0)) == (-30, -1)


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path / "file" / "cache")
    assert cached_lufs(0, lambda: -20.0) == -20
