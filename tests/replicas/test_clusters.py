"""Starting and joining Ray, and leaving it."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import workbench
from benchmarks.harness import free_port
from tests.helpers import TEXT, wait_until
from tests.replicas.helpers import loads
from workbench import WorkbenchError


def ray_processes():
    ours = psutil.Process().children(recursive=True)
    every = psutil.process_iter(["name"])  # which passes over those that end meanwhile
    return [each for each in every if each in ours and each.info["name"].startswith(("ray", "gcs"))]


@pytest.fixture
def cluster(tmp_path_factory):
    """Two nodes of one CPU each, as `ray start` makes them."""
    port, folder = free_port(), tmp_path_factory.mktemp("r")
    start = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1"]
    start += ["--disable-usage-stats", "--object-store-memory=100000000"]
    head = ["--head", f"--port={port}", "--include-dashboard=false"]
    env = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    nodes = []
    try:
        for more in (head, [f"--address=127.0.0.1:{port}"]):
            log = folder / f"{len(nodes)}.log"
            with log.open("w") as file:
                command = [*start, *more, "--node-ip-address=127.0.0.2"]
                nodes.append(subprocess.Popen(command, env=env, stdout=file, cwd=folder))
            wait_until(lambda log=log: "runtime started" in log.read_text(), timeout_s=120)
        yield f"127.0.0.2:{port}"
    finally:
        for node in reversed(nodes):
            node.terminate()
            node.wait()


def test_a_running_cluster_is_joined_and_left_as_it_was(cluster):
    with pytest.raises(WorkbenchError, match="Ray has 2 free for 3"):
        workbench.Engine("piper", replicas=3, ray_address=cluster)
    for _ in range(2):  # the second needs the CPUs that the first gave back
        with workbench.Engine("piper", ray_address=cluster) as engine:
            assert loads(engine) == [0, 0]
            homes = {psutil.Process(each.pid).ppid() for each in engine.snapshot().replicas}
            assert len(homes) == 2
            assert engine.speak(TEXT).result().duration_s > 3
            with pytest.raises(WorkbenchError, match="different Ray cluster"):
                workbench.Engine("piper", replicas=1)


def test_a_start_that_fails_gives_the_replicas_error_and_leaves_nothing():
    with pytest.raises(WorkbenchError, match="piper cannot serve one request"):
        workbench.Engine("piper", replicas=1, memory="100MiB")
    assert not ray_processes()


def test_a_dropped_engine_takes_its_ray_along():
    engine = workbench.Engine("piper", replicas=1)
    speech = engine.speak(TEXT)
    del engine
    assert ray_processes()
    assert speech.result().duration_s > 3
    gc.collect()
    wait_until(lambda: not ray_processes())
