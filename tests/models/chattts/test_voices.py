import random
import sys

import numpy as np
import pytest
import torch

import workbench
from tests.helpers import cut_snr_db, snr_db
from tests.models.chattts import tiny
from tests.models.drawn import write_clip
from workbench import WorkbenchError
from workbench.voicebank.bank import VoiceBank


def speaker(bank, voice):
    return bank.baker().bake(voice).tensors["speaker"].tolist()


def test_a_name_is_a_stable_speaker_and_no_global_generator_is_touched(make_chat, folder):
    engine = make_chat()

    def audio(voice):
        return engine.speak(tiny.TEXT, voice=voice, seed=1, max_frames=8, refine=True).result()

    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before = states()
    abc, other = audio("abc").samples, audio("abd").samples
    assert states() == before
    # The first four bytes of SHA-256's best-known test vector.
    assert snr_db(abc, audio(f"seed:{0xBA7816BF}").samples) > 70
    assert cut_snr_db(abc, other) < 30
    assert speaker(VoiceBank(folder), "Zoe\u0308") == speaker(engine.bank, " Zo\u00eb")


def test_saved_voices_and_blends_go_before_the_hash(folder, tmp_path):
    bank = VoiceBank(folder)
    ann, bob = (np.array(speaker(bank, name)) for name in ("ann", "bob"))
    np.testing.assert_allclose(speaker(bank, "ann(3)+bob"), (3 * ann + bob) / 4, atol=1e-6)
    assert speaker(bank, "ryan") != speaker(bank, "af_heart")  # other models' cards are mere names

    bank.bake("ann", "bob")  # which needs no overwrite
    assert speaker(bank, "ann") == speaker(bank, "ann+bob") == bob.tolist()
    assert [voice.name for voice in bank.list()][:2] == ["ann", "default"]
    with pytest.raises(WorkbenchError, match="already a voice"):
        bank.bake("default", "bob")
    bank.remove("ann")
    assert speaker(bank, "ann") == ann.tolist()

    torch.save(torch.tensor(ann), path := tmp_path / "ann.pt")
    bank.bake("copy", path)
    assert speaker(bank, "copy") == ann.tolist()
    with pytest.raises(WorkbenchError, match="cannot clone"):
        bank.bake("me", write_clip(tmp_path / "clip.wav"))


def test_a_refusal_names_its_cause(make_chat):
    engine = make_chat()
    for options, complaint in [
        ({"voice": "seed:x"}, "cannot be a voice's name"),
        ({"voice": "clips/me.wav"}, "cannot be a voice's name"),
        ({"voice": ""}, "cannot be a voice's name"),
        ({"voice": np.ones(5)}, r"needs \(32,\)"),
        ({"voice": np.zeros(32)}, "all zeros"),
        ({"pace": 10}, "Bad pace"),
        ({"language": "fi"}, "cannot speak 'fi'.*en, zh"),
        ({"instructions": "Be calm."}, "has no instructions"),
    ]:
        with pytest.raises(WorkbenchError, match=complaint):
            engine.speak("Hi.", **options)


def test_statistics_come_from_the_files_or_an_installed_copy(folder, tmp_path, monkeypatch):
    bare = tiny.write_settings(tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "ChatTTS", None)  # as if it were not installed
        with pytest.raises(WorkbenchError, match=r"spk_stat\.pt.*pip install"):
            workbench.Engine(bare)

    encoded = np.load(tiny.HERE / "goldens.npz")["statistics"]
    (settings := tmp_path / "site/ChatTTS/config").mkdir(parents=True)
    (settings.parent / "__init__.py").write_text("raise SystemExit('it was imported')")
    source = f"raise SystemExit('it was run')\nclass Settings:\n    spk_stat: str = ('{encoded}')"
    (settings / "config.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert speaker(VoiceBank(bare), "ann") == speaker(VoiceBank(folder), "ann")

    torch.save(torch.ones(7), bare / "asset/spk_stat.pt")
    with pytest.raises(WorkbenchError, match="does not hold 32 deviations"):
        speaker(VoiceBank(bare), "ann")
