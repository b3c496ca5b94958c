"""The command, its routes and its page, on two replicas."""

import os
import signal
import subprocess
import sys

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from benchmarks.harness import free_port
from tests.helpers import TEXT, wait_until
from tests.server.clients import post, streaming
from tests.ui.conftest import chromium, open_page  # noqa: F401
from tests.ui.test_page import speak, traces
from workbench.lab.history.query import History


def replica_processes(server):
    children = psutil.Process(server.pid).children(recursive=True)
    return [each for each in children if each.name().startswith("ray::Replica")]


@pytest.fixture(scope="module")
def history_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("history")


@pytest.fixture(scope="module")
def server(history_dir):
    command = [sys.executable, "-m", "workbench", "--history-dir", str(history_dir)]
    command += ["--replicas", "2", "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            assert "TTS Workbench is at" in process.stdout.readline()
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def browser():
    yield from chromium()


@pytest.fixture
def address(server):
    return f"127.0.0.1:{server.args[-1]}"


def test_the_routes_speak_and_count_replicas(address):
    assert len(post(address).content) > 20_000
    health = httpx.get(f"http://{address}/health").json()
    assert (health["replicas"], health["replicas_up"]) == (2, 2)
    metrics = httpx.get(f"http://{address}/metrics").text
    assert 'workbench_replica_up{replica="2"} 1.0' in metrics
    assert 'workbench_requests_total{model="piper",reason="finished"} 1.0' in metrics


def test_a_request_is_kept_on_disk_and_explained_by_its_replicas_steps(address, history_dir):
    labels = {"priority": 2, "tags": {"plan": "paid"}}
    assert post(address, request_id="call", **labels).is_success
    told = httpx.get(f"http://{address}/v1/audio/speech/call/explanation", timeout=30).json()
    history = History.open(history_dir)
    [kept] = wait_until(lambda: [s for s in history.find("call") if s.outcome == "finished"])
    assert (kept.priority, kept.tags) == (*labels.values(),)
    causes = {each["cause"]: each["seconds"] for each in told["causes"]}
    assert sum(causes.values()) == pytest.approx(kept.wait_s, rel=0.05)
    assert causes["own_steps"] > 0


def test_the_page_shows_each_replica_and_the_total(open_page, server, address):  # noqa: F811
    page = open_page()
    total, *cards = (page.locator(".wb-replicas button").nth(index) for index in range(3))
    expect(total).to_contain_text("2 of 2 up")
    speak(page, TEXT)
    page.wait_for_function("played.length > 0")

    def ram_of(card):
        card.click()
        expect(card).to_have_attribute("aria-pressed", "true")
        drawn = f"{traces('memory')}.find((trace) => trace.name === 'process RAM').y.at(-1)"
        return page.evaluate(drawn)

    each = [ram_of(card) for card in cards]
    measured = [process.memory_info().rss / 2**30 for process in replica_processes(server)]
    assert sorted(each) == pytest.approx(sorted(measured), rel=0.1)
    assert ram_of(total) == pytest.approx(sum(each), rel=0.1)

    cards[0].click()
    for process in replica_processes(server):
        process.kill()
    expect(cards[0]).to_contain_text("restarting")
    expect(total).to_contain_text("0 of 2 up")
    assert httpx.get(f"http://{address}/health").status_code == 503
    assert "No replica is up" in post(address).json()["error"]["message"]
    expect(total).to_contain_text("2 of 2 up", timeout=180_000)
    expect(cards[1]).to_contain_text("lost 1×")


def test_ctrl_c_leaves_no_process(server, address):
    children = psutil.Process(server.pid).children(recursive=True)
    with streaming(address, input=TEXT * 100) as response:
        next(chunks := response.iter_bytes())
        os.killpg(server.pid, signal.SIGINT)
        assert server.wait(30) == 0
        del chunks
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))
