import pytest
from fastapi import FastAPI

from tests.server.clients import ASK, under_uvicorn

CALL = """async ([address, body]) => {
  const opens = (path) => new Promise((resolve) => {
    const socket = new WebSocket(`ws://${address}${path}`);
    socket.onopen = () => resolve(true);
    socket.onerror = () => resolve(false);
  });
  const headers = { "content-type": "application/json", authorization: "Bearer any" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  const reply = await fetch(`http://${address}/v1/audio/speech`, options).catch(() => null);
  return {
    ignored: reply && reply.headers.get("x-workbench-ignored"),
    hasAudio: Boolean(reply && (await reply.arrayBuffer()).byteLength > 9999),
    socket: await opens("/v1/audio/speech/stream"),
    pageSocket: await opens("/workbench/live"),
  };
}"""


@pytest.mark.slow
def test_a_browser_lets_only_an_allowed_page_call_the_api(browser, serve):
    with under_uvicorn(FastAPI()) as site, browser.new_page() as page:
        address, found = serve(allow_origins=f"http://{site}"), []
        for host in (site, site.replace("127.0.0.1", "localhost")):
            page.goto(f"http://{host}/")
            found.append(page.evaluate(CALL, [address, ASK | {"backend": "piper"}]))
    assert found == [
        {"ignored": "backend", "hasAudio": True, "socket": True, "pageSocket": False},
        {"ignored": None, "hasAudio": False, "socket": False, "pageSocket": False},
    ]
