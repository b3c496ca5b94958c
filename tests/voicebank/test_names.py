"""A name belongs to its model, also in a folder that the first release wrote."""

import os
import shutil
import tomllib
from pathlib import Path

import pytest

import workbench
from tests.models.drawn import write_clip
from tests.models.qwen3_tts import tiny
from tests.server.clients import post
from workbench import VoiceBank, WorkbenchError
from workbench.errors import VoiceExistsError
from workbench.voicebank import cards
from workbench.voicebank.files import digest, read_voice

JOHN, LJ = "en_US-john-medium", "en_US-ljspeech-medium"
# Written by the first release: Narrator is Piper's, and the others are cloned on dummy weights.
RELEASED = Path(__file__).with_name("first-release") / "voices"


def saved(bank, model=None):
    return {v.name: v.problem or v.source for v in bank.list(model) if v.kind == "saved"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def qwen_bank(folder, variant):
    tiny.write_settings(folder / variant, *tiny.configs(variant))
    return VoiceBank(folder / variant, load_format="dummy", device="cpu")


@pytest.fixture
def released(home):
    return shutil.copytree(RELEASED, home / "voices")


def test_two_models_keep_a_voice_of_one_name(kokoro, tmp_path):
    bank = kokoro.bank
    bank.bake("Narrator", JOHN, model="piper")
    bank.bake("Narrator", "af_heart")
    bank.bake("Narrator", "af_heart", overwrite=True)
    assert (saved(bank, "piper"), saved(bank)) == ({"Narrator": JOHN}, {"Narrator": "af_heart"})
    for model in ("piper", "kokoro"):
        path = VoiceBank().export("Narrator", tmp_path / model, model=model)
        assert read_voice(path).details.model == model

    with pytest.raises(WorkbenchError, match=r"Several models .* kokoro, piper.*--model"):
        VoiceBank().remove("Narrator")
    bank.remove("Narrator")
    with pytest.raises(WorkbenchError, match="Unknown saved voice"):
        bank.remove("Narrator")
    assert (saved(bank, "piper"), saved(bank)) == ({"Narrator": JOHN}, {})
    VoiceBank().import_(tmp_path / "kokoro")
    assert saved(bank) == {"Narrator": "af_heart"}


def test_two_sizes_of_one_family_keep_a_voice_of_one_name(tmp_path):
    small, large = (qwen_bank(tmp_path, variant) for variant in ("0.6B-Base", "1.7B-Base"))
    small.bake("me", write_clip(tmp_path / "small.wav"))
    large.bake("me", write_clip(tmp_path / "large.wav"))
    VoiceBank().import_(large.export("me", tmp_path / "me.safetensors"), name="ryan")
    assert saved(small) == {"me": "small.wav"}
    assert saved(large) == {"me": "large.wav", "ryan": "large.wav"}


def test_another_models_voice_changes_no_request_and_stops_no_start(address, kokoro):
    before = post(address, voice="nova", seed=1).content
    for name in ("nova", LJ):
        kokoro.bank.bake(name, "af_heart")
    after = post(address, voice="nova", seed=1)
    assert (after.status_code, len(after.content)) == (200, len(before))
    workbench.Engine("piper", device="cpu").close()


def test_the_first_releases_voices_open_whole_and_nothing_is_written(released, piper, tmp_path):
    before, cloner = contents(released.parent), qwen_bank(tmp_path, "0.6B-Base")
    [narrator] = [voice for voice in piper.voices() if voice.kind == "saved"]
    about = (narrator.name, narrator.source, narrator.description, narrator.licence)
    assert about == ("Narrator", JOHN, "For long reads", "CC0")
    assert piper.bank.baker().bake("Narrator").network == JOHN
    assert piper.bank.baker().bake(LJ).network == LJ
    assert saved(cloner) == {LJ: "clip.wav", "nova": "clip.wav"}
    nova = cloner.baker().bake("nova")
    assert nova.tensors["transcript"].astype("u1").tobytes() == b"The tide."
    assert digest(nova) == digest(read_voice(RELEASED / "nova.safetensors").data)
    assert saved(qwen_bank(tmp_path, "1.7B-Base")) == {}
    assert contents(released.parent) == before


def test_the_first_releases_voices_are_replaced_removed_and_restored(released, kokoro):
    bank, path = VoiceBank(), released / "Narrator.safetensors"
    kokoro.bank.bake("Narrator", "af_heart")
    with pytest.raises(VoiceExistsError):
        bank.bake("Narrator", LJ)
    bank.bake("Narrator", LJ, overwrite=True)
    assert saved(bank) == {"Narrator": LJ}
    bank.restore("Narrator", model="piper")
    assert path.read_bytes() == (RELEASED / path.name).read_bytes()

    bank.remove("nova")
    assert not (released / "nova.safetensors").exists()
    bank.restore("nova")
    [nova] = released.glob("qwen3-tts.base-*-dummy/nova.safetensors")
    assert nova.read_bytes() == (RELEASED / nova.name).read_bytes()


def test_a_folder_that_cannot_be_written_is_read_and_refuses_changes(released, monkeypatch):
    def read_only(*_, **__):
        raise OSError(30, "Read-only file system")

    bank, before = VoiceBank(), contents(released)
    assert saved(bank) == {"Narrator": JOHN}
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", read_only)
        for change in (lambda: bank.bake("new", LJ), lambda: bank.remove("Narrator")):
            with pytest.raises(WorkbenchError, match=r"Read-only file system\. Set WORKBENCH_HOME"):
                change()
    assert contents(released) == before


def test_a_loose_file_that_is_damaged_hides_no_voice_and_can_be_removed(released):
    bank = VoiceBank()
    for name in (LJ, "nova"):
        (released / f"{name}.safetensors").write_bytes(b"")
    assert bank.baker().bake(LJ).network == LJ
    assert "damaged" in saved(bank)["nova"]
    with pytest.raises(WorkbenchError, match=r"nova\.safetensors' is damaged"):
        bank.baker().bake("nova")
    bank.remove("nova")
    assert saved(bank) == {"Narrator": JOHN}


def test_names_that_differ_only_in_case_cannot_share_a_file():
    (bank := VoiceBank()).bake("Narrator", JOHN)
    with pytest.raises(WorkbenchError, match="already a voice named 'Narrator', and macOS"):
        bank.bake("narrator", LJ, overwrite=True)
    bank.remove("Narrator")
    bank.bake("narrator", LJ)
    with pytest.raises(WorkbenchError, match="already a voice named 'narrator'"):
        bank.restore("Narrator")
    assert saved(bank) == {"narrator": LJ}


def test_a_name_is_exact_where_the_file_system_ignores_case(monkeypatch):
    def is_file(path):
        path = Path(path)
        return any(each.name.lower() == path.name.lower() for each in path.parent.glob("*"))

    (bank := VoiceBank()).bake(LJ.upper(), JOHN)
    monkeypatch.setattr(os.path, "isfile", is_file)
    assert bank.baker().folder.find(LJ) is None
    assert bank.baker().folder.find(LJ.upper())


def test_a_file_name_with_separate_accents_is_the_same_name(released):
    (released / "Narrator.safetensors").rename(released / "Zoe\u0308.safetensors")
    (bank := VoiceBank()).bake("Zo\u00eb", LJ, overwrite=True)
    bank.restore("Zoe\u0308")
    assert saved(bank) == {"Zo\u00eb": JOHN}


def test_a_voice_is_deleted_forever_only_from_the_banks_own_model(kokoro):
    kokoro.bank.bake("Narrator", JOHN, model="piper")
    with pytest.raises(WorkbenchError, match="Unknown saved voice"):
        kokoro.bank.remove("Narrator", forever=True)
    assert saved(kokoro.bank, "piper") == {"Narrator": JOHN}


def test_a_folder_of_the_users_own_is_no_models(released):
    backup = shutil.copytree(RELEASED, released / "backup")
    before, bank = contents(backup), VoiceBank()
    bank.remove("Narrator", forever=True)
    with pytest.raises(WorkbenchError, match="Unknown saved voice"):
        bank.remove("Narrator", forever=True)
    assert contents(backup) == before


def test_the_first_releases_cards_open_whole(kokoro, monkeypatch):
    monkeypatch.setattr(cards, "_IN_WHEEL", folder := RELEASED.with_name("cards"))
    for module in ("bank", "baker"):
        monkeypatch.setattr(
            f"workbench.voicebank.{module}.read_cards", cards.read_cards.__wrapped__
        )
    voices = [*kokoro.voices(), *kokoro.voices("piper")]
    curated = {voice.name: voice for voice in voices if voice.kind == "curated"}
    assert curated.keys() == {"mid_atlantic", JOHN}
    for name, voice in curated.items():
        card = tomllib.loads((folder / f"{name}.toml").read_text(encoding="utf-8"))
        for key in ("model", "language", "description", "source", "licence"):
            assert getattr(voice, key) == card[key]
