"""A download holds up nobody else, and lasts only while somebody waits for it."""

import http.client
import json
import threading
from contextlib import ExitStack, closing

import httpx
import pytest

import workbench
from tests.helpers import wait_until
from tests.server.clients import ASK, post
from workbench.models.families.kokoro.model import HUB_ID as KOKORO
from workbench.models.loading import hub

REPO, SLOW = "someone/voices", "slow.onnx"


@pytest.fixture
def address(voice_files, fake_hub, serve):
    """The voice `ann` is loaded, `bob` is not downloaded, and the download of `slow` stalls."""
    for name in ("ann", "bob", "slow"):
        fake_hub.publish_voice(REPO, name, *voice_files)
    fake_hub.stalled.add(SLOW)
    with workbench.Engine(REPO, voice="ann", device="cpu") as engine:
        yield serve(engine)
        fake_hub.stalled.clear()


@pytest.fixture
def ask(fake_hub):
    """Sends a request, and gives its connection once it waits for a download."""

    def ask_(address, voice, model=REPO):
        before = calls()
        line = stack.enter_context(closing(http.client.HTTPConnection(address, timeout=120)))
        body = json.dumps(ASK | {"voice": voice, "model": model})
        line.request("POST", "/v1/audio/speech", body, {"Content-Type": "application/json"})
        wait_until(lambda: calls() - before and any(fake_hub.sending[n] for n in fake_hub.stalled))
        return line

    with ExitStack() as stack:
        yield ask_


def calls():
    return {thread for thread in threading.enumerate() if thread.name == "workbench-call"}


def transfers(fake_hub, name):
    return sum(method == "GET" and path.endswith(name) for method, path in fake_hub.requests)


@pytest.mark.slow
def test_six_requests_for_a_downloading_voice_stop_no_other_and_it_ends_when_they_go(
    address, ask, fake_hub
):
    lines = [ask(address, "slow") for _ in range(6)]
    for line in lines[:-1]:  # the first among them, which began the download
        assert len(post(address, voice="ann").raise_for_status().content) > 10_000
        line.close()
    assert len(post(address, voice="bob").raise_for_status().content) > 10_000
    listed = httpx.get(f"http://{address}/v1/audio/voices", timeout=60).json()["voices"]
    assert [voice["name"] for voice in listed] == ["ann", "bob", "slow"]
    assert (fake_hub.sending[SLOW], transfers(fake_hub, SLOW)) == (1, 1)

    lines[-1].close()
    wait_until(lambda: not fake_hub.sending[SLOW] and not calls())
    assert SLOW not in fake_hub.sent
    assert not [*hub.cache_folder(REPO).rglob("*.incomplete")]


@pytest.fixture(scope="module")
def kokoro_files():
    return {name: hub.fetch(KOKORO, name) for name in ("tokenizer.json", "onnx/model.onnx")}


@pytest.mark.slow
def test_a_download_goes_on_for_another_voice_that_needs_the_same_weights(
    kokoro_files, voices_dir, address, ask, fake_hub, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # no voice has been baked
    voices = {f"voices/{name}.bin": voices_dir / f"{name}.bin" for name in ("af_sky", "am_adam")}
    fake_hub.publish(KOKORO, kokoro_files | voices)
    fake_hub.stalled.add("onnx/model.onnx")
    first = ask(address, "af_sky", "kokoro")
    second = ask(address, "am_adam", "kokoro")
    wait_until(lambda: hub.cached(KOKORO, "voices/am_adam.bin"))
    assert post(address, voice="bob").status_code == 200
    first.close()
    assert post(address, voice="ann").status_code == 200
    fake_hub.stalled.clear()
    assert len(second.getresponse().read()) > 10_000
    assert transfers(fake_hub, "model.onnx") == 1
