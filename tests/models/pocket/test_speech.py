import json
import random
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import workbench
from tests.helpers import loaded_runner, snr_db, stream_of
from tests.models.pocket import tiny
from workbench.models.families.pocket import releases
from workbench.models.families.pocket.text import MAX_TEXT_TOKENS, TARGET_TOKENS, max_frames
from workbench.text.segmenter import Segmenter

VOICE_CACHE = "transformer.layers.0.self_attn/cache"


@pytest.fixture
def engine(make_pooled, folders):
    return make_pooled(folders["lsd"])


def say(engine, voice="alba", **options):
    return engine.speak(tiny.SHORT, voice=voice, seed=1, **options).result().samples


def zero_the_encoder(tensors):
    for name in (name for name in tensors if name.startswith("mimi.encoder")):
        tensors[name].zero_()


def test_streams_share_the_pages_of_their_voice_and_of_no_other(engine):
    engine.policy = "round-robin"
    speeches = [engine.speak(tiny.SHORT, voice=v, seed=1) for v in ("alba", "alba", "marius")]
    streams = [*map(stream_of, speeches)]
    while not all(stream.kv_tokens for stream in streams):
        engine.step()
    first, twin, other = (set(stream.passages[0].sequence.pages) for stream in streams)
    assert len(first & twin) == tiny.VOICE_ROWS // 16
    assert not first & other
    one, two, three = (speech.result().samples for speech in speeches)
    assert snr_db(one, two) > 80
    assert snr_db(one[:3000], three[:3000]) < 30


def test_a_sentence_waits_for_the_next_unless_asked_not_to(engine):
    for by_sentence in (False, True):
        speech = engine.speak("Hi.", by_sentence=by_sentence)
        stream = stream_of(speech)
        for segment in Segmenter(stream.text_rules).feed("The tide is in. The"):
            stream.add(segment)
        assert stream.passages[-1].is_closed == by_sentence
        speech.abort()


def test_any_text_is_divided_into_passages_that_fit_and_lose_nothing(engine):
    rng, opened = random.Random(0), stream_of(speech := engine.speak("Hi."))
    words = [*tiny.LONG.split(), "x" * 300, "qz" * 20, "(so)", "no;", "end."]
    for _ in range(40):
        stream = loaded_runner(engine).dummy_stream()
        text = " ".join(rng.choices(words, k=rng.randint(1, 60)))
        segments = Segmenter(opened.text_rules).feed(text, last=True)
        for segment in segments:
            stream.add(segment)
        stream.flush()
        said = "".join(passage.text for passage in stream.passages)
        assert said.replace(" ", "") == "".join(s.text for s in segments).replace(" ", "")
        for passage in stream.passages:
            assert 0 < len(passage.tokens) < MAX_TEXT_TOKENS
            assert stream.prompt_rows(passage) + stream.cap(passage) <= stream.max_kv_tokens
            has_no_cut = not any(word.spoken[-1] in ",;." for word in passage.words[:-1])
            assert len(passage.tokens) <= TARGET_TOKENS + 8 or has_no_cut
    speech.abort()


def test_a_model_that_never_ends_stops_at_the_makers_limit(make_pooled, tmp_path):
    folder = tiny.build(tmp_path, change=lambda t: t["flow_lm.out_eos.bias"].fill_(-99))
    stream = stream_of(speech := make_pooled(folder).speak("the tide"))
    assert len(speech.result().samples) == 640 * max_frames(stream.text_tokens, 12.5)
    assert stream.has_run_on


def test_a_clone_is_baked_and_needs_no_encoder_afterwards(make_pooled, engine, clip, tmp_path):
    engine.bank.bake("mine", clip)
    wanted = say(engine, clip)
    without = make_pooled(tiny.build(tmp_path / "open", change=zero_the_encoder))
    assert snr_db(wanted, say(without, "mine")) > 80
    with pytest.raises(workbench.WorkbenchError, match=r"encoder zeroed.*hf auth login"):
        without.bank.bake("other", clip)


def test_a_voice_of_other_weights_is_not_offered(make_pooled, engine, clip, tmp_path):
    def retrain(tensors):
        tensors["flow_lm.transformer.layers.0.self_attn.in_proj.weight"].neg_()

    engine.bank.bake("mine", clip)
    with pytest.raises(workbench.WorkbenchError, match="mine"):
        say(make_pooled(tiny.build(tmp_path / "other", change=retrain)), "mine")


