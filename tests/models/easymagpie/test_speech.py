import os
import queue
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import workbench
from tests.helpers import (
    core_of,
    cut_snr_db,
    loaded_runner,
    run_dry,
    runner_of,
    snr_db,
    stream_of,
    wait_until,
)
from tests.models import parity
from tests.models.drawn import write_clip
from tests.models.easymagpie import goldens, tiny
from workbench import WorkbenchError
from workbench.lab.prompts import PROMPTS
from workbench.models.contract import Placement
from workbench.models.families.easymagpie.footprint import estimate
from workbench.models.families.easymagpie.model import EasyMagpie
from workbench.models.loading import hub
from workbench.models.runtime.tensors import kept_bytes
from workbench.scheduler.work import Phase

slow = pytest.mark.slow
SLOT_BYTES = 2 * 3 * 4 * (48 * 4 + 3 * 64)  # two copies of three layers' state and window


@pytest.mark.parametrize("group", [1, 4])
def test_text_comes_token_by_token_or_in_groups(make_magpie, monkeypatch, group):
    engine, pieces, words = make_magpie(), queue.SimpleQueue(), tiny.TEXT.split()[:-1]
    frames = parity.record_frames(engine, monkeypatch)
    speech, counts = goldens.start(engine, "named", iter(pieces.get, None)), []
    for end in range(group, 9, group):
        pieces.put(" ".join(words[end - group : end]) + " ")
        wait_until(lambda end=end: speech.committed_chars == len(" ".join(words[:end])))
        run_dry(engine)
        counts.append(speech.usage.output_tokens)
    # Speech is five tokens behind, the last token could still grow, and the comma is one.
    assert counts == [0, 0, 0, 0, 0, 1, 2, 3][group - 1 :: group]
    pieces.put("boats lay still.")
    pieces.put(None)
    assert goldens.compare("named", speech, frames)[0]


def test_the_first_chunk_is_one_frame(make_magpie):
    speech = goldens.start(make_magpie(), "named")
    assert (len(next(speech).samples), speech.usage.output_tokens) == (1764, 1)
    speech.result()


def test_mamba_state_is_in_the_plan_and_in_the_ledger(make_magpie):
    engine = make_magpie()
    runner, [model_plan] = loaded_runner(engine), core_of(engine).loaded_models.split.model_plans
    states = runner.backend._caches.states.values()
    allocated = sum(each.conv.nbytes + each.ssm.nbytes for each in states)
    planned = (
        model_plan.static_bytes(Phase.GENERATION) - model_plan.footprint.weights[Phase.GENERATION]
    )
    assert allocated == 32.5 * SLOT_BYTES  # with the state of zeros that sequences start from
    allocated += kept_bytes(runner.codec.pool, "cpu")
    assert allocated <= planned - model_plan.pool_bytes < 1.2 * allocated

    speech = goldens.start(engine, "named")
    while not (tokens := stream_of(speech).kv_tokens):
        engine.step()
    assert engine.snapshot().reserved_bytes == SLOT_BYTES + tokens * runner.backend.token_bytes
    engine.abort(speech.id)


def test_a_batch_that_fails_after_its_pass_is_retried(make_magpie, monkeypatch):
    engine, failures = make_magpie(policy="round-robin"), []
    frames = parity.record_frames(engine, monkeypatch)

    def fail_together(sums):
        if len(sums) > 1:
            failures.append(len(sums))
            raise RuntimeError("after the state was written")

    monkeypatch.setattr("workbench.models.decoder.runner.check_finite", fail_together)
    speeches = {name: goldens.start(engine, name) for name in ("named", "no clip")}
    assert all(goldens.compare(name, speech, frames)[0] for name, speech in speeches.items())
    assert failures


def test_a_speaker_by_id_raw_or_saved(make_magpie, folders, monkeypatch, tmp_path):
    engine = make_magpie()
    frames = parity.record_frames(engine, monkeypatch)
    assert [voice.name for voice in engine.voices()] == ["default", "eng"]
    engine.bank.bake("me", folders["served"] / "speaker_embeddings" / "eng.pt")
    for voice in (tiny.speaker(), "me"):
        assert goldens.compare("named", goldens.start(engine, "named", voice=voice), frames)[0]

    engine.bank.bake("you", -tiny.speaker())
    for options, complaint in [
        ({"voice": "me+you"}, "cannot be blended"),
        ({"voice": "enk"}, "Unknown voice 'enk'.*eng"),
        ({"voice": np.ones((4, 31))}, "1 to 512 rows of 32"),
        ({"voice": np.ones((513, 32))}, "1 to 512 rows of 32"),
        ({"language": "fi"}, "cannot speak 'fi'.*en, de"),
        ({"repetition_penalty": 2}, "has no repetition_penalty"),
    ]:
        with pytest.raises(WorkbenchError, match=complaint):
            engine.speak("Hi.", **options)
    with pytest.raises(WorkbenchError, match="cannot clone"):
        engine.bank.bake("clone", write_clip(tmp_path / "clip.wav"))


