"""A real server that runs short of file handles, or whose engine dies."""

import errno
import os
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from benchmarks.harness import free_port
from tests.helpers import wait_until
from tests.server.clients import SPEAK, post, read_until, send, visit
from workbench.errors import FaultError, WorkbenchError

LIMIT = 1024
# The command, with a thread that harms its process when told to on standard input.
SERVER = f"""
import contextlib, os, resource, runpy, sys, threading
from workbench.scheduler.scheduler import Scheduler

def obey():
    taken = []
    for order in sys.stdin:
        if order == "take every handle\\n":
            with contextlib.suppress(OSError):
                while True:
                    taken.append(os.dup(0))
        elif order == "give them back\\n":
            while taken:
                os.close(taken.pop())
        else:
            Scheduler.plan = lambda *_: 1 / 0
        print("done", flush=True)

resource.setrlimit(resource.RLIMIT_NOFILE, ({LIMIT}, {LIMIT}))
threading.Thread(target=obey, daemon=True).start()
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@contextmanager
def serving(module, log):
    port = free_port()
    command = [sys.executable, "-c", SERVER, module, "--port", str(port), "--device", "cpu"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        log.open("w") as stderr,
        subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=stderr, **options) as child,
    ):

        def tell(order):
            print(order, file=child.stdin)
            assert child.stdout.readline() == "done\n"

        try:
            assert "is at" in child.stdout.readline()
            yield SimpleNamespace(address=f"127.0.0.1:{port}", process=child, tell=tell, log=log)
        finally:
            child.kill()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(before[0], 4 * LIMIT), before[1]))
    with serving("workbench", tmp_path_factory.mktemp("server") / "log") as found:
        yield found
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def health(server):
    return httpx.get(f"http://{server.address}/health", timeout=30, verify=False).json()["status"]


def assert_told_to_wait(reply):
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
    assert "too many connections and files" in reply.json()["error"]["message"]


def assert_recovers(server):
    wait_until(lambda: post(server.address).is_success)
    others = [line for line in server.log.read_text().splitlines() if " id=" not in line]
    assert len(others) <= 2  # one warning a minute, besides each request's line


@pytest.mark.slow
def test_idle_connections_leave_handles_for_the_engine_and_for_health(server):
    host, port = server.address.split(":")
    with visit(server.address, max_queue=None) as page, ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection((host, int(port)), 30))
            for _ in range(LIMIT + 200)
        ]
        assert health(server) == "ok"
        assert psutil.Process(server.process.pid).num_fds() < LIMIT - 64
        assert_told_to_wait(post(server.address))
        with pytest.raises(InvalidStatus, match="429"):
            visit(server.address)
        assert idle[LIMIT].recv(12) == b"HTTP/1.1 429"
        send(page, **SPEAK, text="Those who were here first are still served.")
        assert read_until(page, "ended")[-1]["reason"] == "finished"
    assert_recovers(server)


def test_with_no_handle_at_all_callers_still_get_a_429(server):
    process, port = psutil.Process(server.process.pid), int(server.address.split(":")[1])
    wait_until(lambda: [c.laddr.port for c in process.net_connections()].count(port) == 1)
    server.tell("take every handle")
    try:
        for _ in range(3):
            assert_told_to_wait(post(server.address))
            assert health(server) == "ok"
    finally:
        server.tell("give them back")
    assert_recovers(server)


def assert_exits_when_its_engine_dies(server):
    server.tell("break the engine")
    with pytest.raises(httpx.HTTPError):
        post(server.address).raise_for_status()
    assert server.process.wait(60) == 1
    said = server.log.read_text().partition("workbench: The server cannot go on.")[2]
    assert "ZeroDivisionError" in said.partition("\n")[0]


def test_the_command_exits_with_a_failure_when_its_engine_dies(server):
    assert_exits_when_its_engine_dies(server)  # the last use of this server


@pytest.mark.slow
def test_so_does_a_spaces_app(tmp_path):
    with serving("app", tmp_path / "log") as server:
        assert_exits_when_its_engine_dies(server)


def shortage(number=errno.EMFILE):
    return OSError(number, os.strerror(number))


def wrapped_shortage():
    error = WorkbenchError("Cannot read the voice.")
    error.__cause__ = shortage()
    return error


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    "error",
    [
        shortage(),
        shortage(errno.ENFILE),
        wrapped_shortage(),
        FaultError(f"The request failed in conditioning: {shortage().strerror}."),
    ],
)
def test_a_shortage_inside_a_request_is_a_429(address, piper, monkeypatch, error):
    for name in ("speak", "voices"):
        monkeypatch.setattr(piper, name, failing(error))
    monkeypatch.setattr(piper.bank, "list", failing(error))
    assert_told_to_wait(post(address))
    assert_told_to_wait(httpx.get(f"http://{address}/v1/audio/voices"))
    with visit(address) as page:
        send(page, **SPEAK, text="Hello.")
        assert "Try again soon" in read_until(page, "error")[-1]["message"]
        send(page, type="voices", model="piper")
        assert "Try again soon" in read_until(page, "error")[-1]["message"]


def test_a_socket_that_meets_a_shortage_is_closed_with_try_again_later(address, monkeypatch):
    monkeypatch.setattr("workbench.ui.backend.session.answer_export", failing(shortage()))
    with visit(address) as page:
        send(page, type="export", model="piper", voice="")
        with pytest.raises(ConnectionClosed, match="1013"):
            read_until(page, "profile")


def test_other_failures_keep_their_status(address, piper, monkeypatch):
    assert post(address, voice=shortage().strerror).status_code == 400
    monkeypatch.setattr(piper, "speak", failing(FaultError("The disk failed.")))
    assert post(address).status_code == 500
