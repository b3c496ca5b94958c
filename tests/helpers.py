import os
import time

import numpy as np
import pytest

TEXT = "The harbour was quiet that morning, and the boats lay still. By noon the wind had turned."


def snr_db(reference, other):
    reference, other = (np.asarray(x, np.float64).ravel() for x in (reference, other))
    assert len(reference) == len(other)
    return 10 * np.log10(np.sum(reference**2) / max(np.sum((reference - other) ** 2), 1e-30))


def cut_snr_db(reference, other):
    """For negative controls, whose lengths may differ."""
    length = min(len(reference), len(other))
    return snr_db(reference[:length], other[:length])


def expand_g711(data, law):
    """G.711's own tables, as arithmetic, so that FFmpeg does not check itself."""
    code = np.frombuffer(data, np.uint8).astype(int) ^ (0xFF if law == "ulaw" else 0xD5)
    exponent, step = code >> 4 & 7, code & 15
    if law == "ulaw":
        size = ((8 * step + 132) << exponent) - 132
    else:
        size = np.where(exponent, (16 * step + 264) << np.maximum(exponent - 1, 0), 16 * step + 8)
    return np.where(code & 128, -size, size) / 32768


def wait_until(condition, timeout_s=30):
    until_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < until_s, "it never came true"
        time.sleep(0.005)
    return value


def need(thing, what):
    """Skip for want of a system package, except in CI, which installs them all."""
    if not thing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return thing


def run_dry(engine):
    """Step a threadless engine until nothing is ready."""
    return list(iter(engine.step, None))


def runner_of(speech):
    return speech._request.stream.runner


def loaded_runner(engine, model=None):
    loaded = engine.core.loaded_models.loaded
    [runner] = [
        each.runner for (name, _), each in loaded.items() if name == (model or engine.model)
    ]
    return runner


def assert_empty(engine):
    state = engine.snapshot()
    assert (state.active, state.reserved_bytes, state.waiting_for_memory) == (0, 0, 0)
    assert all(phase.queue_depth == 0 for phase in state.phases.values())
    # A request that ends during a step keeps its memory until the step is over.
    wait_until(lambda: not engine.snapshot().budget.parts["requests"])


def request_of(speech):
    return speech._request


def stream_of(speech):
    return request_of(speech).stream


def scheduled(speech):
    return speech._request


def loop_of(engine):
    return engine._core.loop


def core_of(engine):
    return engine._core


def free_pages(pool):
    """Those of a `PagePool` that no sequence uses."""
    return [*pool._empty, *pool._unused]
