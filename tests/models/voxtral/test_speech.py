import json
import subprocess
import sys
from functools import reduce

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import workbench
from tests.helpers import loaded_runner, scheduled, snr_db, stream_of
from tests.models.drawn import write_clip
from tests.models.qwen3_tts import tiny as qwen
from tests.models.voxtral import goldens, tiny
from workbench import WorkbenchError
from workbench.lab.prompts import PROMPTS
from workbench.models.autoregressive.passage import frame_cap
from workbench.models.contract import Placement
from workbench.models.families.voxtral.config import END, VoxtralConfig
from workbench.models.families.voxtral.model import Voxtral
from workbench.models.loading import hub
from workbench.scheduler.work import Phase

HUB_ID = "mistralai/Voxtral-4B-TTS-2603"
CODEC = ("multimodal", "audio_tokenizer_args")


def test_the_twenty_presets_are_listed_with_no_download(monkeypatch):
    monkeypatch.setattr(hub, "download", None)
    voices = {voice.name: voice for voice in workbench.VoiceBank("voxtral-tts").list()}
    assert len(voices) == 20
    assert [voices[name].language for name in ("casual_male", "nl_female")] == ["en", "nl"]
    assert len({voice.language for voice in voices.values()}) == 9


def test_a_preset_is_read_once_and_saved_voices_sound_the_same(make_voxtral, folder, tmp_path):
    engine, path = make_voxtral(), folder / "voice_embedding/fr_male.pt"
    preset = goldens.start(engine, "french").result().samples
    assert engine.bank.bake("one", "fr_male").language == "fr"
    engine.bank.bake("two", path, language="fr")
    engine.bank.import_(engine.bank.export("two", tmp_path / "two.safetensors"), name="three")
    rows = torch.load(path)
    path.unlink()
    for voice in ("fr_male", "one", "three", rows):
        assert snr_db(preset, goldens.start(engine, "french", voice=voice).result().samples) > 80


def test_refusals(make_voxtral, tmp_path):
    engine, clip = make_voxtral(), write_clip(tmp_path / "clip.wav")
    with pytest.raises(WorkbenchError, match="cannot clone"):
        engine.bank.bake("me", clip)
    torch.save({"rows": torch.ones(4, tiny.WIDTH)}, tmp_path / "dict.pt")
    torch.save(tmp_path, tmp_path / "object.pt")
    for options, complaint in [
        ({"voice": clip}, "cannot clone.*encoder"),
        ({"voice": "fr_male+fr_female"}, "cannot be blended"),  # though their shapes agree
        ({"voice": "seed:4"}, "recordings"),
        ({"voice": "fr_mail"}, "Unknown voice 'fr_mail'.*fr_male"),
        ({"voice": np.ones(tiny.WIDTH)}, "a row for each frame"),
        ({"voice": np.ones((401, tiny.WIDTH))}, "from 2 to 400"),
        ({"voice": np.ones((4, 5))}, "rows are 5 wide"),
        ({"voice": tmp_path / "dict.pt"}, "is of type dict"),
        ({"voice": tmp_path / "object.pt"}, "more than tensors"),
        ({"language": "fi"}, "cannot speak 'fi'.*en, fr"),
        ({"temperature": 0.5}, "has no temperature"),
    ]:
        with pytest.raises(WorkbenchError, match=complaint):
            engine.speak("Hi.", **options)


@pytest.mark.slow
def test_ends_at_once_or_never(make_voxtral):
    engine = make_voxtral()
    barred = loaded_runner(engine).backend.heads._is_barred
    with torch.inference_mode():
        barred[END] = True
    runaway = engine.speak("The tide")
    assert runaway.result().duration_s == pytest.approx(0.08 * frame_cap(8, 0.08))
    assert runaway.finish_reason == "length"
    with torch.inference_mode():
        barred.logical_not_()
        barred[:END] = barred[END + 1 :] = True
    silent = engine.speak("The tide. The boats.")
    assert (silent.result().duration_s, silent.finish_reason) == (0, "finished")


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", ["\U0001df00" * 700, "7" * 700, "शांत " * 200, "a " * 400 + "!" * 400], ids=range(4)
)
def test_the_heaviest_text_stays_within_what_is_set_aside(make_voxtral, text):
    engine = make_voxtral()
    speech = engine.speak(text, voice=np.ones((400, tiny.WIDTH)), seed=1)
    while engine.step():
        stream = stream_of(speech)
        assert stream.kv_tokens <= scheduled(speech).kv_reserved <= stream.kv_most
        while speech._request.read():  # or it would pause for its reader
            pass
    assert speech.finish_reason == "finished"


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda t: t.pop("layers.1.attention.wk.weight"), r"lacks.*attention\.wk.*params\.json"),
        (lambda t: t.update(extra=torch.ones(1)), "unknown tensor extra"),
        (lambda t: t.update({"norm.weight": torch.ones(3)}), r"\(3,\), not \(32,\)"),
    ],
)
def test_loading_is_strict(folder, damage, complaint):
    tensors = {k: v.clone() for k, v in load_file(folder / "consolidated.safetensors").items()}
    damage(tensors)
    save_file(tensors, folder / "consolidated.safetensors")
    with pytest.raises(WorkbenchError, match=complaint):
        workbench.Engine(folder, device="cpu")


