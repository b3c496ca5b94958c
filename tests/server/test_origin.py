"""Which networks, proxies and forwarding headers are trusted."""

import asyncio
import dataclasses
import logging
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from starlette.requests import HTTPConnection

import workbench
from tests.server.clients import post, read_until, visit
from workbench.server import access, limits, origin, service
from workbench.server.origin import ForwardedFor, client_address, is_same_origin, parse_proxies

SPACE, TUNNEL = {"gateways": origin.EVERY_ADDRESS}, {"gateways": origin.LOOPBACK}
NAMED = {"proxies": ["127.0.0.1", "10.0.0.0/24"]}


def arrive(peer, headers, kind="http", proxies=(), gateways=()):
    """The connection, as the routes see it. No socket is opened."""
    seen = []

    async def routes(scope, *_):
        seen.append(HTTPConnection(scope))

    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": kind, "client": (peer, 1), "server": ("127.0.0.1", 2), "headers": raw}
    forwarding = ForwardedFor(routes, parse_proxies(proxies), parse_proxies(gateways))
    with ThreadPoolExecutor(1) as pool:  # a browser's tests leave a loop running in this thread
        pool.submit(asyncio.run, forwarding(scope, None, None)).result()
    return seen[0]


@pytest.mark.parametrize(
    ("trust", "peer", "forwarded", "expected"),
    [
        ({}, "127.0.0.1", "11.0.0.2", "127.0.0.1"),
        ({}, "10.0.0.1", "11.0.0.2", "10.0.0.1"),
        ({}, "::ffff:11.0.0.1", "", "11.0.0.1"),
        ({}, "2600:1:2:3:4:5:6:7", "", "2600:1:2:3::"),
        (NAMED, "10.0.1.1", "11.0.0.2", "10.0.1.1"),
        (NAMED, "::ffff:10.0.0.1", "11.0.0.3, 11.0.0.2, 10.0.0.2", "11.0.0.2"),
        (NAMED, "127.0.0.1", "11.0.0.3, 192.168.0.9", "192.168.0.9"),
        (NAMED, "127.0.0.1", "11.0.0.3, nonsense", "127.0.0.1"),
        (NAMED, "127.0.0.1", "", "127.0.0.1"),
        (SPACE, "10.0.0.1", "11.0.0.3, 11.0.0.2, 10.0.0.2", "11.0.0.2"),
        (TUNNEL, "127.0.0.1", "11.0.0.3, 11.0.0.2, 172.31.0.2", "11.0.0.2"),
        (TUNNEL, "192.168.0.9", "11.0.0.2", "192.168.0.9"),
    ],
)
def test_a_visitor_cannot_choose_their_address(trust, peer, forwarded, expected):
    assert client_address(arrive(peer, {"x-forwarded-for": forwarded}, **trust)) == expected


@pytest.mark.parametrize(
    ("options", "is_believed"),
    [({}, False), ({"trusted_proxies": ["127.0.0.1"]}, True), ({"share": True}, True)],
)
def test_a_forwarded_address_gets_its_own_limits_only_from_a_trusted_proxy(
    serve, monkeypatch, options, is_believed
):
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda **_: "https://link.example")
    monkeypatch.setattr(service, "PUBLIC", dataclasses.replace(limits.PUBLIC, period_chars=15))
    address = serve(public=True, **options)
    assert post(address, {"x-forwarded-for": "192.0.2.1"}).is_success
    assert post(address, {"x-forwarded-for": "192.0.2.2"}).is_success is is_believed


@pytest.mark.parametrize(
    "relay",
    [
        {"host": "site.example", "x-forwarded-for": "11.0.0.1"},
        {"host": "127.0.0.1:2", "x-forwarded-host": "site.example"},
    ],
)
def test_a_page_cannot_pass_for_a_proxy_by_setting_headers(relay):
    headers = relay | {"origin": "http://site.example"}
    assert not is_same_origin(arrive("127.0.0.1", headers))
    assert is_same_origin(arrive("127.0.0.1", headers, **NAMED))
    assert is_same_origin(arrive("127.0.0.1", headers, "websocket"))  # where a page can set none
    assert not is_same_origin(arrive("127.0.0.1", relay | {"origin": "http://b.example"}, **NAMED))


@pytest.mark.parametrize("name", ["nginx", "*", "10.0.0.0/99", "", 5])
def test_a_proxy_is_named_by_its_address(piper, name):
    with pytest.raises(workbench.WorkbenchError, match="Bad trusted proxy"):
        workbench.launch(piper, trusted_proxies=[name])


@pytest.mark.parametrize(
    ("options", "is_public"),
    [({}, True), ({"api_key": "k"}, False), ({"trusted_network": True}, False)],
)
def test_beyond_loopback_it_is_public_unless_guarded_or_trusted(
    serve, piper, monkeypatch, caplog, options, is_public
):
    piper.bank.bake("private", "en_US-ljspeech-medium")
    monkeypatch.setattr(access, "is_loopback", lambda _: False)  # tests stay on loopback
    with caplog.at_level(logging.WARNING):
        address, key = serve(**options), {"authorization": "Bearer k"}
    assert ("--trusted-network" in caplog.text) is is_public
    with visit(address, additional_headers=key) as visitor:
        assert read_until(visitor, "hello")[-1]["is_public"] is is_public
    voices = httpx.get(f"http://{address}/v1/audio/voices", headers=key).json()["voices"]
    assert ("private" in [voice["id"] for voice in voices]) is not is_public
