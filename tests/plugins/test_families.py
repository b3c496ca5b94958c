"""A family that is registered in the process, and what its faults may break."""

import inspect

import numpy as np
import pytest

import workbench
from tests import toy
from tests.helpers import TEXT, assert_empty
from workbench import AudioChunk, WorkbenchError
from workbench.models.catalog import CATALOG
from workbench.plugins import Model, SpeechOptions
from workbench.server.omni_messages import SessionConfig
from workbench.server.schemas import SpeechRequest


def with_options(**fields):
    annotations = {name: kind for name, (kind, _) in fields.items()}
    defaults = {name: default for name, (_, default) in fields.items() if default is not ...}
    kind = type("Options", (SpeechOptions,), {"__annotations__": annotations, **defaults})
    return type("Family", (toy.Toy,), {"options_type": kind})


@pytest.mark.parametrize(
    ("name", "model", "says"),
    [
        ("piper", toy.Toy, "built-in model"),
        ("owner/repo", toy.Toy, "cannot name a model"),
        ("mine", toy.ToyRunner, "subclass of workbench.plugins.Model"),
        ("mine", type("Empty", (Model,), {}), "lacks these methods: estimate, open, voices"),
        ("mine", with_options(voice=(str, "")), "cannot be called 'voice'"),
        ("mine", with_options(moods=(list[str], [])), "bool, int, float or str"),
        ("mine", with_options(pitch=(float, ...)), "with a default"),
    ],
)
def test_a_bad_registration_is_refused(name, model, says):
    with pytest.raises(WorkbenchError, match=says):
        workbench.register_model(name, model)
    assert "mine" not in CATALOG


def fail(*_):
    raise RuntimeError("a fault of the plugin's")


@pytest.mark.parametrize(
    ("owner", "name", "fault", "says"),
    [
        (toy.ToyRunner, "vocode", lambda _, batch: [np.zeros(9)] * len(batch), "AudioChunks"),
        (toy.ToyRunner, "vocode", lambda _, batch: [], "failed in vocoder"),
        (toy.ToyRunner, "vocode", lambda *_: [AudioChunk(np.zeros(9), 8000)], "float32"),
        (toy.ToyStream, "wants_text", property(fail), "a fault of the plugin's"),
        (toy.ToyStream, "is_cut_short", property(fail), "a fault of the plugin's"),
        (toy.ToyStream, "has_run_on", property(fail), "a fault of the plugin's"),
        (toy.ToyStream, "to_vocode", None, "failed in"),
        (toy.ToyStream, "close", fail, None),
    ],
)
def test_a_fault_in_a_family_leaves_the_engine_and_other_models_running(
    make_toy, monkeypatch, owner, name, fault, says
):
    engine, other = make_toy(), workbench.from_function(lambda _: [0.1] * 900, sample_rate=8000)
    monkeypatch.setattr(owner, name, fault)
    broken, bystander = engine.speak(TEXT), engine.speak(TEXT, model=other)
    assert len(bystander.result().samples) == 1800
    if says:
        with pytest.raises(WorkbenchError, match=says):
            broken.result()
    else:
        assert broken.result().duration_s > 0
    assert engine.is_running
    assert_empty(engine)


def test_a_registered_family_keeps_saved_voices_under_any_name():
    workbench.register_model("My_family", toy.Toy)
    try:
        bank = workbench.VoiceBank("My_family")
        bank.bake("copy", "plain")
        assert [voice.name for voice in bank.list()] == ["copy", "plain"]
        with workbench.Engine("My_family", voice="copy") as engine:
            assert engine.speak("Hello.").result().duration_s > 0
        workbench.VoiceBank().remove("copy")
        assert [voice.name for voice in bank.list()] == ["plain"]
    finally:
        del CATALOG["My_family"]


def test_a_profile_may_be_a_dict_that_is_left_as_it_was(make_toy, tmp_path):
    first_s = {}
    for least in (0, 0.9):
        keys = {"chunks": {"first_s": least}, "voices_dir": tmp_path}
        first_s[least] = next(make_toy(profile=keys).speak(TEXT)).duration_s
        assert keys == {"chunks": {"first_s": least}, "voices_dir": tmp_path}
    assert first_s[0] < 0.9 < first_s[0.9]
    assert make_toy(profile={"policy": "fcfs"}, policy="round-robin").policy == "round-robin"


@pytest.mark.parametrize(
    ("profile", "says"),
    [
        ({"chunk": {}}, "Unknown key 'chunk'. Nearest: chunks"),
        ({"chunks": {"first_s": -1}}, "chunks.first_s is -1"),
        ({"policy": "mine"}, "policy is 'mine'.*register_policy"),
        ({"models": {"pipr": {}}}, "Unknown model 'pipr'"),
        ([("policy", "fcfs")], "Give a name, a file or a dict"),
    ],
)
def test_a_bad_dict_is_refused_like_a_bad_file(make_toy, profile, says):
    with pytest.raises(WorkbenchError, match=says):
        make_toy(profile=profile)


def test_no_option_can_take_a_name_that_a_caller_uses_already():
    taken = {*SpeechRequest.model_fields, *SessionConfig.model_fields}
    taken |= {*inspect.signature(workbench.Engine.speak).parameters} - {"self", "family_options"}
    for name in taken - SpeechOptions.model_fields.keys():
        with pytest.raises(WorkbenchError, match="cannot be called"):
            workbench.register_model("mine", with_options(**{name: (bool, False)}))


def test_a_bad_chunk_costs_the_rest_of_its_batch_nothing(make_toy, monkeypatch):
    engine, vocode = make_toy(policy="round-robin", threaded=False), toy.ToyRunner.vocode
    expected = engine.speak(TEXT, seed=1).result().samples

    def spoil_the_second(runner, batch):
        return [*(chunks := vocode(runner, batch))[:1], *(None for _ in chunks[1:])]

    monkeypatch.setattr(toy.ToyRunner, "vocode", spoil_the_second)
    good, bad = engine.speak(TEXT, seed=1), engine.speak(TEXT)
    assert np.array_equal(good.result().samples, expected)
    assert bad.finish_reason == "failed"


def test_a_class_is_never_taken_for_an_earlier_one_of_its_name(make_toy):
    engine, newer = make_toy(), type("Newer", (toy.Toy,), {})
    workbench.register_model("toy", newer)
    for use in (
        lambda: engine.speak(TEXT, model=newer),
        lambda: workbench.compare([newer, "fcfs"], engine=engine),
    ):
        with pytest.raises(WorkbenchError, match="earlier model named 'toy'"):
            use()
