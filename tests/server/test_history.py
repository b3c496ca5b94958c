"""What a server keeps on disk, and what the command prints."""

import gc
import subprocess
import sys
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient

import workbench
from benchmarks.harness import free_port
from tests.helpers import wait_until
from tests.server.clients import ASK, post
from tests.server.test_labels import SPEECH
from tests.server.test_request_log import parse
from workbench.lab.history.query import History


def texts_in(folder):
    return [each.text for run in History.open(folder).result().runs for each in run.everyone]


def test_an_app_keeps_lengths_on_disk_until_it_is_dropped(make_toy, home):
    web = TestClient(workbench.create_app(engine := make_toy()))
    assert web.post(SPEECH, json=ASK | {"request_id": "call"}).is_success
    web = None
    wait_until(lambda: gc.collect() >= 0 and engine.recorder.writer is None)
    [kept] = wait_until(lambda: any(home.glob("history/*")) and History.open().find("call"))
    assert kept.chars == len(ASK["input"])
    assert texts_in(home / "history") == [""]


def test_launch_takes_a_folder_and_keeps_text_if_asked(make_toy, home, tmp_path):
    options = {"history_dir": tmp_path / "kept", "history_size": "8MiB", "history_text": True}
    with workbench.launch(engine := make_toy(), port=(port := free_port()), **options):
        assert post(f"127.0.0.1:{port}").is_success
        with pytest.raises(workbench.WorkbenchError, match="other options"):
            workbench.create_app(engine)
    assert texts_in(tmp_path / "kept") == [ASK["input"]]
    assert not (home / "history").exists()


def test_it_can_be_turned_off(make_toy, home):
    web = TestClient(workbench.create_app(engine := make_toy(), history=False))
    assert web.post(SPEECH, json=ASK | {"request_id": "call"}).is_success
    assert History.of(engine).find("call")
    assert not (home / "history").exists()


def test_bad_options_are_refused_before_anything_starts(make_toy):
    engine = make_toy()
    for options, problem in [
        ({"history": "a folder"}, "history_dir"),
        ({"history_text": "no"}, "True or False"),
        ({"history": False, "history_text": True}, "turned off"),
        ({"history_size": "1KiB"}, "history size"),
        ({"history_dir": 7}, "folder"),
    ]:
        for start in (workbench.create_app, workbench.launch):
            with pytest.raises(workbench.WorkbenchError, match=problem):
                start(engine, **options)
    assert engine.recorder.writer is None


def test_no_server_of_these_tests_writes_to_the_users_folder(address, piper, tmp_path_factory):
    assert piper.recorder.writer.path.is_relative_to(tmp_path_factory.getbasetemp())


@contextmanager
def command(*arguments):
    """Nothing reads its standard error until it has stopped."""
    port, pipes = free_port(), dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    words = [sys.executable, "-m", "workbench", "--port", str(port), "--device", "cpu", *arguments]
    with subprocess.Popen(words, text=True, **pipes) as server:
        try:
            assert "is at" in server.stdout.readline()
            yield server, f"127.0.0.1:{port}"
            server.terminate()
            assert server.wait(10) == 0
            server.log = server.stderr.read()
        finally:
            server.kill()


@pytest.mark.slow
@pytest.mark.parametrize("page", ["--page", "--no-page"])
def test_the_command_prints_a_line_and_keeps_the_history(page, tmp_path):
    with command(page, "--history-dir", str(tmp_path), "--history-text") as (server, address):
        request_id = post(address).headers["x-request-id"]
    [line] = server.log.splitlines()
    _day, _time, fields = line.split(" ", 2)
    assert parse(fields)["id"] == History.open(tmp_path).find()[0].id == request_id
    assert texts_in(tmp_path) == [ASK["input"]]


@pytest.mark.slow
def test_the_command_can_do_neither(home):
    with command("--no-page", "--no-history", "--no-log-requests") as (server, address):
        assert post(address).is_success
    assert (server.log, (home / "history").exists()) == ("", False)


@pytest.mark.slow
def test_the_command_speaks_and_stops_although_nobody_reads_its_log():
    tags = dict.fromkeys("abcdefgh", "é" * 100)  # 5 KB a line, and a pipe holds 64
    with command("--no-page") as (server, address):
        for _ in range(30):
            assert post(address, tags=tags).is_success
        assert post(address, input="Hello 你好 there.").is_success  # which logs a warning
    assert 5 < len(server.log.splitlines()) < 30
