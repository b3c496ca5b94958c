"""What the engine does about a GPU: its fatal errors, its slow start, its context and its age."""

import time

import pytest
import torch
from starlette.testclient import TestClient

import workbench
from tests import toy
from tests.helpers import TEXT, loaded_runner, wait_until
from tests.standin import cuda
from workbench.engine.request_table import RequestTable
from workbench.errors import FaultError, WorkbenchError
from workbench.models.catalog import CATALOG
from workbench.models.runtime.devices import fatal_gpu_error
from workbench.planning.runtime import GPU_RUNTIME_BYTES
from workbench.scheduler.work import Phase

ILLEGAL = "CUDA error: an illegal memory access was encountered"
STOPPED = f"GPU failed: {ILLEGAL}.*restart the process"


def raising(text):
    def fail(*_, **__):
        raise RuntimeError(text)

    return fail


@pytest.mark.parametrize(
    ("error", "is_fatal"),
    [
        (RuntimeError(f"{ILLEGAL}\nSearch for cudaErrorIllegalAddress"), True),
        (RuntimeError("CUDA error: device-side assert triggered"), True),
        (RuntimeError("CUDA error: uncorrectable ECC error encountered"), True),
        (RuntimeError("Triton Error [CUDA]: unspecified launch failure"), True),
        (RuntimeError("CUDA error: out of memory"), False),
        (RuntimeError("CUDA error: invalid configuration argument"), False),
        (WorkbenchError(ILLEGAL), False),
        (RuntimeError(f"Cannot read the text {ILLEGAL!r}"), False),
    ],
)
def test_only_errors_that_last_are_fatal(error, is_fatal):
    assert bool(fatal_gpu_error("cpu", error)) == is_fatal


def test_after_a_fatal_error_health_fails_and_callers_are_told_to_restart(make_toy, monkeypatch):
    engine = make_toy()
    with TestClient(workbench.create_app(engine), base_url="http://localhost") as client:
        assert client.get("/health").status_code == 200
        monkeypatch.setattr(toy.ToyRunner, "vocode", raising(ILLEGAL))
        with pytest.raises(FaultError, match=STOPPED):
            engine.speak(TEXT).result()
        assert client.get("/health").status_code == 503
        answer = client.post(
            "/v1/audio/speech", json={"input": "Hi.", "model": "toy", "voice": "plain"}
        )
        assert answer.status_code >= 500, answer.text
        assert "restart the process" in answer.text
    wait_until(lambda: not engine._core.loop.thread.is_alive())


@pytest.fixture
def make_on_gpu(monkeypatch):
    workbench.register_model("toy", toy.Toy)
    engines = []

    def make(**options):
        engines.append(workbench.Engine("toy", device="cuda", **options))
        return engines[-1]

    yield make
    for engine in engines:  # with the GPU as the test left it
        engine.close()
    del CATALOG["toy"]


@pytest.fixture
def break_gpu(monkeypatch):
    """A call that kills the context, and says only what cuBLAS would."""
    calls = []

    def call(*_):
        calls.append(1)
        for name in ("mem_get_info", "empty_cache"):
            monkeypatch.setattr(torch.cuda, name, raising(ILLEGAL))
        raise RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED")

    call.calls = calls
    return call


@pytest.mark.standin
@pytest.mark.parametrize("where", ["step", "load", "bake", "voice"])
def test_a_dead_gpu_stops_the_engine_wherever_it_is_met(make_on_gpu, break_gpu, monkeypatch, where):
    engine = make_on_gpu(threaded=False)
    speeches = [engine.speak(TEXT) for _ in range(4)]
    owner, name, act = {
        "step": (toy.ToyRunner, "generate", speeches[0].result),
        "load": (toy.ToyRunner, "__init__", lambda: engine.speak(TEXT)),
        "bake": (toy.Toy, "bake", lambda: engine.bank.bake("mine", "plain")),
        "voice": (toy.Toy, "open", lambda: engine.speak(TEXT)),
    }[where]
    monkeypatch.setattr(owner, name, break_gpu)
    monkeypatch.setattr(toy.Toy, "bake_version", 1)
    if where == "load":
        engine._core.loaded_models.loaded.clear()
    for each in (act, *(speech.result for speech in speeches), lambda: engine.speak("Hi.")):
        with pytest.raises(FaultError, match=STOPPED):
            each()
    assert not engine.is_running
    assert len(break_gpu.calls) == 1  # no part of the batch was tried again
    with pytest.raises(FaultError, match=STOPPED):
        make_on_gpu()


@pytest.mark.standin
def test_other_errors_on_a_gpu_fail_one_request(make_on_gpu, monkeypatch):
    engine = make_on_gpu()
    with monkeypatch.context() as patch:
        patch.setattr(toy.ToyRunner, "generate", raising("CUDA error: out of memory"))
        patch.setattr(torch.cuda, "mem_get_info", raising("CUDA error: out of memory"))
        with pytest.raises(FaultError, match="Memory ran out"):
            engine.speak(TEXT).result()
    assert engine.speak(TEXT).result().duration_s > 1


@pytest.mark.standin
def test_the_warm_up_learns_a_full_batch_and_not_the_set_up(make_on_gpu, monkeypatch):
    now_s, unused = [time.monotonic()], {"condition", "generate", "vocode"}

    def timed(name, plain):
        def run(runner, batch):
            now_s[0] += 0.005 + 0.001 * len(batch) + 0.5 * (name in unused)
            unused.discard(name)
            return plain(runner, batch)

        return run

    for name in unused:
        monkeypatch.setattr(toy.ToyRunner, name, timed(name, getattr(toy.ToyRunner, name)))
    monkeypatch.setattr(RequestTable.__init__, "__defaults__", (lambda: now_s[0],))  # its clock
    costs = loaded_runner(engine := make_on_gpu()).costs
    assert costs.phases[Phase.GENERATION].predict_s(32, 32) == pytest.approx(0.037, rel=0.2)
    assert costs.longest_step_s < 0.1
    assert not costs.is_too_slow
    assert engine.records()[0] == []


@pytest.mark.standin
@pytest.mark.parametrize("others_bytes", [0, 4 << 30])
def test_cudas_context_is_counted_once(make_on_gpu, monkeypatch, others_bytes):
    total = cuda.card.total_bytes
    free = total - GPU_RUNTIME_BYTES - others_bytes
    monkeypatch.setattr(
        torch.cuda, "mem_get_info", lambda _: (free - torch.cuda.memory_reserved(), total)
    )
    budget = make_on_gpu()._core.loaded_models.split.budget
    assert budget.others_bytes == others_bytes
    assert budget.runtime_bytes >= GPU_RUNTIME_BYTES


@pytest.mark.standin
def test_a_t4_refuses_bfloat16(make_on_gpu, monkeypatch):
    assert make_on_gpu().dtype == "bfloat16"
    monkeypatch.setattr(cuda.card, "capability", (7, 5))
    with pytest.raises(WorkbenchError, match=r"no bfloat16.*Use the dtype 'float32'"):
        make_on_gpu(dtype="bfloat16")
