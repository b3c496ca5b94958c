import os
import re

import numpy as np
import pytest
import safetensors.numpy

from tests.helpers import cut_snr_db, snr_db
from workbench import VoiceBank, WorkbenchError
from workbench.models.catalog import CATALOG
from workbench.models.families.kokoro.runner import KokoroRunner
from workbench.models.families.kokoro.voices import read_table
from workbench.voicebank import recipes
from workbench.voicebank.cards import read_cards
from workbench.voicebank.files import read_voice, write_voice

TEXT = "Please shut the garden gate now."
BLEND = "af_heart(2)+am_adam(1)"


def audio(engine, voice):
    return engine.speak(TEXT, voice=voice, seed=1).result().samples


@pytest.fixture
def bank(kokoro):
    return kokoro.bank


@pytest.fixture
def mine(bank, home):
    bank.bake("mine", "af_heart", description="<b>x</b>", licence="CC0")
    return home / "voices" / "kokoro" / "mine.safetensors"


@pytest.mark.slow
def test_a_blend_is_the_same_typed_saved_or_as_an_embedding(kokoro, bank, voices_dir, home):
    heart, adam = (read_table(voices_dir / f"{name}.bin") for name in ("af_heart", "am_adam"))
    typed = audio(kokoro, BLEND)
    assert bank.bake("Zoë 2", BLEND).source == BLEND
    assert snr_db(typed, audio(kokoro, "Zoe\u0308 2")) > 70
    table = read_voice(home / "voices" / "kokoro" / "Zoë 2.safetensors").data.tensors["table"]
    np.testing.assert_allclose(table, (2 * heart + adam) / 3, atol=1e-6)
    exact = {"seed": 1, "level": False, "realtime": False}  # which uses no baked estimate
    blend, raw = (kokoro.speak(TEXT, voice=v, **exact).result().samples for v in (BLEND, table))
    assert snr_db(blend, raw) > 70
    assert cut_snr_db(typed, audio(kokoro, "af_heart")) < 10


def test_a_voice_is_computed_once_and_loaded_once(kokoro, bank, mine, voices_dir, monkeypatch):
    monkeypatch.setattr(KokoroRunner, "calibrate", None)
    assert bank.baker().load("mine") is bank.baker().load("mine")
    assert (
        VoiceBank("kokoro", voices_dir=voices_dir, device="cpu", dtype="float32")
        .baker()
        .load("af_heart")
    )


def test_a_seed_draws_a_stable_voice(bank):
    model = bank.baker().model
    drawn = [(name, round(weight, 3)) for name, weight in recipes.draw("seed:7", model)]
    assert drawn == [("am_puck", 0.557), ("am_liam", 0.087), ("am_echo", 0.484)]
    assert recipes.draw("seed:8", model) != recipes.draw("seed:7", model)


def test_saving_over_a_voice_needs_consent_and_holds_at_once(kokoro, bank, mine):
    before, stored = audio(kokoro, "mine"), mine.read_bytes()
    for name in ("mine", "af_sky", "mid_atlantic"):
        with pytest.raises(WorkbenchError, match="already a voice"):
            bank.bake(name, "am_adam")
    assert mine.read_bytes() == stored
    bank.bake("mine", "am_adam", overwrite=True)
    assert cut_snr_db(before, audio(kokoro, "mine")) < 10
    bank.remove("mine")
    with pytest.raises(WorkbenchError, match="Unknown voice 'mine'"):
        audio(kokoro, "mine")