@slow
def test_sampling_defaults_are_the_reference(make_magpie, tmp_path):
    engine = make_magpie(tiny.for_rules(tmp_path))

    def audio(**options):
        return engine.speak(tiny.TEXT, seed=1, **options).result().samples

    assert snr_db(audio(), audio(temperature=0.7, top_k=80, top_p=1)) > 70
    assert cut_snr_db(audio(), audio(temperature=1)) < 30
    assert snr_db(audio(temperature=0), audio(top_k=1)) > 70


@slow
@pytest.mark.parametrize(
    ("part", "damage", "complaint"),
    [
        ("", lambda t: t.pop("decoder.layers.0.mixer.D"), "lacks the tensor decoder.layers.0"),
        ("", lambda t: t.update(extra=torch.ones(1)), "unknown tensor extra"),
        ("", lambda t: t.update({"decoder.norm_f.weight": torch.ones(3)}), r"\(3,\), not \(32,\)"),
        ("codec_native", lambda t: t.update(extra=torch.ones(1)), "unknown tensor extra"),
    ],
)
def test_loading_is_strict(folders, tmp_path, part, damage, complaint):
    folder = shutil.copytree(folders["served"], tmp_path / "copy")
    damage(tensors := load_file(folder / part / "model.safetensors"))
    save_file(tensors, folder / part / "model.safetensors")
    with pytest.raises(WorkbenchError, match=complaint):
        workbench.Engine(folder)


@slow
def test_nvidias_layout_loads_from_a_hub_id(make_magpie, folders, tmp_path, fake_hub, monkeypatch):
    """It keeps kernel-1 convolutions and a placeholder table, and folds the codec's norms."""
    folder = shutil.copytree(folders["served"], tmp_path / "copy")
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if ".pos_ff." in name]:
        tensors[name.replace(".weight", ".conv.weight")] = tensors.pop(name)[:, :, None]
    tensors["decoder.embeddings.weight"] = torch.zeros(2, tiny.HIDDEN)
    save_file(tensors, folder / "model.safetensors")
    tensors = load_file(path := folder / "codec_native" / "model.safetensors")
    for name in [name for name in tensors if name.endswith("original0")]:
        gain, direction = tensors.pop(name), tensors.pop(name.replace("original0", "original1"))
        tensors[name.partition("parametrizations")[0] + "weight"] = torch._weight_norm(
            direction, gain
        )
    save_file(tensors, path)

    fake_hub.publish_folder("someone/easymagpie-converted", folder)
    engine = make_magpie("someone/easymagpie-converted")
    frames = parity.record_frames(engine, monkeypatch)
    assert goldens.compare("named", goldens.start(engine, "named"), frames)[0]


def test_the_catalog_entry_needs_no_download_and_says_to_convert(fake_hub, tmp_path):
    model, gpu = EasyMagpie("easymagpie", None, None), Placement("cuda:0", "bfloat16")
    assert [voice.name for voice in model.voices()] == ["eng"]
    kv = model.estimate(model.source, gpu).kv
    assert kv.token_bytes == 16_384
    assert 0 < kv.state_bytes - 2 * 24 * 4 * (1536 * 128 + 3 * 3584) < 2**19  # the codec's tails
    assert not any(map(model.claims, [str(tmp_path), "Qwen/Qwen3-0.6B", "voice.onnx"]))
    assert not fake_hub.requests
    for source in ("easymagpie", "some/where/model.nemo"):
        with pytest.raises(WorkbenchError, match="workbench convert"):
            workbench.Engine(source)


def test_vllm_is_refused_before_any_download(fake_hub):
    with pytest.raises(WorkbenchError, match=r"does not run on vLLM.*'native'"):
        EasyMagpie("easymagpie", None, None).footprint(Placement("cpu", "float32", "vllm"))
    assert not fake_hub.requests


@slow
def test_dummy_weights_download_nothing_and_are_of_the_size_estimated(monkeypatch):
    monkeypatch.setattr(hub, "download", None)
    monkeypatch.setattr("workbench.models.decoder.footprint._DUMMY_SHARE", 0.1)
    with workbench.Engine(
        "easymagpie", load_format="dummy", device="cpu", dtype="float32"
    ) as engine:
        speech = engine.speak("Hello there.")
        assert speech.result().duration_s == pytest.approx(0.8)
        assert 0 < speech.result().samples.std() < 1
        runner, measured = runner_of(speech), runner_of(speech).footprint
        estimated = estimate(runner.config, Placement("cpu", "float32"))
        assert "example config" in engine.bank.models.find("easymagpie")[1].dummy_caveat
    assert estimated.weights == pytest.approx(measured.weights, rel=0.1)


@pytest.mark.real_weights
@pytest.mark.timeout(3600)
def test_whisper_understands_the_real_weights(word_error_rate):
    """EASYMAGPIE_FOLDER names a converted model."""
    with workbench.Engine(os.environ.get("EASYMAGPIE_FOLDER", "easymagpie")) as engine:
        texts = [PROMPTS[0], iter(PROMPTS[1])]
        clips = [engine.speak(text, language="en", seed=0).result() for text in texts]
    assert word_error_rate(PROMPTS[:2], clips) < 0.1
