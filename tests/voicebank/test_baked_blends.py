"""A Kokoro blend is baked from its baked parts, with no decode."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.kokoro_audio import streamed_distance_db
from workbench.audio.loudness import SILENCE_LUFS, TARGET_LUFS, integrated_lufs
from workbench.lab.prompts import PROMPTS
from workbench.models.contract import VoiceData
from workbench.models.families.kokoro.voices import VOICE_SHAPES
from workbench.voicebank.baker import RemoteBaker
from workbench.voicebank.bank import VoiceBank
from workbench.voicebank.files import BakedVoice, VoiceDetails


def save(bank, name, data):
    voice = BakedVoice(VoiceDetails(name=name, model="kokoro"), data)
    bank.baker().folder.save(name, voice, overwrite=True)


def filled(value, lufs):
    tensors = {key: np.full(shape, value, "f4") for key, shape in VOICE_SHAPES.items()}
    return VoiceData(tensors, "en_US", loudness_lufs=lufs)


@pytest.fixture
def decodes():
    return []


@pytest.fixture
def bank(voices_dir, decodes, tmp_path, monkeypatch):
    """It bakes elsewhere, as the front of replicas does. `decodes` notes each such bake."""

    def bake(_model, data):
        decodes.append(data)
        return replace(data, tensors=filled(1, None).tensors | data.tensors, loudness_lufs=-20.0)

    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_: tmp_path)
    bank = VoiceBank("kokoro", voices_dir=voices_dir)
    bank.set_remote_baker(RemoteBaker("float32", bake))
    save(bank, "one", filled(1, -20.0))
    save(bank, "nine", filled(9, -24.0))
    return bank


def test_means_deviations_and_loudness_mix_by_weight(bank, decodes):
    bank.bake("saved", "one(3)+nine+af_sky(0)")
    baker = bank.baker()
    for mixed in (baker.bake("saved"), baker.pack("nine(0.25)+one(0.75)").unpack()):
        table, summaries, moments = (mixed.tensors[key] for key in VOICE_SHAPES)
        assert {*table.flat, *summaries.flat, *moments[:, 0].flat} == {3}
        assert {*moments[:, 1].flat} == {1.5**2}
        assert mixed.loudness_lufs == -21
    assert not decodes
    assert {*baker.bake("nine").tensors["moments"].flat} == {9}


def test_each_built_in_part_is_decoded_once_whatever_the_blend(bank, decodes):
    for recipe in ("seed:7", "am_puck+am_liam", "am_echo(3)+one", "seed:7+nine"):
        bank.baker().bake(recipe)
    assert len(decodes) == 3


def test_a_seed_ignores_a_saved_voice_that_hides_one_of_its_parts(bank):
    save(bank, "am_puck", filled(9, -24.0))
    assert bank.baker().bake("seed:7").loudness_lufs == pytest.approx(-20)
    assert bank.baker().bake("am_puck+am_liam").loudness_lufs == -22


@pytest.mark.parametrize("lufs", [None, SILENCE_LUFS], ids=["of the first release", "silent"])
def test_a_blend_with_a_part_of_no_usable_loudness_is_decoded(bank, decodes, lufs):
    save(bank, "odd", filled(3, lufs))
    assert bank.baker().bake("one+odd").loudness_lufs == -20
    assert [{*data.tensors["table"].flat} for data in decodes] == [{2}]


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe", ["af_heart+af_bella", "af_heart+am_adam", "bf_emma(4)+am_michael(1)"]
)
def test_a_mixed_blend_streams_nearly_as_well_as_a_decoded_one_and_is_level(kokoro, recipe):
    bank, baker = kokoro.bank, kokoro.bank.baker()
    mixed, part = baker.bake(recipe), baker.bake(recipe.rpartition("+")[2].partition("(")[0])
    bank.bake("decoded", mixed.tensors["table"], language=mixed.language)
    save(bank, "unmixed", replace(mixed, tensors=part.tensors | {"table": mixed.tensors["table"]}))
    text = "The morning train was late again, so we walked along the river."
    ours, decoded, unmixed = streamed_distance_db(kokoro, [text], [recipe, "decoded", "unmixed"])
    assert ours < decoded + 0.6 < unmixed
    assert mixed.loudness_lufs == pytest.approx(baker.bake("decoded").loudness_lufs, abs=0.5)
    clip = kokoro.speak(PROMPTS[1], voice=recipe, seed=0).result()
    assert integrated_lufs(clip.samples, clip.sample_rate) == pytest.approx(TARGET_LUFS, abs=1.5)
