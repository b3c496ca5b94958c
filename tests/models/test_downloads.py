"""What the families download, and when."""

import json
from dataclasses import replace

import huggingface_hub
import pytest
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

import workbench
from tests.fake_hub import PIPER
from tests.models.qwen3_tts import tiny as qwen
from workbench.defaults import DEFAULT_LANGUAGE_MODEL
from workbench.errors import WorkbenchError
from workbench.models.catalog import CATALOG, find_model
from workbench.models.contract import Placement, RunnerCache
from workbench.models.families.piper.config import read_config
from workbench.models.families.piper.model import DEFAULT_VOICE
from workbench.models.llm.chat import ChatTemplate
from workbench.models.llm.runner import loadable
from workbench.models.loading import hub

OWN, CPU = "someone/voices", Placement("cpu", "float32", pool_tokens=64)
slow = pytest.mark.slow


def settings(voice_files, **changes):
    return json.loads(voice_files[1].read_bytes()) | changes


def preload(repo, name):
    for filename in (f"{name}.onnx.json", f"{name}.onnx"):
        huggingface_hub.hf_hub_download(repo, filename)


def model_of(source):
    _, model = find_model(source)
    model.runners = RunnerCache()
    return model


@pytest.mark.parametrize("repo", [OWN, PIPER])
def test_a_cached_voice_starts_with_no_network_and_no_retries(
    voice_files, fake_hub, repo, monkeypatch, caplog
):
    """Piper's index is not cached, as on a Space that preloads one voice."""
    fake_hub.publish_voice(repo, DEFAULT_VOICE, *voice_files)
    preload(repo, DEFAULT_VOICE)
    fake_hub.close()
    monkeypatch.setattr(hub, "download", None)
    monkeypatch.setattr(hub, "http_backoff", lambda *_, **__: pytest.fail("it would retry"))
    with workbench.Engine(repo, device="cpu", dtype="float32") as engine:
        assert engine.speak("Hello.").result().duration_s > 0.3
        with pytest.raises(WorkbenchError, match="Unknown voice"):
            engine.speak("Hello.", voice="en_US-nobody-low")
    assert "Retrying" not in caplog.text


@slow
def test_a_hub_that_never_answers_is_asked_once_for_a_cached_voice(voice_files, fake_hub):
    fake_hub.publish_voice(OWN, "ann", *voice_files)
    preload(OWN, "ann")
    fake_hub.is_silent, fake_hub.requests = True, []
    assert model_of(OWN).read_voice("ann").network == "ann"
    assert len(fake_hub.requests) == 1


@slow
def test_a_voice_that_is_newer_than_the_cached_index_is_found(voice_files, fake_hub):
    fake_hub.publish_voice(PIPER, DEFAULT_VOICE, b"weights", voice_files[1])
    model = model_of("piper")
    fake_hub.publish_voice(PIPER, "en_US-new-low", b"weights", voice_files[1])
    assert model.has_voice("en_US-new-low")


def test_a_phoneme_type_may_be_spelled_as_its_enum(piper, voice_files, tmp_path):
    (tmp_path / "ald.onnx").symlink_to(voice_files[0])
    path = tmp_path / "ald.onnx.json"
    path.write_text(json.dumps(settings(voice_files, phoneme_type="PhonemeType.ESPEAK")))
    assert read_config(path).raw["phoneme_type"] == "espeak"  # piper-tts is given this
    with workbench.Engine(tmp_path / "ald.onnx", device="cpu", dtype="float32") as engine:
        ours, usual = (each.speak("Hello.", seed=1).result() for each in (engine, piper))
    assert ours.duration_s == usual.duration_s


@pytest.mark.parametrize(
    ("changes", "voice", "complaint"),
    [
        ({"phoneme_type": "lithuanian"}, "ann", "phoneme_type 'lithuanian'"),
        pytest.param({"espeak": {"voice": "xx-none"}}, "ann", "xx-none", marks=slow),
        pytest.param({"phoneme_id_map": {}}, "ann", "cannot be read", marks=slow),
        pytest.param({}, "ann:1", "has one speaker", marks=slow),
        pytest.param({"num_speakers": 2}, "ann:2", "Unknown speaker", marks=slow),
    ],
)
def test_a_voice_that_cannot_work_is_refused_before_its_weights(
    piper, voice_files, fake_hub, changes, voice, complaint
):
    fake_hub.publish_voice(OWN, "ann", b"weights", settings(voice_files, **changes))
    with pytest.raises(WorkbenchError, match=complaint):
        workbench.Engine(OWN, voice=voice, device="cpu")
    assert fake_hub.sent == ["ann.onnx.json"]


