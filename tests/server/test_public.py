import dataclasses
import time
from pathlib import Path

import httpx
import pytest

import workbench
from tests.helpers import TEXT, wait_until
from tests.server.clients import SPEAK, post, read_until, send, streaming, visit
from workbench.server import limits, service
from workbench.ui.backend import visitor_voices

ONE, OTHER = {"x-forwarded-for": "192.0.2.1"}, {"x-forwarded-for": "192.0.2.2"}
SAVE = {"type": "save", "model": "piper", "source": "en_US-ljspeech-medium"}
LAB = {"type": "lab start", "task": "compare", "model": "piper"}


@pytest.fixture
def public(serve, monkeypatch):
    def public_(*engine, **changes):
        monkeypatch.setattr(service, "PUBLIC", dataclasses.replace(limits.PUBLIC, **changes))
        return serve(*engine, public=True, trusted_proxies="127.0.0.1")

    return public_


def complaint(visitor, kind="error", **message):
    send(visitor, **message)
    return read_until(visitor, kind)[-1]["message"]


def saved_voices(visitor):
    send(visitor, type="voices", model="piper")
    return [v["name"] for v in read_until(visitor, "voices")[-1]["voices"] if v["kind"] == "saved"]


def test_a_shared_link_is_public(serve, monkeypatch):
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda **_: "https://link.example")
    with visit(serve(share=True)) as visitor:
        hello = read_until(visitor, "hello")[-1]
    assert (hello["is_public"], hello["is_owner"], hello["max_chars"]) == (True, False, 2000)


def test_only_the_catalogs_models_are_offered(serve, voice_files):
    with workbench.Engine("piper") as engine:
        engine.voices(path := str(voice_files[0]))
        assert post(serve(engine), model=path).is_success
        assert post(serve(engine, public=True), model=path).status_code == 404


def test_text_and_streams_are_limited_for_each_visitor(public):
    address = public(streams=1, period_chars=2100, sockets=1)
    assert "at most 2,000" in post(address, ONE, input="a" * 2001).text
    assert "Unknown voice" in post(address, ONE, input="a" * 2000, voice="typo").text  # it is free
    with streaming(address, ONE, input=f"{TEXT} " * 22, speed=0.25):
        assert "1 streams at once" in post(address, ONE).text
        assert post(address, OTHER).is_success
    refusal = wait_until(
        lambda: "characters" in (r := post(address, ONE, input=TEXT * 9)).text and r
    )
    assert refusal.status_code == 429
    assert 250 < int(refusal.headers["retry-after"]) < 300
    with visit(address, additional_headers=ONE) as visitor:
        send(visitor, **SPEAK)
        assert "2,100 characters" in complaint(visitor, type="text", text=TEXT * 9)
        with visit(address, additional_headers=ONE) as second:
            assert "1 pages or sockets" in read_until(second, "error")[-1]["message"]


def test_a_token_bucket_refills_evenly(monkeypatch):
    monkeypatch.setattr(limits.time, "monotonic", lambda: now_s)
    now_s = 0
    bucket = limits.TokenBucket(90, "things")
    bucket.spend(90)
    now_s = limits.PERIOD_S / 3
    assert bucket.left == 30
    now_s = 10 * limits.PERIOD_S
    assert bucket.left == 90


def test_a_demonstration_is_one_visitors_and_ends_when_they_leave(public, piper):
    address = public(listeners=2)
    with visit(address, additional_headers=OTHER) as other:
        with visit(address, additional_headers=ONE) as visitor:
            send(visitor, type="policy", name="fcfs")
            send(visitor, type="crowd", size=64)
            read_until(other, "frame", lambda f: (f["crowd"], f["policy"]) == (2, "fcfs"))
            assert "Another visitor" in complaint(other, type="crowd", size=1)
            assert "Another visitor" in complaint(other, "lab failed", **LAB)
            assert "Only the owner" in complaint(visitor, type="budget", bytes=1)
        read_until(other, "frame", lambda f: (f["crowd"], f["policy"]) == (0, "deadline"))
        send(other, type="policy", name="round-robin")
        wait_until(lambda: piper.policy == "round-robin")
    wait_until(lambda: piper.policy == "deadline")


def test_the_lab_stops_when_a_visitors_time_is_up_and_the_policy_is_put_back(public, piper):
    with visit(public(period_control_s=1), additional_headers=ONE) as visitor:
        send(visitor, type="policy", name="round-robin")
        assert "at most 32" in complaint(visitor, "lab failed", **LAB, load={"requests": 33})
        send(visitor, **LAB, contenders=["fcfs", "deadline"], load={"requests": 32})
        assert "cancelled" in read_until(visitor, "lab result")[-1]["verdict"]
        wait_until(lambda: piper.policy == "deadline")
        time.sleep(0.2)
        send(visitor, type="crowd", size=1)
        read_until(visitor, "error", lambda error: "seconds of crowd and lab" in error["message"])
    assert piper.policy == "deadline"


def test_voices_are_private_to_the_visitor_who_made_them(public, piper, home, monkeypatch):
    monkeypatch.setattr(visitor_voices, "MAX_VOICES", 1)
    piper.bank.bake("owners", "en_US-ljspeech-medium")
    address, token = public(), "a" * 32
    with visit(address) as maker, visit(address) as other:
        send(maker, type="identify", token=token)
        send(maker, **SAVE, name="secret")
        read_until(maker, "voices")
        assert "keeps 1 voices" in complaint(maker, "not saved", **SAVE, name="second")
        assert (saved_voices(maker), saved_voices(other)) == (["secret"], [])
        send(maker, **SPEAK | {"voice": "secret", "text": "Hi."})
        assert read_until(maker, "ended")[-1]["reason"] == "finished"
        for name in ("secret", "owners", "secret(1)"):
            assert "Unknown voice" in complaint(other, **SPEAK | {"voice": name, "text": "Hi."})
            assert post(address, voice=name).status_code == 400
        assert "secret" not in complaint(other, **SPEAK | {"voice": "secrat", "text": "Hi."})
        bench = LAB | {"task": "bench", "load": {"voices": ["owners"], "requests": 1}}
        assert "Unknown voice" in complaint(other, "lab failed", **bench)
    assert "owners" not in httpx.get(f"http://{address}/v1/audio/voices").text
    with visit(address) as again:
        send(again, type="identify", token=token)
        assert saved_voices(again) == ["secret"]
    assert [path.stem for path in Path(home).rglob("*.safetensors")] == ["owners"]


def test_the_owners_default_voice_is_lent_to_visitors(public, piper):
    piper.bank.bake("house", "en_US-ljspeech-medium")
    with workbench.Engine("piper", voice="house") as engine:
        assert post(public(engine)).is_success


def test_a_default_voice_may_be_a_file_whose_name_looks_like_a_blend(public, voice_files, tmp_path):
    for path, suffix in zip(voice_files, (".onnx", ".onnx.json"), strict=True):
        (tmp_path / f"mine (copy){suffix}").symlink_to(path)
    with workbench.Engine("piper", voices_dir=tmp_path, voice="mine (copy)") as engine:
        assert post(public(engine)).is_success
