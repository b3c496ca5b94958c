"""Users' own models, their options and users' own policies, over HTTP and the sockets."""

import json

import httpx
import numpy as np
import openai
import pytest
from websockets.sync.client import connect

import workbench
from tests.server import tuned
from tests.server.clients import SPEAK, STRANGER, post, read_until, send, visit
from workbench.plugins import deadline

CHOSEN = {"breaths": False, "takes": 3, "pitch": 2, "mood": "glad"}


@pytest.fixture
def served(serve, make_toy):
    with tuned.registered() as seen:
        yield serve(make_toy()), seen


def test_a_familys_options_reach_it_over_http_and_are_in_the_schema(served):
    address, seen = served
    with openai.OpenAI(base_url=f"http://{address}/v1", api_key="any") as client:
        assert "tuned" in [model.id for model in client.models.list()]
        ask = {"model": "tuned", "voice": "alloy", "input": "Hi."}
        assert client.audio.speech.create(**ask, extra_body=CHOSEN).read()
        assert seen[-1] == CHOSEN
        assert client.audio.speech.create(**ask, extra_body={"refine": False, "mood": None}).read()
        assert seen[-1] == tuned.DEFAULTS
    schema = httpx.get(f"http://{address}/openapi.json", timeout=60).json()
    fields = schema["components"]["schemas"]["SpeechRequest"]["properties"]
    assert [fields[name]["type"] for name in CHOSEN] == ["boolean", "integer", "number", "string"]


@pytest.mark.parametrize(
    ("model", "name", "value", "words"),
    [
        ("tuned", "takes", 0, "greater than or equal to 1"),
        ("tuned", "takes", "2", "integer"),
        ("tuned", "breaths", 1, "boolean"),
        ("tuned", "mood", ["glad"], "string"),
        ("tuned", "mood", "a" * 4097, "4,096"),
        ("tuned", "moood", "glad", "no such option"),
        ("tuned", "refine", True, "tuned has no refine"),
        ("toy", "takes", 0, "toy has no takes"),
        ("toy", "refin", False, "no such option"),
        ("toy", "realtme", False, "no such option"),
        ("tuned", "temperature", 1, "tuned has no temperature"),
    ],
)
def test_a_bad_option_is_refused_by_name(served, model, name, value, words):
    reply = post(served[0], model=model, **{name: value})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, name)
    assert words in reply.json()["error"]["message"]


def test_the_omni_socket_takes_them_and_refuses_a_misspelt_one_at_once(served):
    address, seen = served
    with connect(f"ws://{address}/v1/audio/speech/stream") as socket:
        send(socket, type="session.config", model="tuned", **CHOSEN)
        send(socket, type="session.config", model="tuned", moood="sad")
        assert "Bad moood" in json.loads(socket.recv(60))["message"]
        send(socket, type="input.text", text="Hi.")
        send(socket, type="input.done")
        assert read_until(socket, "session.done")[-1]["total_sentences"] == 1
    assert seen[-1] == CHOSEN


@pytest.mark.parametrize("name", ["model", "request_id", "seed"])
def test_the_page_cannot_pass_other_arguments_as_options(served, name):
    with visit(served[0]) as page:
        send(page, **SPEAK | {"model": "toy"}, text="Hi.", family_options={name: "tuned"})
        assert "no such option" in read_until(page, "error")[-1]["message"]


@pytest.mark.parametrize("public", [False, True])
def test_a_function_is_served(serve, public):
    model = workbench.from_function(lambda text: np.full(24_000, 0.25), sample_rate=24_000)
    with workbench.Engine(model) as engine:
        address = serve(engine, public=public)
        for name in ("tts-1", engine.model):
            samples = np.frombuffer(post(address, model=name).raise_for_status().content, "<i2")
            assert np.median(samples) == pytest.approx(8192, abs=2)
        voices = httpx.get(f"http://{address}/v1/audio/voices").json()["voices"]
        assert [voice["id"] for voice in voices] == ["default"]


def test_a_visitor_can_choose_only_this_engines_policies(serve, make_toy):
    def ours(state):
        return deadline(state)

    def theirs(state):
        return deadline(state)

    engine, other = make_toy(policy=ours), make_toy(policy=theirs)
    with visit(serve(engine), additional_headers=STRANGER) as page:
        send(page, type="policy", name=other.policy)
        assert "Unknown policy" in read_until(page, "error")[-1]["message"]
        send(page, type="lab start", task="compare", model="toy", contenders=[other.policy, "fcfs"])
        assert "Unknown policy" in read_until(page, "lab failed")[-1]["message"]
