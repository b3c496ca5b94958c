"""The report's text, and the record of a verified model."""

import json

import pytest

from workbench.check import run, verified
from workbench.check.markdown import to_markdown, without_private
from workbench.check.report import Listening, Memory, Parity, Report
from workbench.cli.models import models
from workbench.lab.hardware import cpu_name


@pytest.fixture
def passed(machine):
    heard = Listening(voice="ann", words=100, word_error_rate=0.02).ended("passed")
    return Report(machine=machine.model_copy(update={"device_name": cpu_name()}), listening=heard)


def note(model="piper", dtype="float32"):
    return verified.verified_note(model, "cpu", dtype)


def test_skipped_is_not_passed(machine):
    rows = [Parity(family="piper", dtype="float32").ended("skipped", "It needs onnx.")]
    report = Report(machine=machine, parity=rows, memory=Memory(kind="ram").ended("failed"))
    text = to_markdown(report)
    assert (
        "**Failed: memory.** 0 checks passed. Skipped: piper in float32, speed, listening" in text
    )
    assert "- piper: It needs onnx." in text
    assert "## RAM: FAILED" in text
    assert "GPU" not in text
    data = json.loads(report.model_dump_json())
    assert (data["format"], data["failed"]) == (1, ["memory"])


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("Cannot read '/home/ann lee/models/a.onnx'.", "Cannot read '…/a.onnx'."),
        ("No /scratch/ann/lib.so (x)", "No …/lib.so (x)"),
        (r"No C:\Users\ann\a.onnx", "No …/a.onnx"),
        ("Bad token hf_abcdefghijklmnop\x1b[2J", "Bad token hf_… [2J"),
        ("Qwen/Qwen3-TTS at decoder/paged.py:3", "Qwen/Qwen3-TTS at decoder/paged.py:3"),
    ],
)
def test_nothing_private_is_printed(machine, monkeypatch, given, shown):
    monkeypatch.setenv("HOME", "/home/ann lee")
    report = Report(machine=machine, listening=Listening().ended("failed", given))
    assert without_private(report).listening.reason == shown


def test_a_pass_is_remembered_a_skip_changes_nothing_and_a_failure_forgets(passed, capsys):
    skipped = Report(machine=passed.machine)
    run._record(skipped, "piper", print)
    assert (note(), skipped.verified) == ("", None)
    run._record(passed, "piper", print)
    run._record(skipped, "piper", print)
    assert (passed.verified, "2% word errors in the voice ann" in note()) == ("piper", True)
    models(as_json=True)
    listed = json.loads(capsys.readouterr().out)
    assert [each["name"] for each in listed if each["verified_here"] == [note()]] == ["piper"]
    passed.memory.ended("failed")
    run._record(passed, "piper", print)
    assert note() == ""


def test_a_record_is_for_one_model_source_device_dtype_and_version(passed, monkeypatch):
    run._record(passed, "piper", print)
    assert note()
    assert note("kokoro") == note(dtype="bfloat16") == ""
    others = {"VERSION": "0", "source_of": str, "cpu_name": str, "_device_name": str}
    for name, other in others.items():
        with monkeypatch.context() as patch:
            patch.setattr(verified, name, other)
            assert note() == ""


@pytest.mark.parametrize(
    "damage", [(b"{", b""), (b'"format": 1', b'"format": 2'), (b"ann", b"\xff")]
)
def test_a_damaged_record_is_ignored(passed, home, damage):
    run._record(passed, "piper", print)
    [path] = (home / "verified").iterdir()
    path.write_bytes(path.read_bytes().replace(*damage))
    assert note() == ""


def test_a_record_that_cannot_be_written_is_not_claimed(passed, home):
    (home / "verified").touch()
    run._record(passed, "piper", (said := []).append)
    assert (passed.verified, note()) == (None, "")
    assert "Cannot write" in said[0]