@slow
def test_a_refused_voice_works_once_its_repo_is_mended(voice_files, fake_hub):
    fake_hub.publish_voice(OWN, "ann", voice_files[0], settings(voice_files, phoneme_type="odd"))
    with pytest.raises(WorkbenchError, match="odd"):
        workbench.Engine(OWN, device="cpu")
    fake_hub.publish_voice(OWN, "ann", *voice_files)
    with workbench.Engine(OWN, device="cpu") as engine:
        assert engine.speak("Hello.").result().duration_s > 0.3


LARGE = "qwen3-tts xtts-v2 chattts voxtral-tts moss-tts easymagpie".split()


@slow
@pytest.mark.parametrize("name", LARGE)
def test_a_large_family_reads_its_config_before_its_weights(name, fake_hub):
    files = CATALOG[name].family().file_list
    contents = dict.fromkeys(files.settings, b"[]") | dict.fromkeys(files.weights, b"weights")
    fake_hub.publish(CATALOG[name].hub_id, contents)
    with pytest.raises(WorkbenchError, match="holds no object"):
        model_of(name).runner(CPU)
    assert not set(fake_hub.sent) & set(files.weights)


@slow
def test_kokoro_and_the_language_model_read_their_tokenizers_before_their_weights(fake_hub):
    config = {"model_type": "gpt2", "vocab_size": 9, "n_embd": 32, "n_head": 2, "n_layer": 1}
    files = {"tokenizer.json": b"junk", "onnx/model.onnx": b"a", "model.safetensors": b"b"}
    for repo in (CATALOG["kokoro"].hub_id, OWN):
        fake_hub.publish(repo, files | {"config.json": config | {"n_positions": 64}})
    for load in (lambda: model_of("kokoro")._runner(CPU), loadable(OWN, CPU).download):
        with pytest.raises(WorkbenchError, match=r"corrupt|tokenizer\.json"):
            load()
    assert set(fake_hub.sent) == {"tokenizer.json", "config.json"}


def test_a_chat_template_that_another_programs_cache_lacks_is_fetched(fake_hub):
    config = {"model_type": "gpt2", "vocab_size": 9, "n_embd": 32, "n_head": 2, "n_layer": 1}
    files = {
        "config.json": config | {"n_positions": 64},
        "tokenizer.json": Tokenizer(WordLevel({"hi": 0, "?": 1}, "?")).to_str().encode(),
        "model.safetensors": b"weights",
        "generation_config.json": {},
    }
    fake_hub.publish(OWN, files | {"tokenizer_config.json": {"chat_template": "hi"}})
    for name in files:
        huggingface_hub.hf_hub_download(OWN, name)
    assert ChatTemplate(loadable(OWN, CPU).download()).encode("Why?", None, ()) == [0]


@pytest.fixture(scope="module")
def real_files():
    names = {
        CATALOG["kokoro"].hub_id: ["tokenizer.json", "onnx/model.onnx"],
        DEFAULT_LANGUAGE_MODEL: ["config.json", "tokenizer.json", "model.safetensors"],
    }
    return {repo: {name: hub.fetch(repo, name) for name in names[repo]} for repo in names}


@slow
@pytest.mark.parametrize("family", ["piper", "kokoro", "qwen3-tts", "language model"])
def test_loading_needs_no_network_once_download_has_run(
    voice_files, real_files, fake_hub, family, tmp_path
):
    class Watchful(RunnerCache):
        def runner(self, wanted):
            def load(placement):
                assert fake_hub.sent
                fake_hub.requests.clear()
                return wanted.load(placement)

            return super().runner(replace(wanted, load=load))

    if family == "language model":
        fake_hub.publish(OWN, real_files[DEFAULT_LANGUAGE_MODEL])
        runner = Watchful().runner(loadable(OWN, CPU))
    else:
        repo = CATALOG[family].hub_id
        fake_hub.publish(repo, real_files.get(repo, {}))
        if family == "piper":
            fake_hub.publish_voice(repo, DEFAULT_VOICE, *voice_files)
        elif family == "qwen3-tts":
            fake_hub.publish_folder(repo, qwen.build(tmp_path, "0.6B-CustomVoice"))
        model = model_of(family)
        model.runners = Watchful()
        ask = getattr(model, "runner", None) or model._runner
        runner = ask(DEFAULT_VOICE, CPU) if family == "piper" else ask(CPU)
    assert runner.sample_rate
    assert not fake_hub.requests
