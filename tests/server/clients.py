"""Clients of the page's socket and of the speech route."""

import json
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn
from websockets.sync.client import connect

from benchmarks.harness import free_port
from tests.helpers import wait_until
from workbench.scheduler.records import Departure
from workbench.ui.owner import Owner

OWNER_COOKIE = Owner().cookie.value  # conftest.py gives every server the same token
OWNER, STRANGER = {"cookie": f"owner={OWNER_COOKIE}"}, {}
ASK = {"model": "tts-1", "voice": "alloy", "input": "Hello there.", "response_format": "pcm"}
SPEAK = {"type": "speak", "utterance": 7, "model": "piper", "voice": "en_US-ljspeech-medium"}


@contextmanager
def under_uvicorn(app):
    """Serves an ASGI app as a user would, with none of `launch`'s settings."""
    server = uvicorn.Server(uvicorn.Config(app, port=(port := free_port()), log_config=None))
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    try:
        wait_until(lambda: server.started)
        yield f"127.0.0.1:{port}"
    finally:
        server.should_exit = True
        thread.join(30)


def visit(address, host=None, additional_headers=OWNER, **options):
    """As the owner, unless other headers are given."""
    ip, port = address.split(":")
    line = socket.create_connection((ip, int(port)))
    url = f"ws://{host or ip}:{port}/workbench/live"
    return connect(url, sock=line, additional_headers=additional_headers, **options)


def send(visitor, **message):
    visitor.send(json.dumps(message))


def read_until(visitor, kind, having=lambda message: True):
    """Every message, up to and including the first that matches."""
    seen, until_s = [], time.monotonic() + 240  # frames never stop coming
    while True:
        assert time.monotonic() < until_s, [m for m in seen if m["type"] == "error"]
        raw = visitor.recv(timeout=30)
        seen.append({"type": "audio", "data": raw} if isinstance(raw, bytes) else json.loads(raw))
        if seen[-1]["type"] == kind and having(seen[-1]):
            return seen


def post(address, headers=None, **fields):
    url = f"http://{address}/v1/audio/speech"
    return httpx.post(url, json=ASK | fields, headers=headers, timeout=60)


def streaming(address, headers=None, **fields):
    url = f"http://{address}/v1/audio/speech"
    return httpx.stream("POST", url, json=ASK | fields, headers=headers, timeout=60)


def endings(engine, cursor):
    return [r.reason for r in engine.records(cursor)[0] if isinstance(r, Departure)]