@pytest.mark.parametrize(
    ("file", "place", "change", "complaint"),
    [
        ("params", (), {"use_biases": True}, "use_biases is True"),
        ("params", CODEC, {"decoder_convs_strides_str": "1,4,2,1"}, "double the rate"),
        ("params", CODEC, {"patch_proj_kernel_size": 9}, "fit in one frame"),
        ("params", CODEC, {"voice": {"two words": 0}}, "voice.two words"),
        ("tekken", (), {"special_tokens": []}, "lacks '<s>'"),
        ("tekken", ("config",), {"default_vocab_size": 999}, "not among the model's"),
    ],
)
def test_a_bad_setting_is_named(folder, file, place, change, complaint):
    path = folder / f"{file}.json"
    reduce(dict.get, place, content := json.loads(path.read_text())).update(change)
    path.write_text(json.dumps(content))
    with pytest.raises(WorkbenchError, match=rf"{file}\.json.*{complaint}"):
        workbench.Engine(folder, device="cpu")


def test_it_claims_its_own_only(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "download", None)
    qwen.write_settings(tmp_path / "qwen", *qwen.configs("0.6B-Base"))
    (tmp_path / "params.json").write_text('{"dim": 4096}')
    assert all(map(Voxtral.claims, [HUB_ID, str(folder)]))
    others = [tmp_path, tmp_path / "qwen", "mistralai/Voxtral-Mini-3B-2507", "a.onnx", ""]
    assert not any(Voxtral.claims(str(source)) for source in others)


@pytest.mark.slow
def test_its_voices_are_listed_without_torch():
    code = "import sys, workbench; workbench.VoiceBank('voxtral-tts').list(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "workbench.models.families.voxtral.model" in modules
    assert "torch" not in modules


def test_a_hub_id_loads_that_repos_own_files(folder, fake_hub, monkeypatch):
    fake_hub.publish_folder(HUB_ID, folder)
    monkeypatch.setitem(Voxtral.released, HUB_ID.lower(), tiny_params())
    with workbench.Engine(HUB_ID, device="cpu", dtype="float32") as engine:
        samples = goldens.start(engine, "french").result().samples
    assert snr_db(goldens.GOLDENS["french: samples"], samples[:: tiny.EVERY]) > 80


def tiny_params():
    return VoxtralConfig.model_validate(tiny.params())


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_dummy_weights_need_only_params_and_say_what_they_leave_out(tmp_path, dtype, monkeypatch):
    monkeypatch.setattr("workbench.models.decoder.footprint._DUMMY_SHARE", 0)
    (tmp_path / "params.json").write_text(json.dumps(tiny.params()))
    with workbench.Engine(tmp_path, load_format="dummy", device="cpu", dtype=dtype) as engine:
        clip = engine.speak("Thirty characters, or nearly.").result()
        model, placement = engine.bank.baker().model, Placement("cpu", dtype)
        token_bytes = loaded_runner(engine).backend.token_bytes
        assert "1 of the real model's 2 layers" in model.dummy_caveat
        assert model.footprint(placement).kv.token_bytes == token_bytes
        assert model.estimate(str(tmp_path), placement).kv.token_bytes == 2 * token_bytes
    assert clip.duration_s == pytest.approx(2, abs=0.1)
    assert 0 < clip.samples.std() < 0.5


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_dummy_weights_at_the_real_size_download_nothing_and_weigh_as_estimated(monkeypatch):
    monkeypatch.setattr(hub, "download", None)
    options = {"load_format": "dummy", "device": "cpu", "dtype": "float32"}
    with workbench.Engine("voxtral-tts", **options) as engine:
        load = workbench.Load(requests=1, prompts=["Hi."], voices=["ar_male"], timeout_s=600)
        figures = workbench.bench(engine, load).figures
        assert (figures["requests"], figures["failed"], figures["token"]) == (1, 0, "frame")
        measured = loaded_runner(engine).footprint
        estimated = engine.bank.baker().model.footprint(Placement("cpu", "float32"))
    for phase, error in ((Phase.GENERATION, 0.01), (Phase.VOCODER, 0.05)):
        assert estimated.weights[phase] == pytest.approx(measured.weights[phase], rel=error)


@pytest.mark.real_weights
@pytest.mark.timeout(3600)
def test_whisper_understands_the_real_weights(word_error_rate):
    with workbench.Engine("voxtral-tts") as engine:
        voices = {"neutral_female": PROMPTS[0], "casual_male": iter(PROMPTS[1])}
        clips = [engine.speak(text, voice=voice, seed=0).result() for voice, text in voices.items()]
    assert word_error_rate(PROMPTS[:2], clips) < 0.1
