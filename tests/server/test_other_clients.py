"""What the clients of other speech servers send."""

import io
import logging
from contextlib import ExitStack

import av
import openai
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from tests import toy
from tests.server.clients import ASK
from workbench.models.catalog import CATALOG
from workbench.plugins import Voice
from workbench.server import unknown_fields
from workbench.server.schemas import SpeechRequest

IGNORED = "x-workbench-ignored"
KOKORO_FASTAPI = {
    "download_format": "mp3",
    "return_download_link": True,
    "return_timing": False,
    "allow_voice_tags": False,
    "ssml": False,
    "voice_aliases": {"a": "b"},
    "lang_code": "b",
    "volume_multiplier": 0.5,
    "normalization_options": {"normalize": False, "unit_normalization": True},
}


def family(*names, options=()):
    class Family(toy.Toy):
        default_voice = names[0]

        def voices(self):
            return [Voice(name, "en") for name in names]

    Family.options = frozenset({"seed", "language", *options})
    return Family


@pytest.fixture
def served(monkeypatch):
    """A client of a server of `first`, and the arguments of each `speak`."""
    sampling = ("instructions", "temperature", "top_k", "top_p", "repetition_penalty", "max_frames")
    families = {
        "first": family("ann", "common"),
        "second": family("bo", "common", "twin", options=sampling),
        "third": family("cy", "twin"),
    }
    with ExitStack() as stack:
        for name, each in families.items():
            workbench.register_model(name, each)
            stack.callback(CATALOG.__delitem__, name)
        engine, calls = stack.enter_context(workbench.Engine("first", device="cpu")), []
        speak = engine.speak
        monkeypatch.setattr(engine, "speak", lambda t, **o: calls.append(o) or speak(t, **o))
        yield stack.enter_context(TestClient(workbench.create_app(engine, history=False))), calls


def ask(served, **fields):
    return served[0].post("/v1/audio/speech", json=ASK | fields)


def given_to_speak(served, **fields):
    ask(served, **fields).raise_for_status()
    return served[1][-1]


def test_instructions_are_ignored_only_under_one_of_openais_names(served):
    reply = ask(served, model="gpt-4o-mini-tts", instructions="Read it.")
    assert (reply.status_code, reply.headers[IGNORED]) == (200, "instructions")
    for model in ("first", None):
        assert "first has no instructions" in ask(served, model=model, instructions="Read it.").text
    assert given_to_speak(served, model="second", instructions="Go.")["instructions"] == "Go."
    # Home Assistant's, when it has none.
    assert "instructions" not in given_to_speak(served, model="second", instructions="None")
    assert IGNORED not in ask(served, instructions="None", speed=1.0).headers


def test_librechats_localai_provider_names_its_voice_as_the_model(served):
    for name, expected in [("bo", ("second", "bo")), ("third", ("third", None))]:
        asked = given_to_speak(served, model=name, voice=None, backend="piper")
        assert (asked["model"], asked["voice"]) == expected
    assert ask(served, model="bo", voice=None).status_code == 404


def test_kokoro_fastapis_fields_are_honoured_or_named_and_logged_once(served, caplog):
    unused = "download_format, return_download_link, return_timing, allow_voice_tags, ssml, "
    unused += "voice_aliases, normalization_options.unit_normalization"
    with caplog.at_level(logging.WARNING):
        assert [ask(served, **KOKORO_FASTAPI).headers[IGNORED] for _ in range(2)] == [unused] * 2
        assert ask(served, backend="piper", ssml=False).headers[IGNORED] == "backend, ssml"
    assert [line.partition(": ")[2] for line in caplog.messages] == [f"{unused}.", "backend."]
    honoured = {"language": "en_GB", "volume": 0.5, "normalize": False}
    assert honoured.items() <= served[1][0].items()
    ours = {"language": "en", "volume": 1, "normalize": True}
    assert ours.items() <= given_to_speak(served, **KOKORO_FASTAPI, **ours).items()


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("sped", "speed"),
        ("vioce", "voice"),
        ("instruction", "instructions"),
        ("responseFormat", "response_format"),
        ("pronounciation", "pronunciations"),
        ("normalise", "normalize"),
        ("voice_id", "voice"),
        ("format", "response_format"),
        ("references", "Bake the voice"),
    ],
)
def test_a_field_that_would_mislead_if_ignored_is_refused(served, name, meant):
    reply = ask(served, **{name: "x"})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, name)
    assert meant in reply.json()["error"]["message"].partition(". ")[2]


