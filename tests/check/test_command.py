"""The whole command, in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.helpers import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
ABSENT = """anywidget fastapi fastapi_offline gradio IPython pandas plotly prometheus_client ray
starlette traitlets transformers triton uvicorn vllm websockets""".split()


@pytest.fixture
def check(tmp_path):
    """Start the command. Its processes first run `code`."""

    def start(*arguments, code="", **environment):
        (tmp_path / "sitecustomize.py").write_text(code)
        (tmp_path / "temp").mkdir(exist_ok=True)
        paths = os.pathsep.join([str(tmp_path), os.getcwd()])
        return subprocess.Popen(
            [sys.executable, "-m", "workbench", "check", "--device", "cpu", *arguments],
            env=os.environ | {"PYTHONPATH": paths, "TMPDIR": str(tmp_path / "temp")} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def finish(process, status=0):
    output, log = process.communicate()
    assert process.returncode == status, output + log
    return output


def test_it_needs_no_network_no_cache_and_no_gradio(check, tmp_path):
    code = f"""import sys
sys.modules.update(dict.fromkeys({ABSENT}))
def refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        open({str(tmp_path / "connected")!r}, "w").close()
        raise OSError("no network")
sys.addaudithook(refuse)"""
    folders = {"HF_HUB_CACHE": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    report = json.loads(finish(check("--json", "--minutes", "14", code=code, **folders)))
    assert (report["failed"], report["skipped"], report["verified"]) == ([], ["listening"], None)
    assert (report["speed"]["model"], report["speed"]["is_noise"]) == ("qwen3-tts", True)
    assert (report["machine"]["triton"], report["memory"]["kind"]) == (None, "ram")
    assert not (tmp_path / "connected").exists()


def test_weights_that_are_not_here_are_not_downloaded(check, fake_hub):
    text = finish(check("piper"))
    assert "Skipped: speed, memory, listening." in text
    assert "Get them with `workbench say Hello --model piper" in text
    assert not fake_hub.requests


def test_piper_is_verified_until_it_fails(check, piper, word_error_rate, home):
    assert "piper is now verified on this machine" in finish(check("piper"))
    assert len(list((home / "verified").iterdir())) == 1
    backwards = """from workbench.models.families.piper.phonemes import _BuiltInPhonemizer as P
call = P.__call__
P.__call__ = lambda *given: (found := call(*given), found.ids.reverse())[0]"""
    assert "**Failed: listening.**" in finish(check("piper", code=backwards), status=1)
    assert not list((home / "verified").iterdir())


@pytest.mark.parametrize(
    ("arguments", "error"),
    [(["pipr"], "Nearest: piper"), (["--dtype", "int4"], "Unknown dtype")],
)
def test_a_bad_argument_is_one_line(check, arguments, error):
    process = check(*arguments)
    output, log = process.communicate()
    assert (process.returncode, output, len(log.splitlines())) == (2, "", 1)
    assert error in log


def test_ctrl_c_ends_it_and_its_workers_at_once(check, tmp_path):
    process = check()
    wait_until(lambda: list(tmp_path.glob("temp/workbench-check-*/*")), timeout_s=200)
    workers, start_s = psutil.Process(process.pid).children(), time.monotonic()
    process.send_signal(signal.SIGINT)
    output, log = process.communicate()
    assert time.monotonic() - start_s < 3
    assert (process.returncode, output, "Traceback" in log) == (130, "", False)
    assert workers
    assert not psutil.wait_procs(workers, timeout=2)[1]
    assert not list(tmp_path.glob("temp/workbench-check-*"))
