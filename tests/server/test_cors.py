import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from starlette.websockets import WebSocketDisconnect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import workbench
from tests.server.clients import ASK, OWNER, post

DEV, SOCKET = "http://localhost:3000", "/v1/audio/speech/stream"
ALLOWED = "access-control-allow-origin"
PREFLIGHT = {
    "access-control-request-method": "POST",
    "access-control-request-headers": "authorization,content-type,x-stainless-lang",
    "access-control-request-private-network": "true",
}


@pytest.fixture
def web(make_toy):
    engine = make_toy()
    return lambda **options: TestClient(workbench.create_app(engine, history=False, **options))


def speak(client, origin, path="/v1/audio/speech", **headers):
    return client.post(path, json=ASK | {"backend": "x"}, headers={"origin": origin} | headers)


def test_no_other_origin_is_allowed_by_default(web):
    client = web()
    asked = client.options("/v1/audio/speech", headers={"origin": DEV} | PREFLIGHT)
    for reply in (asked, speak(client, DEV)):
        assert (reply.status_code, reply.headers.get(ALLOWED)) == (403, None)
        assert "--allow-origin" in reply.text


@pytest.mark.parametrize(
    ("name", "admitted", "refused"),
    [
        (f"{DEV}/", [DEV], [f"{DEV}0", "https://localhost:3000", "http://localhost", "null"]),
        ("HTTPS://A.example:443", ["https://a.example"], ["https://aXexample", "http://a.example"]),
        ("http://localhost:*", [DEV, "http://localhost"], ["http://localhost.b.example:1"]),
        ("https://*.a.example", ["https://b.a.example"], ["https://ba.example"]),
        ("http://[::1]:8", ["http://[::1]:8"], ["http://1:8"]),
        ("app://obsidian.md", ["app://obsidian.md"], ["app://obsidian.md.b", "http://obsidian.md"]),
        ("chrome-extension://abc", ["chrome-extension://abc"], ["chrome-extension://abcd"]),
        ("safari-web-extension://*", ["safari-web-extension://1A-2B"], [DEV]),
        ("*", [DEV, "null"], []),
    ],
)
def test_only_the_named_origins_reach_the_route_and_the_socket(web, name, admitted, refused):
    client = web(allow_origins=name)
    for origin in admitted:
        for reply in (
            client.options("/v1/audio/speech", headers={"origin": origin} | PREFLIGHT),
            speak(client, origin),
        ):
            assert (reply.status_code, reply.headers[ALLOWED]) == (200, origin)
            assert "access-control-allow-credentials" not in reply.headers
        with client.websocket_connect(SOCKET, headers={"origin": origin}):
            pass
    for origin in refused:
        reply = speak(client, origin)
        assert (reply.status_code, reply.headers.get(ALLOWED)) == (403, None)
        with (
            pytest.raises(WebSocketDisconnect),
            client.websocket_connect(SOCKET, headers={"origin": origin}),
        ):
            pass


@pytest.mark.parametrize(
    "name", ["", "null", "localhost:3000", f"{DEV}/app", "https://*", "http://a*", "a://b c", 5]
)
def test_what_is_no_origin_is_refused(web, name):
    for given in (name, [DEV, name]):
        with pytest.raises(workbench.WorkbenchError, match="origin"):
            web(allow_origins=given)


def test_allowing_everyone_with_no_key_is_warned_of(web, caplog):
    web(allow_origins="*", api_key="key")
    assert not caplog.text
    web(allow_origins="*")
    assert "any web site" in caplog.text


def test_a_mounted_app_lets_the_page_read_its_headers_and_errors(web):
    (outer := FastAPI()).mount("/tts", web(allow_origins=[DEV], api_key="key").app)
    client, path = TestClient(outer), "/tts/v1/audio/speech"
    asked = client.options(path, headers={"origin": DEV} | PREFLIGHT)
    assert "x-stainless-lang" in asked.raise_for_status().headers["access-control-allow-headers"]
    refused, spoken = speak(client, DEV, path), speak(client, DEV, path, authorization="Bearer key")
    assert (refused.status_code, refused.headers[ALLOWED]) == (401, DEV)
    exposed = spoken.headers["access-control-expose-headers"].lower().split(", ")
    assert {name for name in spoken.headers if name.startswith("x-")} - set(exposed) == {
        "x-accel-buffering"
    }
    assert {"retry-after", "x-workbench-ignored"} <= set(exposed)


def test_it_does_not_open_a_loopback_server_to_the_network(web):
    client = TestClient(web(allow_origins=DEV).app, base_url="http://192.0.2.1")
    assert "only on loopback" in speak(client, DEV).text


def test_an_allowed_origin_gets_neither_the_page_nor_the_use_of_its_cookies(serve):
    address = serve(allow_origins=[DEV], api_key="key")
    with httpx.Client(base_url=f"http://{address}") as browser:
        browser.post("/", data={"key": "key"})
        cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    cookies = {"cookie": f"{cookie}; {OWNER['cookie']}"}
    assert post(address, cookies | {"origin": f"http://{address}"}).is_success
    assert post(address, cookies | {"origin": DEV}).status_code == 401
    assert post(address, {"authorization": "Bearer key", "origin": DEV}).is_success
    with connect(f"ws://{address}{SOCKET}?api_key=key", origin=DEV):
        pass
    for path in (SOCKET, "/workbench/live"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://{address}{path}", origin=DEV, additional_headers=cookies)
    for path in ("/", "/config", "/metrics", "/gradio_api/info"):
        reply = httpx.get(f"http://{address}{path}", headers=cookies | {"origin": DEV})
        assert (reply.status_code, reply.headers.get(ALLOWED)) == (403, None), path


def test_a_site_that_points_its_name_at_loopback_is_still_refused(serve):
    address = serve(allow_origins=[DEV])
    host = address.replace("127.0.0.1", "rebound.example")
    assert post(address, {"host": host, "origin": f"http://{host}"}).status_code == 403
    assert post(address, {"origin": DEV}).is_success
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://{address}/workbench/live", origin=DEV, additional_headers=OWNER)
