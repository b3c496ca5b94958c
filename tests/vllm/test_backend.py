"""The same goldens and oracles as the native backend has, on real vLLM."""

import queue

import psutil
import pytest
import torch
from transformers import AutoModelForCausalLM

import workbench
from tests import toy
from tests.helpers import assert_empty, loaded_runner, run_dry, wait_until
from tests.models import parity
from tests.models.drawn import write_clip
from tests.models.llm import tiny as llms
from tests.models.qwen3_tts import goldens, tiny
from workbench.defaults import DEFAULT_LANGUAGE_MODEL

OPTIONS = {"backend": "vllm", "device": "cpu", "dtype": "float32", "threaded": False}


@pytest.fixture(autouse=True)
def _own_home_and_small_pools(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path))
    workbench.register_model("toy", toy.Toy)
    monkeypatch.setattr("workbench.planning.budget.RAM_STATIC_SHARE", 0.003)


def assert_all_given_back(engine, backend):
    assert_empty(engine)
    backend.collect()
    assert not backend.engine.has_unfinished_requests()
    assert sorted(backend.free_row_ids) == [*range(len(backend._shared.table))]


@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_the_talker_gives_the_goldens(variant, tmp_path, monkeypatch):
    clip = write_clip(tmp_path / "clip.wav")
    with workbench.Engine(tiny.build(tmp_path, variant), **OPTIONS) as engine:
        goldens.check_alone_and_batched(engine, variant, clip, monkeypatch)
        assert_all_given_back(engine, loaded_runner(engine).backend)


def test_late_text_abort_and_settings(tmp_path, monkeypatch):
    with workbench.Engine(tiny.build(tmp_path, "0.6B-CustomVoice"), **OPTIONS) as engine:
        backend, pieces = loaded_runner(engine).backend, queue.SimpleQueue()
        codes = parity.record_frames(engine, monkeypatch)
        late = goldens.start(engine, "preset streamed", None, iter(pieces.get, None))
        pieces.put("The tide is ")
        wait_until(lambda: late.committed_chars == 11)
        run_dry(engine)
        assert engine.snapshot().models[engine.model].kv.used_tokens == 10

        for steps in (2, 3, 9):  # in its prefill, and after
            aborted = engine.speak("A long text to take in by parts. " * 8)
            for _ in range(steps):
                engine.step()
            assert engine.abort(aborted.id).name == "DONE"
        wrong = goldens.start(engine, "preset", None, voice="eric")
        assert not goldens.compare("preset", wrong, codes)[0]
        pieces.put(tiny.TEXT.removeprefix("The tide is "))
        pieces.put(None)
        assert goldens.compare("preset streamed", late, codes)[0]
        assert_all_given_back(engine, backend)

    config = backend.engine.vllm_config
    assert not config.cache_config.enable_prefix_caching
    assert 0 < config.cache_config.num_gpu_blocks * 32 - backend.capacity <= 34 * 32
    sockets = psutil.Process().net_connections()
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} <= {
        "127.0.0.1",
        "::ffff:127.0.0.1",
    }
    assert not psutil.Process().children()


def test_async_scheduling_is_asked_to_be_off(tmp_path, monkeypatch):
    """vLLM's CPU build turns it off by itself, and so would hide the omission."""
    from vllm import LLMEngine

    asked = []
    monkeypatch.setattr(
        LLMEngine, "from_engine_args", lambda arguments: asked.append(arguments) or 1 / 0
    )
    with pytest.raises(workbench.WorkbenchError, match="vLLM could not start"):
        workbench.Engine(tiny.build(tmp_path, "0.6B-Base"), **OPTIONS)
    assert asked[0].async_scheduling is False


def test_smollm2_equals_transformers():
    model = AutoModelForCausalLM.from_pretrained(DEFAULT_LANGUAGE_MODEL, dtype=torch.float32)
    with workbench.Engine("toy", **OPTIONS) as engine:
        llms.check_alone_and_in_a_changing_batch(engine, model, None)
        assert_all_given_back(engine, loaded_runner(engine, DEFAULT_LANGUAGE_MODEL).backend)
    with workbench.Engine("toy", **OPTIONS | {"threaded": True}) as engine:
        assert engine.speak(engine.ask("Why?", max_tokens=5)).result().duration_s > 0


@pytest.mark.parametrize("kind", llms.SHAPES)
def test_each_shape_equals_transformers(kind, tmp_path):
    model = llms.build(tmp_path, kind)
    with workbench.Engine("toy", **OPTIONS) as engine:
        llms.check_alone_and_in_a_changing_batch(engine, model, tmp_path)
