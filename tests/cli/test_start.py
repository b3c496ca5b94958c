"""The server's start leaves out slow work that it has no use for."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

from benchmarks.harness import free_port
from workbench.models.loading.onnx_file import OnnxFile

SERVE = """
import gc, json, sys
from urllib.request import urlopen

stubs, passes = [], []
sys.addaudithook(lambda kind, a: kind == "open" and str(a[0]).endswith(".pyi") and stubs.append(1))

def count(*_):
    if "gradio" in sys.modules and not hasattr(sys.modules["gradio"], "__all__"):
        passes.append(1)

def report():
    from workbench.models.kernels import winograd

    found = {
        "page": b"gradio_config" in urlopen(f"http://127.0.0.1:{sys.argv[2]}/").read(),
        "imported": sorted({"ml_dtypes", "onnx", "rfc3987_syntax"} & {*sys.modules}),
        "stubs": len(stubs),
        "collections": len(passes),
        "collects_now": gc.isenabled(),
        "warms_up_as_needed": bool(warm_ups) != bool(winograd.library()),
    }
    print(json.dumps(found))
    raise SystemExit

def note(frame, *_):
    if frame.f_code.co_name == "warm_up_cpu":
        warm_ups.append(1)

import threading, workbench.cli
warm_ups = []
threading.settrace(note)
gc.callbacks.append(count)
sys.modules["workbench.cli.serve"].until_stopped = report
workbench.cli.main()
"""


def test_the_start_skips_stubs_collections_unused_libraries_and_needless_warm_ups():
    command = [sys.executable, "-c", SERVE, "--port", str(free_port()), "--device", "cpu"]
    assert json.loads(subprocess.check_output(command, timeout=250)) == {
        "page": True,
        "imported": [],
        "stubs": 0,
        "collections": 0,
        "collects_now": True,
        "warms_up_as_needed": True,
    }


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_tensors_of_any_storage_read_as_onnx_reads_them(tmp_path, shape):
    values = np.arange(1, 1 + np.prod(shape)).reshape(shape)
    tensors = [numpy_helper.from_array(values.astype(t), t) for t in ("f4", "f2", "i8")]
    tensors.append(helper.make_tensor("listed", onnx.TensorProto.FLOAT, shape, values.flatten()))
    onnx.save(helper.make_model(helper.make_graph([], "g", [], [], tensors)), tmp_path / "m.onnx")
    file = OnnxFile(tmp_path / "m.onnx", torch.device("cpu"))
    for tensor in tensors:
        assert torch.equal(file.tensor(tensor.name), torch.tensor(values, dtype=torch.float32))
