"""What is decided before Ray starts. tests/replicas has the rest, on a real Ray."""

import subprocess
import sys

import pytest

import workbench
from benchmarks.harness import free_port
from workbench import WorkbenchError
from workbench.engine.replicas.cluster import ReplicaResources, divide

CPUS, GPUS = {"CPU": 12.0}, {"CPU": 16.0, "GPU": 2.0}


def test_the_default_does_not_import_ray():
    code = "import sys, workbench.engine.engine; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicas": 2}, 'Replicas need Ray.*pip install "ray>='),
        ({"replicas": 0}, "replicas is 0"),
        ({"replicas": "2"}, "replicas is '2'"),
        ({"replicas": 1000}, "at most 64"),
        ({"replicas": 2, "threaded": False}, "Leave out threaded=False"),
        ({"replicas": 2, "device": "cuda:1"}, "CUDA_VISIBLE_DEVICES"),
        ({"replicas": 2, "policy": "fastest"}, "Unknown policy"),
        ({"replicas": 2, "memory": "lots"}, "Bad memory"),
        ({"replicas": 2, "model": "pipr"}, "Unknown model"),
        ({"ray_address": "ray://127.0.0.1:10001"}, "Bad Ray address"),
        ({"ray_address": "127.0.0.1:99999"}, "Bad Ray address"),
        ({"ray_address": f"127.0.0.1:{free_port()}"}, "Ray does not answer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(options, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(WorkbenchError, match=message):
        workbench.Engine(**options)


@pytest.mark.parametrize(
    ("count", "device", "nodes", "own_cores", "expected"),
    [
        (2, None, [CPUS], 12, (2, ReplicaResources(6, 0, 0, 1 / 2))),
        (4, None, [CPUS], 2, (4, ReplicaResources(1, 0, 0, 1 / 4))),
        (2, None, [GPUS], 16, (2, ReplicaResources(8, 0, 1, 1 / 2))),
        (2, "cpu", [GPUS], 16, (2, ReplicaResources(8, 0, 0, 1 / 2))),
        (
            3,
            None,
            [CPUS, CPUS],
            None,
            (3, ReplicaResources(6, 6, 0, 1 / 2)),
        ),  # 8 each would not pack
        (None, None, [CPUS, CPUS], None, (2, ReplicaResources(8, 8, 0, 2 / 3))),
        (None, None, [CPUS, GPUS, GPUS], None, (4, ReplicaResources(8, 8, 1, 1 / 2))),
        (
            5,
            None,
            [{"CPU": 64, "GPU": 1}, {"CPU": 16, "GPU": 4}],
            None,
            (5, ReplicaResources(4, 4, 1, 1 / 16)),
        ),
    ],
)
def test_machines_are_divided_among_replicas(count, device, nodes, own_cores, expected):
    free = {kind: sum(node.get(kind, 0) for node in nodes) for kind in GPUS}
    assert divide(count, device, nodes, free, own_cores) == expected


@pytest.mark.parametrize(
    ("count", "device", "node", "message"),
    [
        (3, None, GPUS, "a GPU, and Ray has 2 free for 3"),
        (1, "cuda", CPUS, "a GPU, and Ray has 0 free for 1"),
        (13, None, CPUS, "a CPU, and Ray has 12 free for 13"),
    ],
)
def test_more_replicas_than_fit_are_refused(count, device, node, message):
    with pytest.raises(WorkbenchError, match=message):
        divide(count, device, [node], node, None)
