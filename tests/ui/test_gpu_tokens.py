"""Whose token pays for a call to a ZeroGPU Space's GPU.

The GPU here only notes the token. `test_zero_gpu.py` follows one through the `spaces` package.
"""

import base64
import json
import shutil
import subprocess
import time

import httpx
import pytest
from playwright.sync_api import expect

from benchmarks.harness import free_port
from tests.helpers import need
from tests.server.clients import SPEAK, post, read_until, send, visit
from tests.ui.conftest import chromium_path
from tests.ui.hosts import nginx
from tests.ui.test_page import speak
from workbench.errors import WorkbenchError
from workbench.ui.zerogpu import service, tokens
from workbench.ui.zerogpu import space as zero_gpu

# Stand-ins on loopback for the Hub's page, and for the Space's proxy, which makes the token.
HUB_AND_PROXY = """
ssl_certificate cert.pem; ssl_certificate_key key.pem;
server {
  listen 127.0.0.1:SECURE ssl; server_name huggingface.co;
  default_type text/html;
  return 200 '<script>
    let count = 0;
    addEventListener("message", ({ data, source, origin, ports }) => {
      if (data === "supports-zerogpu-headers") source.postMessage(data, origin);
      if (data === "zerogpu-headers")
        ports[0].postMessage({ "X-ZeroGPU-Token": "signed " + ++count, "X-Other": "unwanted" });
    });
  </script><iframe src="https://test.hf.space/" width=1400 height=860></iframe>';
}
server {
  listen 127.0.0.1:SECURE ssl; server_name test.hf.space;
  location / {
    proxy_pass http://BACK/;
    proxy_http_version 1.1;
    proxy_set_header Host $http_host;
    proxy_set_header Upgrade $http_upgrade;
    proxy_set_header Connection "upgrade";
    proxy_set_header X-IP-Token "$request_method $http_x_zerogpu_token$http_x_other";
  }
}
"""


@pytest.fixture
def space(serve, monkeypatch):
    """Its address, and the token of each call to the GPU."""
    payers = []

    def gpu(call, token):
        payers.append(token)
        yield WorkbenchError(f"The GPU got: {call.text}")

    monkeypatch.setenv("SPACE_ID", "someone/workbench")
    monkeypatch.setattr(zero_gpu, "is_zero_gpu", lambda: True)
    monkeypatch.setattr(zero_gpu, "connect", lambda _: gpu)
    monkeypatch.setattr(service.ZeroGpuService, "uses_gpu", lambda *_: True)
    monkeypatch.setattr(service, "CATALOG", {})  # so nothing is downloaded
    return serve(), payers


def test_the_token_is_fetched_after_the_text_and_a_ticket_works_once(space, monkeypatch):
    address, payers = space
    with visit(address, additional_headers={"x-ip-token": "old"}) as page:
        send(page, **SPEAK)
        send(page, type="text", text="Slowly ")
        typing = read_until(page, "progress") + read_until(page, "frame")
        assert "gpu ticket" not in [message["type"] for message in typing]
        send(page, type="text", text="typed.", last=True)
        url = f"http://{address}/workbench/gpu/{read_until(page, 'gpu ticket')[-1]['ticket']}"
        replies = [httpx.post(url, headers={"x-ip-token": token}) for token in ("new", "again")]
        assert [reply.status_code for reply in replies] == [204, 404]
        assert "Slowly typed." in read_until(page, "error")[-1]["message"]
        monkeypatch.setattr(tokens, "ANSWER_S", 0.01)
        send(page, **SPEAK, text="The page does not answer.")
        read_until(page, "error")
    assert payers == ["new", "old"]


def token_that_expires(in_s):
    claims = json.dumps({"exp": int(time.time()) + in_s}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.signature"


def test_no_call_is_made_with_a_token_that_has_expired(space, monkeypatch):
    address, payers = space
    expired, valid = token_that_expires(-1), token_that_expires(3600)
    monkeypatch.setattr(tokens, "ANSWER_S", 0.01)
    with visit(address, additional_headers={"x-ip-token": expired}) as page:
        send(page, **SPEAK, text="The page does not answer.")
        read_until(page, "error")
    unreadable = ["no dots", "a.!.c", "a.e30.c", "a.W10.c"]
    for token in (expired, valid, *unreadable):
        post(address, {"x-ip-token": token})
    assert payers == [None, None, valid, *unreadable]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "expected"),
    [("huggingface.co", ["POST signed 1", "POST signed 2"]), ("test.hf.space", ["POST", "POST"])],
    ids=["framed", "alone"],
)
def test_the_page_asks_its_parent_frame_before_each_call(browser, space, tmp_path, host, expected):
    address, payers = space
    openssl, port = need(shutil.which("openssl"), "openssl"), free_port()
    certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run([openssl, *certify.split()], cwd=tmp_path, check=True, capture_output=True)
    # Gradio's script looks at the hosts' names. Every name leads to our nginx, and nowhere else.
    flags = [f"--host-resolver-rules=MAP * 127.0.0.1:{port}", "--no-proxy-server", "--disable-quic"]
    with (
        nginx(address, tmp_path, HUB_AND_PROXY.replace("SECURE", str(port))),
        browser.browser_type.launch(executable_path=chromium_path(), args=flags) as own,
    ):
        page = own.new_page(ignore_https_errors=True)
        page.goto(f"https://{host}/")
        frame = page.frames[-1]
        for text in ("One.", "Two."):
            expect(frame.get_by_role("button", name="Speak")).to_be_enabled()
            speak(frame, text)
            expect(frame.get_by_text(f"The GPU got: {text}")).to_be_visible()
    assert [payer.strip() for payer in payers] == expected
