"""The Gradio API, with the real `gradio_client` and the real MCP client."""

import ast
import asyncio
import logging
import tempfile
import wave
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect

import workbench
from tests.helpers import wait_until
from tests.ui.hosts import nginx
from workbench.server import service
from workbench.ui.api import audio_files, queued_calls

BEARER = {"authorization": "Bearer key"}


@pytest.fixture
def connect(tmp_path):
    def connect_(address, **options):
        options = {"download_files": tmp_path, "analytics_enabled": False} | options
        return closing(Client(f"http://{address}/", verbose=False, **options))

    return connect_


def use_mcp(address, calls, headers=None):
    """The tools' names, and then each call's result. A browser may have this thread's loop."""

    async def run():
        url = f"http://{address}/gradio_api/mcp"
        async with (
            httpx.AsyncClient(headers=headers, timeout=120) as web,
            streamable_http_client(url, http_client=web) as (read, write, _),
            ClientSession(read, write) as session,
        ):
            await session.initialize()
            tools = {tool.name: tool for tool in (await session.list_tools()).tools}
            return tools, *[await session.call_tool(*call) for call in calls]

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, run()).result()


def assert_is_speech(path):
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        assert 0.4 < len(samples) / file.getframerate() < 3
    assert np.abs(samples).max() > 5000


def test_the_client_speaks_and_is_logged_and_recorded(address, piper, connect, caplog):
    caplog.set_level(logging.INFO, "workbench.requests")
    with connect(address) as client:
        named = client.view_api(return_format="dict")["named_endpoints"]
        assert list(named) == ["/speak", "/voices", "/plan", "/size"]
        names = [each["parameter_name"] for each in named["/speak"]["parameters"]]
        assert names == ["text", "voice", "model"]
        assert_is_speech(path := client.predict("Hello there.", api_name="/speak"))
        voices = client.predict(api_name="/voices")["voices"]
        assert "en_US-ljspeech-medium" in [voice["name"] for voice in voices]
        for arguments, problem in [
            ([" "], "text is empty"),
            ([5], "Bad text"),
            (["Hi.", "nobody"], "nobody"),
            (["Hi.", "", "README.md"], "README.md"),
        ]:
            with pytest.raises(AppError, match=problem):
                client.predict(*arguments, api_name="/speak")
    request_id = Path(path).stem
    wait_until(lambda: f"id={request_id} model=piper outcome=" in caplog.text)
    assert request_id in set(piper.history().to_dataframe()["id"])


def test_an_mcp_client_needs_the_key_and_shares_the_quota(serve, connect, monkeypatch, tmp_path):
    monkeypatch.setattr(service, "PUBLIC", replace(service.PUBLIC, period_chars=30))
    address = serve(api_key="key", public=True)
    for path in ("mcp/", "queue/join", "run/speak", "call/speak"):
        assert httpx.post(f"http://{address}/gradio_api/{path}", json={}).status_code == 401
    calls = [("speak", {"text": "Hello there, all of you."}), ("voices", {})]
    tools, spoken, voices = use_mcp(address, calls, BEARER)
    assert list(tools) == ["speak", "voices", "plan", "size"]
    assert list(tools["speak"].inputSchema["properties"]) == ["text", "voice", "model"]
    assert "en_US-ljspeech-medium" in voices.content[0].text
    url = spoken.content[0].text
    assert httpx.get(url).status_code == 401
    (tmp_path / "speech.wav").write_bytes(httpx.get(url, headers=BEARER).content)
    assert_is_speech(tmp_path / "speech.wav")
    with connect(address, headers=BEARER) as client, pytest.raises(AppError, match="30 char"):
        client.predict("Hello there, all of you.", api_name="/speak")


@pytest.mark.parametrize("route", ["queue/join", "run/speak", "call/speak", "call/v2/speak", "mcp"])
def test_no_route_takes_a_file_or_an_address(address, route):
    for path in ("README.md", f"http://{address}/health"):
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        call = {"data": [[file], "", ""], "fn_index": 0, "session_hash": "a"}
        reply = httpx.post(f"http://{address}/gradio_api/{route}", json=call)
        assert (reply.status_code, "no file, path or URL" in reply.text) == (400, True)


def test_bad_calls_are_refused(address):
    with httpx.Client(base_url=f"http://{address}/gradio_api/") as web:
        call = {"data": ["Hi.", "", ""], "session_hash": "a"}
        assert web.post("queue/join", json=call | {"fn_index": 4}).status_code == 404
        assert "session_hash" in web.post("queue/join", json={"session_hash": "a" * 101}).text
        assert "not JSON" in web.post("queue/join", content="[" * 10**5).text
        assert web.post("queue/join", content=" " * (3 << 20)).status_code == 413
        elsewhere = {"origin": "http://other.example"}
        assert web.post("run/speak", json=call, headers=elsewhere).status_code == 403