@pytest.mark.parametrize("form", ["as exported", "with spare rows", "older"])
def test_the_makers_voice_files_are_read(engine, folders, tmp_path, form):
    tensors = load_file(folders["lsd"] / "embeddings/marius.safetensors")
    for name in [*tensors] if form != "as exported" else []:
        if name.endswith("cache"):
            tensors[name] = torch.cat([tensors[name], tensors[name] * torch.nan], 2)
        elif form == "older":
            tensors[name.replace("offset", "current_end")] = torch.zeros(int(tensors.pop(name)))
    save_file(tensors, path := tmp_path / "theirs.safetensors")
    engine.bank.bake("theirs", path)
    assert snr_db(say(engine, "marius"), say(engine, "theirs")) > 80
    with pytest.raises(workbench.WorkbenchError, match="already baked"):
        engine.bank.bake("again", engine.bank.export("theirs", tmp_path / "ours.safetensors"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.pop(VOICE_CACHE), "no keys and values"),
        (lambda t: t.pop(VOICE_CACHE.replace("0", "1")), "1 layers of 2 heads"),
        (lambda t: t.pop(VOICE_CACHE.replace("cache", "offset")), "offset"),
        (lambda t: t[VOICE_CACHE.replace("cache", "offset")].add_(1), "wrong shape"),
        (lambda t: t[VOICE_CACHE].fill_(torch.inf), "not finite"),
    ],
)
def test_a_bad_voice_file_is_refused(folders, tmp_path, change, message):
    change(tensors := load_file(folders["lsd"] / "embeddings/alba.safetensors"))
    save_file(tensors, path := tmp_path / "bad.safetensors")
    with pytest.raises(workbench.WorkbenchError, match=message):
        workbench.VoiceBank(folders["lsd"]).bake("bad", path)


@pytest.mark.parametrize(
    ("content", "message"),
    [("flow_lm: [", "Cannot read.*line 1"), ("flow_lm: {}", r"flow_lm\.flow is missing")],
)
def test_a_bad_config_is_refused(tmp_path, content, message):
    (tmp_path / "config.yaml").write_text(content)
    with pytest.raises(workbench.WorkbenchError, match=message):
        workbench.VoiceBank(tmp_path).list()


def test_each_voice_is_listed_with_its_licence_and_its_models_language():
    voices = {voice.name: voice for voice in workbench.VoiceBank("pocket-tts-french").list()}
    assert len(voices) == 27
    assert {voice.language for voice in voices.values()} == {"fr"}
    assert {n for n, v in voices.items() if "not for commercial" in v.licence} == {
        "cosette",
        "jean",
    }


def test_the_open_weights_speak_and_the_gated_ones_clone(
    make_pooled, folders, fake_hub, clip, tmp_path, monkeypatch
):
    def publish(repo, folder, *names):
        return fake_hub.publish(repo, {f"languages/french/{n}": folder / n for n in names})

    open_folder = tiny.build(tmp_path / "open", change=zero_the_encoder)
    names = "model.safetensors", "tokenizer.json", "embeddings/estelle.safetensors"
    shutil.copy(open_folder / "embeddings/alba.safetensors", open_folder / names[2])
    commit = publish(releases.OPEN_REPO, open_folder, *names)
    publish(releases.OPEN_REPO, folders["drifting"], names[0])  # later weights, which are not taken
    gated = publish(releases.GATED_REPO, folders["lsd"], names[0])
    config = releases.PocketConfig(**json.loads((open_folder / "config.yaml").read_text()))
    monkeypatch.setitem(
        releases.RELEASES, "french", releases.Release(config, commit, gated, commit)
    )
    monkeypatch.setattr("workbench.models.families.pocket.files.VOICES_REVISION", commit)
    fake_hub.gated.add(releases.GATED_REPO)

    engine, local = make_pooled("pocket-tts-french"), make_pooled(folders["lsd"])
    assert snr_db(say(local), say(engine, None)) > 80
    assert not any(f"{releases.GATED_REPO}/" in path for _, path in fake_hub.requests)
    with pytest.raises(workbench.WorkbenchError, match=r"gated weights.*Accept the terms"):
        say(engine, clip)
    fake_hub.gated.clear()
    assert snr_db(say(local, clip), say(engine, clip)) > 80
    fake_hub.close()
    assert np.any(say(make_pooled("pocket-tts-french"), clip))
