import pytest

import workbench
from tests.helpers import assert_empty, free_pages, loaded_runner
from tests.models.drawn import write_clip
from workbench.models.kernels import selection

# Capturing takes most of a tiny model's time on the stand-in.
FEW_GRAPHS = {
    "chunks": {"max_s": 0.32},
    "stages": {
        "conditioning": {"factory": {"max_batch_size": 2}},
        "generation": {"engine": {"max_running_requests": 4}},
        "vocoder": {"factory": {"max_batch_size": 2}},
    },
}


@pytest.fixture(params=["fused", pytest.param("plain", marks=pytest.mark.slow)])
def gpu_kernels(request, monkeypatch, caplog):
    """Runs a test with the fused kernels, and as if Triton were missing."""

    def missing():
        raise ImportError("no Triton")

    if request.param == "plain":
        monkeypatch.setattr(selection, "load_fused", missing)
    yield request.param
    warned = any("plain kernels" in record.message for record in caplog.get_records("call"))
    assert warned == (request.param == "plain")


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.wav")


@pytest.fixture
def make_pooled():
    """Threadless engines of autoregressive models. Whoever uses one must leave its pools whole."""
    engines = []

    def make(model, **options):
        options = {"device": "cpu", "dtype": "float32", "threaded": False, **options}
        if options["device"] == "cuda":
            options.setdefault("profile", FEW_GRAPHS)
        engines.append(workbench.Engine(model, **options))
        return engines[-1]

    yield make
    for engine in engines:
        backend, codec = loaded_runner(engine).backend, loaded_runner(engine).codec
        assert_empty(engine)
        assert sorted(free_pages(backend.pages)) == [*range(backend.capacity // 16)]
        for pool in (each for each in (backend, codec) if hasattr(each, "free_slots")):
            assert sorted(pool.free_slots) == [*range(backend.pool.sequences)]
        engine.close()