def test_a_write_that_fails_leaves_the_old_voice(bank, mine, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    stored = mine.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(WorkbenchError, match="No space"):
        bank.bake("mine", "af_heart", overwrite=True)
    assert [path.read_bytes() for path in mine.parent.rglob("*") if path.is_file()] == [stored]


def test_export_and_import_keep_everything_and_load_no_weights(bank, mine, tmp_path, monkeypatch):
    monkeypatch.setattr(KokoroRunner, "__init__", None)
    other, before = VoiceBank(), bank.list()[0]
    path = other.export("mine", tmp_path / "v.safetensors")
    for refused in (lambda: other.export("mine", path), lambda: other.import_(path)):
        with pytest.raises(WorkbenchError, match="overwrite=True"):
            refused()
    tensors = read_voice(mine).data.tensors
    other.remove("mine")
    assert other.import_(path) == before == bank.list()[0]
    assert (before.description, before.licence, before.language) == ("<b>x</b>", "CC0", "en_US")
    np.testing.assert_equal(read_voice(mine).data.tensors, tensors)


@pytest.mark.parametrize(
    "name", ["../up", "a/b", "a\\b", "", ".", "a+b", "a:b", "nul", "a\n b", "a" * 61, 7]
)
def test_a_name_is_never_a_path(bank, home, name):
    with pytest.raises(WorkbenchError, match="cannot be a voice's name"):
        bank.bake(name, "af_heart")
    assert not list(home.iterdir())


def test_a_path_is_never_a_name(kokoro, bank, mine, voices_dir):
    for name in ("../kokoro/mine", str(mine.with_suffix("")), str(voices_dir / "af_sky.bin")):
        with pytest.raises(WorkbenchError, match="Unknown voice"):
            audio(kokoro, name)
        with pytest.raises(WorkbenchError, match="Unknown saved voice"):
            bank.remove(name)


def reshaped(path):
    voice = read_voice(path)
    voice.data.tensors["table"] = np.zeros((3, 3), np.float32)
    write_voice(path, voice, overwrite=True)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda path: path.read_bytes()[:5000], "damaged"),
        (lambda path: b"", "damaged"),
        (lambda path: path.read_bytes()[:-4] + b"\0\0\0?", "checksum"),
        (lambda path: path.read_bytes().replace(b'ion":"1"', b'ion":"2"'), "version 2.*Upgrade"),
        (lambda path: safetensors.numpy.save({"a": np.ones(1)}), "not saved by TTS Workbench"),
        (reshaped, r"\(3, 3\).*Kokoro needs"),
    ],
)
def test_a_bad_voice_is_named_and_leaves_the_others_usable(kokoro, bank, mine, damage, complaint):
    bank.bake("good", "af_heart")
    mine.write_bytes(damage(mine))
    for use in (lambda: audio(kokoro, "mine"), lambda: bank.import_(mine, name="copy")):
        with pytest.raises(WorkbenchError, match=f"mine.safetensors'.*{complaint}"):
            use()
    good, bad = bank.list()[:2]
    assert not good.problem
    assert re.search(complaint, bad.problem)
    assert kokoro.speak("Hi.", voice="good").result().duration_s > 0.5
    bank.remove("mine")


def test_a_voice_for_another_model_is_refused(piper, mine):
    for name in ("mine", "af_heart"):
        with pytest.raises(WorkbenchError, match="is for the model kokoro, not piper"):
            audio(piper, name)
    assert "mine" not in [voice.name for voice in piper.voices()]


def test_piper_uses_the_same_bank(piper):
    piper.bank.bake("reader", "en_US-ljspeech-medium")
    assert snr_db(audio(piper, None), audio(piper, "reader")) > 70
    for voice, complaint in [
        ("reader+en_US-john-medium", "separate networks"),
        ("seed:1", "one speaker"),
        (np.ones(256), "whole network"),
    ]:
        with pytest.raises(WorkbenchError, match=complaint):
            audio(piper, voice)


@pytest.mark.parametrize(
    ("voice", "complaint"),
    [
        (np.ones(255), r"shape \(255,\)"),
        (np.full(256, np.nan), "not numbers"),
        (object(), "of type object"),
    ],
)
def test_a_bad_embedding_is_refused(kokoro, voice, complaint):
    with pytest.raises(WorkbenchError, match=complaint):
        audio(kokoro, voice)


def test_every_card_names_voices_that_exist_and_every_model_has_cards(bank):
    families = {entry.family_name for entry in CATALOG.values()}
    listed = {voice.name: voice for model in families for voice in bank.list(model)}
    for name, card in read_cards().items():
        assert (listed[name].kind, listed[name].model) == ("curated", card.model)
        for part, _ in recipes.parse_blend(card.recipe or name):
            assert bank.baker(card.model).model.has_voice(part)
    unpublished = {"chattts", "moss-tts", "easymagpie"}  # their makers name no voices
    unpublished.add("pocket-tts")  # a card has one language, and its voices have their model's
    assert {card.model for card in read_cards().values()} == families - unpublished
