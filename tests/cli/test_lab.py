import json
import signal
import threading
from urllib.request import urlopen

import pytest

from benchmarks.harness import free_port
from tests.speech_server import speech_server, tone
from workbench import Result


@pytest.mark.slow
def test_bench_records_and_replay_serves_with_no_model(run, start, tmp_path):
    (tmp_path / "in.txt").write_bytes("Café one.\r\n\r\nTwo.\r\n".encode("utf-16"))
    load = ["--prompts", "in.txt", "--requests", 4, "--concurrency", 2]
    figures = json.loads(run("bench", *load, "--json", "-o", "a.wbrun")[0])
    assert figures["x_realtime"] > 0
    assert Result.open(tmp_path / "a.wbrun").runs[0].load.prompts == ("Café one.", "Two.")
    output, log = run("replay", "a.wbrun", "--json", "-o", "a.csv", PYTHONPROFILEIMPORTTIME="1")
    assert (json.loads(output), "numpy" in log, " torch" in log) == (figures, True, False)
    server = start("replay", "a.wbrun", "--port", port := free_port())
    assert f":{port}" in server.stdout.readline().decode()
    with urlopen(f"http://127.0.0.1:{port}/") as reply:
        assert b'id="result"' in reply.read()
    server.send_signal(signal.SIGINT)
    assert server.wait(20) == 0


@pytest.mark.slow
def test_servers_are_compared_and_searched(run):
    with speech_server(lambda _: [0.02, tone(1)]) as server:
        table = run("compare", server.url, server.url, "--requests", 4, WORKBENCH_API_KEY="k")[0]
        assert "First audible audio" in table
        assert server.seen[-1][1]["authorization"] == "Bearer k"
        search = ["--trials", 1, "--trial-s", 1, "--target-ms", 60_000]
        drawn = run("capacity", "--url", server.url, *search)[0]
        assert "It holds at least" in drawn
        assert "█" in drawn


def test_ctrl_c_keeps_what_was_measured(start, tmp_path):
    enough = threading.Event()

    def script(_):
        if len(server.seen) > 3:
            enough.set()
        return [0.02, tone(1)]

    with speech_server(script) as server:
        process = start("bench", "--url", server.url, "--requests", 9999, "-o", "a.wbrun")
        assert enough.wait(60)
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), b"cancelled" in process.stdout.read()) == (130, True)
    assert Result.open(tmp_path / "a.wbrun").figures["requests"] >= 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("bench --rate 1 --concurrency 2", "Give only one"),
        ("bench --burst 3 --model no/such/folder", "open loop"),
        ("bench --sample-rate 8000", "--sample-rate needs --url"),
        ("compare deadline fcfs --extra-body {}", "--extra-body needs a server"),
        ("compare http://127.0.0.1:1 http://127.0.0.1:1 --model m", "--server-model"),
        ("bench -o old.csv", "--force"),
        ("bench --prompts none.txt", "Cannot read"),
        ("bench --url http://127.0.0.1:1 --policy fcfs", "--policy has no effect"),
        ("capacity -o a.yaml", "tuning"),
        ("replay old.csv", "not a recorded run"),
    ],
)
@pytest.mark.slow
def test_refusals(refusal, tmp_path, arguments, words):
    (tmp_path / "old.csv").write_text("old")
    assert words in refusal(*arguments.split())
    assert (tmp_path / "old.csv").read_text() == "old"
