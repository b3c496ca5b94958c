import psutil
import pytest
import torch

import workbench
from tests.helpers import cut_snr_db, run_dry, snr_db
from workbench.models.runtime.devices import choose_placement
from workbench.models.runtime.memory import Memory, read_memory
from workbench.models.runtime.threads import threads_for


@pytest.mark.parametrize(
    ("has_bfloat16", "has_kernels", "dtype"),
    [(True, False, "bfloat16"), (True, True, "float32"), (False, False, "float32")],
)
def test_the_default_dtype_follows_the_hardware(monkeypatch, has_bfloat16, has_kernels, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
    monkeypatch.setattr("workbench.models.kernels.winograd.library", lambda: has_kernels)
    assert choose_placement("cpu", None).dtype == dtype


@pytest.mark.parametrize(
    ("device", "dtype", "message"),
    [("gpu", None, "cpu, cuda"), ("cuda:99", None, "no device"), ("cpu", "int4", "float32")],
)
def test_a_bad_placement_is_refused(device, dtype, message):
    with pytest.raises(workbench.WorkbenchError, match=message):
        choose_placement(device, dtype)


def test_on_a_cpu_memory_is_the_process_ram():
    memory = read_memory("cpu")
    assert (memory.kind, memory.reserved_bytes) == ("ram", None)
    assert memory.allocated_bytes == pytest.approx(psutil.Process().memory_info().rss, rel=0.05)


def test_a_gpu_is_preferred_and_its_memory_is_read_from_torch(fake_gpu):
    placement = choose_placement(None, None)
    assert (placement.device, placement.dtype) == ("cuda:0", "bfloat16")
    assert read_memory(placement.device) == Memory("gpu", 3 << 30, 5 << 30, 24 << 30)


@pytest.mark.parametrize(
    ("free_cores", "current", "threads"),
    [(2, 2, 2), (1.2, 2, 1), (0, 2, 1), (1.7, 2, 2), (1.7, 1, 1), (1.8, 1, 2)],
)
def test_threads_follow_the_free_cores_without_flapping(free_cores, current, threads):
    assert threads_for(free_cores, current) == threads


@pytest.mark.gpu
def test_gpu_memory_moves_with_an_allocation():
    before = read_memory("cuda:0")
    block = torch.empty(64 << 20, dtype=torch.uint8, device="cuda:0")
    after = read_memory("cuda:0")
    assert after.allocated_bytes - before.allocated_bytes == block.nbytes
    assert after.allocated_bytes <= after.reserved_bytes <= after.total_bytes


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "least_db", "fastest"),
    [("float32", 60, 2), pytest.param("bfloat16", 35, 1.25, marks=pytest.mark.slow)],
)
def test_a_gpu_speaks_as_the_cpu_does(piper, dtype, least_db, fastest):
    """In one batch, in which the two short texts share a lane of attention.

    bfloat16 keeps to the model's own speeds: in time stretching, its rounding can move a splice.
    """
    members = [("The harbour was quiet.", 1, 1), ("No.", 2, 0.8), ("Yes.", 3, fastest)]
    options = {"device": "cuda", "dtype": dtype, "policy": "round-robin", "threaded": False}
    with workbench.Engine("piper", **options) as engine:
        speeches = [engine.speak(text, seed=seed, speed=speed) for text, seed, speed in members]
        assert len({step.phase for step in run_dry(engine) if len(step.rows) == 3}) == 3
        for (text, seed, speed), speech in zip(members, speeches, strict=True):
            same, other = (piper.speak(text, seed=n, speed=speed).result() for n in (seed, 0))
            assert snr_db(same.samples, speech.result().samples) > least_db
            assert cut_snr_db(other.samples, speech.result().samples) < 10
        assert engine.snapshot().memory.kind == "gpu"
