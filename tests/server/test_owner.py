"""Only the token makes an owner."""

import base64
import io
import json
import logging
import re
import zipfile
from contextlib import contextmanager

import httpx
import pytest
from websockets.sync.client import connect

import workbench
from benchmarks.harness import free_port
from tests.server.clients import OWNER, post, read_until, send
from tests.speech_server import speech_server, tone
from tests.ui.hosts import nginx
from workbench.ui.owner import TOKEN_VARIABLE


@pytest.fixture
def launch(piper, monkeypatch):
    """With a random token, as users have."""
    monkeypatch.delenv(TOKEN_VARIABLE)
    return lambda port=None, **options: workbench.launch(piper, port=port or free_port(), **options)


@contextmanager
def line_of(web, url):
    """The page's socket over plain HTTP, which any proxy passes."""
    with web.stream("POST", f"{url}workbench/live") as reply:
        yield reply.iter_lines()


def is_owner(web, url):
    with line_of(web, url) as lines:
        return '"is_owner":true' in next(lines)


def test_the_link_makes_an_owner_and_a_request_from_loopback_does_not(launch, caplog):
    with launch() as app, httpx.Client() as web, caplog.at_level(logging.DEBUG):
        token = app.owner_url.removeprefix(f"{app.url}?token=")
        assert "?" not in app.url
        assert not is_owner(web, app.url)
        assert post(app.url.split("/")[2]).is_success
        for wrong in ("", token[:-1], "é"):
            assert "set-cookie" not in web.get(app.url, params={"token": wrong}).headers
        reply = web.get(f"{app.owner_url}&__theme=dark")
        assert (reply.status_code, reply.headers["location"]) == (303, "./?__theme=dark")
        assert all("HttpOnly" in cookie for cookie in reply.headers.get_list("set-cookie"))
        assert is_owner(web, app.url)
        assert token not in f"{app!r} {reply.headers} {web.get(app.url).text}"
    ours = [record for record in caplog.records if not record.name.startswith("http")]
    assert token not in " ".join(record.getMessage() for record in ours)


def test_two_servers_on_one_host_keep_their_own_owners(launch):
    with launch() as one, launch() as other, httpx.Client() as web:
        web.get(one.owner_url)
        assert (is_owner(web, one.url), is_owner(web, other.url)) == (True, False)
        web.get(other.owner_url)
        assert (is_owner(web, one.url), is_owner(web, other.url)) == (True, True)


def test_a_restart_ends_the_old_token_and_cookies_do_not_pile_up(launch):
    port = free_port()
    with httpx.Client() as web:
        with launch(port) as old:
            web.get(old.owner_url)
        count = len(web.cookies.jar)
        with launch(port) as new:
            web.get(old.owner_url)
            assert not is_owner(web, new.url)
            web.get(new.owner_url)
            assert is_owner(web, new.url)
        assert len(web.cookies.jar) == count


def test_neither_the_key_nor_the_token_stands_in_for_the_other(launch):
    with launch(api_key="k") as app, httpx.Client(follow_redirects=True) as web:
        web.post(app.url, data={"key": "k"})
        assert not is_owner(web, app.url)
        web.cookies.clear()
        assert web.get(app.owner_url).status_code == 401
        web.post(app.url, data={"key": "k"})
        assert is_owner(web, app.url)


def test_a_page_of_another_origin_cannot_borrow_the_owners_cookie(serve):
    url = f"ws://{(address := serve(api_key='k'))}/workbench/live?api_key=k"
    for origin, expected in [(f"http://{address}", True), ("http://127.0.0.1:1", False)]:
        with connect(url, origin=origin, additional_headers=OWNER) as page:
            assert read_until(page, "hello")[-1]["is_owner"] is expected


def run_lab(web, url, target):
    """Runs the lab over the plain HTTP socket, and returns its result or its failure."""
    load = {"requests": 1, "warm_up": 0}
    start = {"type": "lab start", "task": "bench", "model": "piper", "load": load}
    with web.stream("POST", f"{url}workbench/live") as line:
        address = f"{url}workbench/live/{line.headers['x-line']}"
        web.post(address, json=start | {"server": {"url": target}})
        messages = (json.loads(text.removeprefix("data: ")) for text in line.iter_lines() if text)
        return next(each for each in messages if each["type"] in ("lab failed", "lab result"))


def test_behind_a_proxy_that_sets_no_header_only_the_token_lets_a_script_aim_the_lab(
    launch, tmp_path
):
    with (
        launch() as app,
        nginx(app.url.split("/")[2], tmp_path) as proxy,
        speech_server(lambda _: [tone(0.1)]) as target,
        httpx.Client(timeout=60) as web,
    ):
        url = f"http://{proxy}/plain/proxy/"
        assert post(f"{proxy}/plain/proxy").is_success
        assert "?token=" in run_lab(web, url, target.url)["message"]
        assert target.seen == []
        web.get(app.owner_url.replace(app.url, url))
        assert run_lab(web, url, target.url)["type"] == "lab result"
        assert target.seen


def test_no_secret_is_in_what_the_owner_exports_or_sends_to_another_server(launch):
    with launch() as app, speech_server(lambda _: [tone(0.1)]) as target, httpx.Client() as web:
        web.get(app.owner_url)
        cookie = next(iter(web.cookies.jar)).value
        address, token = app.url.split("/")[2], app.owner_url.partition("token=")[2]
        url, headers = f"ws://{address}/workbench/live?token={token}", {"cookie": f"a={cookie}"}
        with connect(url, additional_headers=headers, max_size=None) as page:
            start = {"task": "bench", "model": "piper", "load": {"requests": 1, "warm_up": 0}}
            send(page, type="lab start", **start, server={"url": target.url})
            seen = read_until(page, "lab result")
            files = []
            for suffix in (".trace.json", ".csv", ".html", ".wbrun"):
                send(page, type="lab export", suffix=suffix)
                files.append(base64.b64decode(read_until(page, "lab file")[-1]["data"]))
        with zipfile.ZipFile(io.BytesIO(files.pop())) as run:
            files += map(run.read, run.namelist())
        sent = [(path, dict(headers), body) for path, headers, body in target.seen]
        everything = f"{seen} {files} {sent} {web.get(f'{app.url}metrics').text}"
    assert target.url in everything
    assert (token in everything, cookie in everything) == (False, False)


def test_a_saved_notebook_holds_only_a_token_that_ends_with_its_server(launch, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "a-token-that-lasts")
    port = free_port()
    with launch(port) as app, httpx.Client() as web:
        saved = app._repr_html_()
        assert "a-token-that-lasts" not in saved
        web.get(link := re.search('href="(.*?)"', saved)[1])
        assert is_owner(web, app.url)
    with launch(port) as app, httpx.Client() as web:
        web.get(link)
        assert not is_owner(web, app.url)


def test_a_public_server_has_no_owners_link(launch):
    with launch(public=True) as app:
        assert app.owner_url == app.url
        assert "token" not in app._repr_html_()


@pytest.mark.parametrize("token", ["short", "long enough, but with spaces"])
def test_a_chosen_token_must_be_long_and_fit_in_a_link(launch, monkeypatch, token):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    with pytest.raises(workbench.WorkbenchError, match=TOKEN_VARIABLE):
        launch()
