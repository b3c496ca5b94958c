import json
from urllib.request import urlopen

import pytest
from websockets.exceptions import InvalidStatus

from tests.helpers import TEXT, wait_until
from tests.server.clients import SPEAK, read_until, send, visit
from workbench.ui.backend import utterance


def test_health(address):
    with urlopen(f"http://{address}/health") as reply:
        assert json.load(reply) == {
            "status": "ok",
            "device": "cpu",
            "dtype": "float32",
            "active": 0,
        }


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_its_own_page_may_connect(address, host):
    with visit(address, host, origin=f"http://{host}:{address.split(':')[1]}") as visitor:
        assert read_until(visitor, "hello")[0]["model"] == "piper"


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        (None, "http://other.example"),
        (None, "http://127.0.0.1:1"),
        (None, "null"),
        ("other.example", "http://other.example:{port}"),  # a name that was pointed at loopback
    ],
)
def test_other_pages_may_not(address, host, origin):
    with pytest.raises(InvalidStatus, match="403"):
        visit(address, host, origin=origin.format(port=address.split(":")[1]))


def test_visitors_share_graphs_but_not_text_audio_or_stop(address):
    with visit(address) as speaker, visit(address) as other:
        read_until(other, "frame")
        send(speaker, **SPEAK)
        send(speaker, type="text", text="The password is marmalade, as always. And ")
        serial = read_until(speaker, "started")[-1]["serial"]
        send(other, type="text", text="Intruding words. ", last=True)
        send(other, type="stop")
        read_until(other, "frame")
        send(speaker, type="text", text="so on.", last=True)
        heard = read_until(speaker, "ended")
        overheard = read_until(
            other, "frame", lambda frame: any(e["kind"] == "departure" for e in frame["events"])
        )
    assert heard[-1]["reason"] == "finished"
    words = [word["text"] for message in heard for word in message.get("words", [])]
    assert " ".join(words) == "The password is marmalade, as always. And so on."
    assert {m["data"][:4] for m in heard if m["type"] == "audio"} == {b"\7\0\0\0"}
    assert {message["type"] for message in overheard} == {"frame"}
    assert overheard[-1]["events"][-1]["serial"] == serial
    assert "marmalade" not in json.dumps(overheard)


@pytest.mark.parametrize("relay", [{"X-Forwarded-For": "127.0.0.1"}, {"Forwarded": "for=x"}, None])
def test_only_the_owner_sets_the_budget(address, serve, piper, monkeypatch, relay):
    if relay is None:
        monkeypatch.setenv("SPACE_ID", "some/space")
        address = serve()
    before = piper.memory
    with visit(address, additional_headers=relay) as visitor:
        assert read_until(visitor, "hello")[-1]["is_owner"] is False
        send(visitor, type="budget", bytes=1)
        assert "Only the owner" in read_until(visitor, "error")[-1]["message"]
    assert piper.memory == before


def test_leaving_ends_the_request_and_the_crowd(address, piper):
    with visit(address) as visitor:
        send(visitor, type="crowd", size=3)
        send(visitor, **SPEAK, text=f"{TEXT} " * 100)
        read_until(visitor, "audio")
        read_until(visitor, "frame", lambda frame: frame["crowd"] == 3 and frame["active"])
    wait_until(lambda: piper.snapshot().active == 0, timeout_s=10)
    with visit(address) as visitor:
        assert read_until(visitor, "frame")[-1]["crowd"] == 0


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        ("{not json", "Bad message"),
        (b"\xff\x00", "Bad message"),
        ({"type": "crowd", "size": 10**6}, "Bad crowd.size"),
        ({"type": "policy", "name": "lifo"}, "Unknown policy"),
        (SPEAK | {"text": " "}, "empty"),
        (SPEAK | {"text": "a" * 100_001}, "at most 100,000"),
        (SPEAK | {"text": "Hi", "model": "./tests"}, "Unknown model"),
        (SPEAK | {"text": "Hi", "voice": "../voice.onnx"}, "Unknown voice"),
        (SPEAK | {"text": "Hi", "speed": 99}, "Bad speed"),
    ],
)
def test_a_bad_message_gets_an_error_and_the_socket_lives_on(address, message, complaint):
    with visit(address) as visitor:
        visitor.send(json.dumps(message) if isinstance(message, dict) else message)
        assert complaint in read_until(visitor, "error")[-1]["message"]
        send(visitor, **SPEAK, text="Hello.")
        assert read_until(visitor, "ended")[-1]["reason"] == "finished"


@pytest.mark.parametrize("broken", ["parse_pronunciations", "to_pcm16", "Subtitles"])
def test_an_unexpected_failure_is_reported_to_the_visitor(address, monkeypatch, caplog, broken):
    with visit(address) as visitor:
        with monkeypatch.context() as patch:
            patch.setattr(utterance, broken, lambda *_: 1 / 0)
            send(visitor, **SPEAK, text="Hello.")
            error = read_until(visitor, "error")[-1]
        assert (error["utterance"], "division by zero" in error["message"]) == (7, True)
        assert "ZeroDivisionError" in caplog.text
        send(visitor, **SPEAK, text="Hello.")
        assert read_until(visitor, "ended")[-1]["reason"] == "finished"


def test_a_visitors_lab_reaches_no_address_or_file_and_holds_the_settings(address):
    start = {"type": "lab start", "task": "compare", "model": "piper"}
    with visit(address, additional_headers={"x-forwarded-for": "127.0.0.1"}) as visitor:
        for more, words in [
            ({"server": {"url": f"http://{address}"}}, "Only the owner"),
            ({"task": "capacity", "tune": True}, "Only the owner"),
            ({"contenders": ["fcfs", f"http://{address}"]}, "Unknown policy or model"),
            ({"contenders": ["fcfs", "profiles/latency.yaml"]}, "Unknown policy or model"),
            ({"load": {"requests": 1001}}, "at most 1,000"),
            ({"load": {"self": 1}}, "Unknown setting"),
        ]:
            send(visitor, **start | more)
            assert words in read_until(visitor, "lab failed")[-1]["message"]
        send(visitor, **start, contenders=["fcfs", "deadline"], load={"requests": 1000})
        send(visitor, type="policy", name="round-robin")
        assert "lab is running" in read_until(visitor, "error")[-1]["message"]
        send(visitor, type="lab cancel")
        assert "cancelled" in read_until(visitor, "lab result")[-1]["verdict"]
