import json
import shutil
import signal
import socket
import subprocess
import sys
import wave
from urllib.request import urlopen

import psutil
import pytest

from benchmarks.harness import free_port
from tests.fake_hub import PIPER, FakeHub
from tests.helpers import TEXT, wait_until


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "workbench", "--help"],
        ["-m", "workbench", "say", "--help"],
        ["-c", "import typer, workbench; workbench.plugins, workbench.from_function"],
    ],
)
def test_help_and_the_package_import_neither_torch_nor_gradio(arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "gradio"}


@pytest.mark.usefixtures("voice_files")  # or its connection to the hub would still be open
def test_the_app_serves_on_loopback_and_stops_on_ctrl_c(start):
    port = free_port()
    process = start("--port", port)
    assert f"http://127.0.0.1:{port}" in process.stdout.readline().decode()
    with urlopen(f"http://127.0.0.1:{port}/health") as reply:
        assert json.load(reply)["status"] == "ok"
    sockets = psutil.Process(process.pid).net_connections()
    assert {end.ip for s in sockets for end in (s.laddr, s.raddr) if end} == {"127.0.0.1"}
    process.send_signal(signal.SIGINT)
    assert (process.wait(20), process.stderr.read()) == (0, b"")


@pytest.mark.slow
def test_say_takes_words_a_file_or_standard_input(run, tmp_path):
    (tmp_path / "in.txt").write_text(TEXT)
    report = json.loads(run("say", TEXT, "-o", "a.wav", "--seed", 1, "--json")[0])
    run("say", "--file", "in.txt", "-o", "b.wav", "--seed", 1)
    run("say", "-o", "c.wav", "--seed", 1, stdin=TEXT.encode())
    for name in ("a.wav", "b.wav", "c.wav"):
        with wave.open(str(tmp_path / name)) as clip:
            assert clip.getnframes() / clip.getframerate() == pytest.approx(report["audio_s"])


@pytest.mark.slow
def test_say_refuses_an_unknown_voice_in_a_book_before_it_starts(refusal):
    book = f"{TEXT} " * 3000 + "[voice:nobody] The end."
    assert "Unknown voice 'nobody'" in refusal("say", "-o", "book.wav", stdin=book.encode())


@pytest.mark.slow
def test_say_reports_progress_on_a_long_text(run):
    log = run("say", f"{TEXT} " * 12, "--speed", 4, "-o", "long.mp3")[1]
    assert "Speaking: 50%" in log


@pytest.mark.parametrize(
    "stop",
    [
        signal.SIGTERM,
        *(pytest.param(s, marks=pytest.mark.slow) for s in (signal.SIGINT, signal.SIGHUP)),
    ],
)
def test_an_interrupted_say_leaves_the_old_file(start, tmp_path, stop):
    (tmp_path / "out.wav").write_bytes(b"old")
    process = start("say", f"{TEXT} " * 500, "-o", "out.wav")
    wait_until(lambda: any(path.stat().st_size > 1e5 for path in tmp_path.iterdir()), 90)
    process.send_signal(stop)
    assert process.wait(20) != 0
    assert b"Traceback" not in process.stderr.read()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("out.wav", b"old")]


@pytest.mark.slow
def test_models_and_their_voices_are_listed(run):
    assert "not yet run on a GPU" in json.loads(run("models", "--json")[0])[0]["verified"]
    assert "piper" in run("models")[0]
    assert "en_GB-cori-high" in run("voices", "list")[0]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["say", "Hi"], "-o FILE"),
        (["say", "-f", "a.srt", "-o", "a.srt"], "read and written"),
        (["say", "-o", "a.wav"], "empty"),
        (["say", "Hi", "-o", "a.txt"], "audio format"),
        (["say", "--file", "none.txt", "-o", "a.wav"], "Cannot read 'none.txt'"),
        (["say", "Hi", "-o", "a.wav", "--voice", "ljspeech"], "Nearest: en_US-ljspeech"),
        (["--model", "pyper", "say", "Hi"], "Put it after"),
        (["voices", "list", "--model", "pyper"], "Unknown model 'pyper'"),
    ],
)
def test_a_mistake_gets_one_line(refusal, arguments, complaint):
    assert complaint in refusal(*arguments)


def test_a_taken_port_gets_one_line(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal("--port", taken.getsockname()[1])


def test_a_failed_download_gets_one_line(refusal, tmp_path):
    with FakeHub() as hub:
        hub.publish(PIPER, {"voices.json": {}})
        hub.gated.add(PIPER)
        assert "is gated" in refusal("say", "Hi", "-o", "a.wav", **hub.environment(tmp_path / "a"))


def test_a_corrupt_model_gets_one_line(refusal, tmp_path, voice_files):
    (tmp_path / "v.onnx").write_bytes(voice_files[0].read_bytes()[:100_000])
    shutil.copy(voice_files[1], tmp_path / "v.onnx.json")
    assert "v.onnx' is corrupt" in refusal("say", "Hi", "-o", "a.wav", "--model", "v.onnx")


def test_a_dry_run_prints_the_words_and_loads_no_model(run, tmp_path):
    (tmp_path / "words.txt").write_text("SQL = sequel\r\n", encoding="utf-16")
    arguments = ["say", "--dry-run", "--dictionary", "words.txt"]
    output, log = run(*arguments, stdin=b"SQL is \x805. Dr. Li pays.", PYTHONPROFILEIMPORTTIME="1")
    assert output == "sequel is five euros.\nDoctor Li pays.\n"
    assert "workbench.text" in log
    assert "torch" not in log
    assert (
        run("say", "--dry-run", "--voice", "de_DE-thorsten-medium", "3,5")[0] == "drei Komma fünf\n"
    )
    assert json.loads(run("say", "--dry-run", "--no-normalize", "--json", "$5")[0]) == ["$5"]


def test_say_writes_subtitles_and_warns_of_what_it_skips(run, tmp_path):
    log = run("say", "Pay $5 to 李 today.", "-o", "a.wav", "--subtitles", "a.vtt")[1]
    assert "workbench: warning: Skipped some Han" in log
    assert "Pay $5 to today." in (tmp_path / "a.vtt").read_text()


def test_accents_survive_an_ascii_locale(run):
    assert run("say", "--dry-run", "café", LC_ALL="C", PYTHONUTF8="0")[0] == "café\n"
