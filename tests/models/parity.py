"""What the golden tests of every autoregressive family do."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tests.helpers import loaded_runner


def use_torch_kernels(monkeypatch):
    """As on a GPU."""
    for kernel in ("winograd", "snake", "attention"):
        monkeypatch.setattr(f"workbench.models.kernels.{kernel}.library", lambda: None)


def record_frames(engine, monkeypatch):
    """Each stream's frames, as they reach the vocoder."""
    kind, frames = type(loaded_runner(engine)), {}
    vocode = kind.vocode

    def recording(runner, batch):
        for stream, count in batch:
            passage = stream.passages[0]
            frames.setdefault(stream, []).extend(passage.frames[passage.vocoded :][:count])
        return vocode(runner, batch)

    monkeypatch.setattr(kind, "vocode", recording)
    return frames


def alone_and_batched(engine, names, start, compare):
    """`compare(name, start(name))` for each case alone, and twice more in a changing batch."""
    results = [compare(name, start(name)) for name in names]
    _, cursor = engine.records()
    engine.policy, speeches = "round-robin", []
    for name in names * 2:  # each joins late, beside sampling strangers that leave early
        speeches.append((name, start(name)))
        stranger = engine.speak("Someone else.", max_frames=7, seed=1)
        for _ in range(5):
            engine.step()
    results += [compare(name, speech) for name, speech in speeches]
    stranger.result()
    steps = [record for record in engine.records(cursor)[0] if hasattr(record, "rows")]
    assert {step.phase for step in steps if len(step.rows) > 1} >= {"generation"}
    return results


def check_step_is_one_graph(engine, monkeypatch, text, options):
    """With two requests' `options`, on an engine that runs round-robin and as graphs would."""
    backend, calls = loaded_runner(engine).backend, []
    monkeypatch.setattr(
        backend, "_run", lambda *inputs: calls.append(inputs) or backend.forward_step(*inputs)
    )
    speeches = [engine.speak(text, seed=1, max_frames=20, **each) for each in options]
    assert all(speech.result().duration_s for speech in speeches)
    first, *_, last = (inputs for inputs in calls if len(inputs[0]) == 2)

    def trace(step):
        """Fake tensors have no values, so reading one on the host raises."""
        return make_fx(step, tracing_mode="fake", _allow_non_fake_inputs=True)(*first)

    with torch.inference_mode():
        whole = torch.compile(backend.forward_step, fullgraph=True, backend="eager")
        expected = backend.forward_step(*last)
        for traced in (
            trace(backend.forward_step),
            whole,
        ):  # traced on one step, and run on another
            torch.testing.assert_close(traced(*last), expected, rtol=0, atol=0)
        assert not torch.equal(expected[0], backend.forward_step(*first)[0])
        with pytest.raises(Exception, match=r"data-dependent|_local_scalar_dense"):
            trace(lambda *inputs: backend.forward_step(*inputs) if inputs[0].sum() > 0 else None)