@settings(max_examples=100)
@given(st.sampled_from(list(SpeechRequest.model_fields)), st.data())
def test_any_one_typo_is_a_near_miss(field, data):
    at = data.draw(st.integers(0, len(field) - 1))
    typo = field[:at] + data.draw(st.sampled_from(["", "q", f"q{field[at]}"])) + field[at + 1 :]
    with pytest.raises(workbench.WorkbenchError, match="The nearest is"):
        unknown_fields.check_can_ignore(typo, SpeechRequest.model_fields)


def test_ignored_names_stay_text_and_are_bounded(served, caplog):
    reply = ask(served, **{"a\r\nb: é,": 1, "": 2, "x" * 9999: 3})
    assert reply.headers[IGNORED] == f'a%0D%0Ab%3A%20%C3%A9%2C, "", {"x" * 60}'
    assert "Over 32 fields" in ask(served, **{f"extra{n}": 0 for n in range(33)}).text
    for start in range(0, 320, 32):
        assert ask(served, **{f"extra{start + n}": 0 for n in range(32)}).is_success
    assert all(line.isprintable() for line in caplog.messages)
    assert sum(line.count(",") + 1 for line in caplog.messages) == 200


@pytest.mark.parametrize("language", ["English", "Auto"])
def test_the_omni_servers_examples_need_no_model_and_no_voice(served, language):
    for voice in ("default", "Default", None):
        options = given_to_speak(served, model=None, voice=voice, language=language, task_type="x")
        assert (options["model"], options["voice"]) == ("first", None)
        assert options.get("language") == (None if language == "Auto" else language)


@pytest.mark.parametrize(
    ("model", "voice", "found"),
    [
        ("tts-1", "bo", "second"),
        ("third", "ann", "first"),
        ("third", "common", "first"),
        ("second", "common", "second"),
        ("third", "twin", "third"),
    ],
)
def test_a_voice_finds_its_model(served, model, voice, found):
    for _ in range(2):
        options = given_to_speak(served, model=model, voice=voice)
        assert (options["model"], options["voice"]) == (found, voice)


def test_a_voice_of_two_other_models_or_of_none_is_refused(served):
    assert "These models have it: second, third." in ask(served, voice="twin").text
    assert "Unknown voice 'anne'. Choose from: ann" in ask(served, voice="anne").text
    assert "is for the model qwen3-tts" in ask(served, voice="ryan").text  # which is a large one


def test_each_option_of_speak_reaches_it(served):
    options = {
        "speed": 2,
        "volume": 0.5,
        "level": False,
        "sample_rate": 16_000,
        "realtime": False,
        "normalize": False,
        "skip_code": True,
        "pronunciations": {"there": "here"},
        "temperature": 0,
        "top_k": 5,
        "top_p": 0.5,
        "repetition_penalty": 2,
        "max_frames": 9,
    }
    assert options.items() <= given_to_speak(served, model="second", **options).items()
    assert given_to_speak(served, model="second", max_new_tokens=7)["max_frames"] == 7
    assert ask(served, top_k=5).json()["error"]["param"] == "top_k"
    assert len(ask(served, speed=2).content) == len(ask(served).content) // 2


@pytest.mark.parametrize("name", ["wav", "flac", "mp3"])
def test_a_whole_file_gives_its_length(served, name):
    length_s = len(ask(served).content) / 48_000
    whole, streamed = (ask(served, response_format=name, stream=s) for s in (False, True))
    assert int(whole.headers["content-length"]) == len(whole.content)
    assert "content-length" not in streamed.headers
    with av.open(io.BytesIO(whole.content)) as file:
        assert file.duration / 1e6 == pytest.approx(length_s, abs=0.05 if name == "mp3" else 1e-6)
    if name != "mp3":
        assert declared_samples(whole.content) == 24_000 * length_s
        assert declared_samples(streamed.content) in (0, 2**31 - 1)


def declared_samples(data):
    """From the header alone. FFmpeg would guess from the file's size."""
    if data.startswith(b"fLaC"):
        return int.from_bytes(data[22:26], "big")
    assert int.from_bytes(data[4:8], "little") in (len(data) - 8, 2**32 - 1)
    return int.from_bytes(data[40:44], "little") // 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wav", "flac"])
def test_openais_sdk_gets_a_true_header_unless_it_streams(serve, make_toy, name):
    url, fields = f"http://{serve(make_toy())}/v1", ASK | {"response_format": name}
    with openai.OpenAI(base_url=url, api_key="any") as client:
        speech = client.audio.speech
        assert declared_samples(speech.create(**fields).read()) == 12 * 1920
        with speech.with_streaming_response.create(**fields) as reply:
            assert declared_samples(reply.read()) in (0, 2**31 - 1)