@pytest.mark.slow
def test_a_file_has_a_secret_address_and_then_goes(serve, connect, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))

    def kept():
        return [p for p in tmp_path.rglob("*") if p.is_file() and p.read_bytes()[:4] == b"RIFF"]

    with connect(serve(), download_files=False) as client:
        monkeypatch.setattr(audio_files, "MAX_BYTES", 1)
        first, second = (client.predict("Hello.", api_name="/speak")["url"] for _ in range(2))
        assert [httpx.get(url).status_code for url in (first, second)] == [404, 200]
        assert len(kept()) == 1
        root, request_id = second.partition("file=")[0], second.rpartition("/")[2]
        assert httpx.get(f"{root}file={request_id}").status_code == 404
        monkeypatch.setattr(audio_files, "KEPT_S", 0.2)
        third = client.predict("Hello.", api_name="/speak")["url"]
        wait_until(lambda: httpx.get(third).status_code == 404)
        assert not kept()


@pytest.mark.slow
def test_a_public_server_hides_saved_voices_from_both_clients(serve, connect):
    with workbench.Engine("piper", device="cpu") as engine:
        engine.bank.bake("secret", "en_US-ljspeech-medium")
        for is_public in (False, True):
            address = serve(engine, public=is_public)
            _, listed, spoken = use_mcp(
                address, [("voices", {}), ("speak", {"text": "Hi.", "voice": "secret"})]
            )
            assert ("'secret'" in listed.content[0].text, spoken.isError) == (
                not is_public,
                is_public,
            )
            with connect(address) as client:
                assert ("'secret'" in str(client.predict(api_name="/voices"))) != is_public
                job = client.submit("Hi.", "secret", api_name="/speak")
                assert (job.exception() is not None) == is_public


@pytest.mark.slow
def test_both_clients_plan_and_size(address, connect):
    with connect(address) as client:
        assert client.predict("qwen3-tts", api_name="/plan")["fits"]
        assert not client.predict("qwen3-tts", "1GiB", "cuda", api_name="/plan")["fits"]
        with pytest.raises(AppError, match="L4"):
            client.predict("qwen3-tts", "L5", 20, api_name="/size")
        sized = client.predict("piper", "L4", 20, api_name="/size")
    assert (sized["basis"], sized["cards"][0]["devices"]) == ("estimated", 1)
    _, plan, size = use_mcp(
        address,
        [
            ("plan", {"model": "qwen3-tts"}),
            ("size", {"model": "piper", "gpu": "L4", "listeners": 20}),
        ],
    )
    assert ast.literal_eval(plan.content[0].text)["fits"]
    assert sized["verdict"] in size.content[0].text


@pytest.mark.slow
def test_calls_run_together_and_a_cancelled_one_is_aborted(address, piper, connect):
    with connect(address) as client:
        long, short = (client.submit("Hello there. " * n, api_name="/speak") for n in (2000, 100))
        wait_until(lambda: piper.snapshot().active == 2)
        long.cancel()
        assert Path(short.result(120)).stat().st_size > 1 << 20
        wait_until(lambda: piper.snapshot().active == 0, timeout_s=10)


def test_old_results_are_forgotten_and_plans_are_limited(serve, monkeypatch):
    monkeypatch.setattr(queued_calls, "MAX_KEPT", 2)
    monkeypatch.setattr(service, "PUBLIC", replace(service.PUBLIC, sockets=0))
    with httpx.Client(base_url=f"http://{serve(public=True)}/gradio_api/") as web:

        def call(name, *data):
            return (
                f"call/{name}/" + web.post(f"call/{name}", json={"data": data}).json()["event_id"]
            )

        unfetched = call("voices", "")
        for _ in range(4):
            assert "ljspeech" in web.get(call("voices", "")).text
        with pytest.raises(httpx.RemoteProtocolError):  # as for any id that Gradio does not know
            web.get(unfetched)
        assert "0 plans at once" in web.get(call("plan", "piper", "2GiB", "cpu", 0)).text


@pytest.mark.slow
def test_the_client_works_behind_a_proxys_prefix(serve, connect, tmp_path):
    with nginx(serve(), tmp_path) as front, connect(f"{front}/tts") as client:
        assert_is_speech(client.predict("Hello there.", api_name="/speak"))


@pytest.mark.slow
def test_use_via_api_shows_the_functions(open_page, address):
    page = open_page()
    page.get_by_role("button", name="Use via API").click()
    dialog = page.get_by_role("dialog", name="Use via API")
    ways = dialog.get_by_role("listitem")
    ways.filter(has_text="MCP").click()
    expect(dialog.get_by_label("MCP Server URL")).to_have_value(f"http://{address}/gradio_api/mcp/")
    expect(dialog.get_by_role("button", name="Turn text into speech")).to_be_visible()
    ways.filter(has_text="Python").click()
    expect(dialog).to_contain_text('api_name="/speak"', use_inner_text=True)
    expect(dialog).to_contain_text(f'Client("http://{address}', use_inner_text=True)
