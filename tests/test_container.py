import os
import subprocess
import sys

import pytest

from workbench import container


@pytest.mark.parametrize(
    ("line", "files", "given", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, None, 2),
        ("0::/", {"cpu.max": "20000 100000"}, None, 1),
        ("0::/", {"cpu.max": "max 100000"}, "3", 3),
        ("0::/", {}, "many", 64),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": 800, "cpu/cpu.cfs_period_us": 100}, "9", 8),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, None, 64),
    ],
)
def test_cores_follow_the_quota(tmp_path, monkeypatch, line, files, given, cores):
    for name, content in {"membership": line, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(container, "_CGROUPS", tmp_path)
    monkeypatch.setattr(container, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setenv("CPU_CORES", given or "")
    assert container.usable_cores() == cores


@pytest.mark.slow
def test_steps_run_on_as_many_threads_as_the_quota_has_cores():
    program = """
import torch, workbench
torch.set_num_threads(4)
engine = workbench.Engine("piper")
with engine.listening(lambda _: print(torch.get_num_threads())):
    engine.speak("Hello.").result()
"""
    environment = os.environ | {"CPU_CORES": "1"}
    assert {*subprocess.check_output([sys.executable, "-c", program], env=environment).split()} == {
        b"1"
    }
