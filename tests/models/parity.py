"""What the golden tests of every autoregressive family do."""

from tests.helpers import loaded_runner
from tests.kernels.installed import KERNELS


def use_torch_kernels(monkeypatch):
    """As on a CPU that has no C kernels."""
    for kernel in KERNELS:
        monkeypatch.setattr(kernel, "library", lambda: None)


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


def assert_graphs_served(engine):
    """The runner has graphs, and no step of a phase that has them ran without one."""
    graphs = loaded_runner(engine).graphs
    assert graphs.count
    assert not graphs.misses
