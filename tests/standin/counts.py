"""Counts the launches and copies in a step of each phase, at batch 1 and 32: `make bench-counts`.

Models have their real sizes. The large ones have no arithmetic, and so take no RAM.
"""

import contextlib
import sys
from unittest import mock

import torch

import workbench
from benchmarks.kokoro_files import kokoro_voices
from tests import standin
from tests.helpers import loaded_runner, request_of
from tests.standin import cuda
from workbench.models.kernels import selection
from workbench.models.loading.checkpoint import DummyCheckpoint
from workbench.scheduler.work import Phase

SIZES = 1, 32
TEXT = "Hi there."
MODELS = "qwen3-tts-1.7b voxtral-tts moss-tts xtts-v2 chattts easymagpie".split()
MODELS += ["pocket-tts", "piper", "kokoro"]
_FRAMES = 4  # of a chunk


def _take(checkpoint, name, *shape, dtype=torch.float32):
    make = torch.ones if len(shape) == 1 else torch.zeros
    return make(shape, dtype=dtype or torch.bfloat16, device=checkpoint.device)


@contextlib.contextmanager
def without_arithmetic():
    """Large tensors are zeros, dummy weights among them."""
    with (
        cuda.dry(),
        mock.patch.object(DummyCheckpoint, "take", _take),
        mock.patch.object(selection, "_compare"),  # there is nothing to compare
    ):
        yield


@contextlib.contextmanager
def dry_engine(model, **options):
    with (
        without_arithmetic(),
        workbench.Engine(model, load_format="dummy", threaded=False, **options) as engine,
    ):
        yield engine


def _next_call(request):
    stream, limits = request.stream, request.spec.limits[Phase.GENERATION]
    if stream.to_prefill:
        return "prefill", min(stream.to_prefill, 48)
    if stream.to_vocode >= _FRAMES or (stream.to_vocode and not stream.to_generate):
        return "vocode", min(stream.to_vocode, max(_FRAMES, request.spec.frame_multiple))
    if stream.to_generate:
        most = limits.max_units_each if limits.is_divisible else stream.to_generate
        return "generate", min(stream.to_generate, most)
    return ("condition", request.text.segments[0]) if request.text.segments else None


def count_calls(requests):
    """Run requests as one batch. Give the counts of each kind of call, up to the second chunk.

    Of a kind's calls, the one with the most launches is given.
    """
    found, chunks = {}, 0
    while chunks < 2 and all(calls := [r.measure_backlog() and _next_call(r) for r in requests]):
        method = min(name for name, _ in calls)  # so that none vocodes before all can
        batch = [
            (r, work) for r, (name, work) in zip(requests, calls, strict=True) if name == method
        ]
        before = cuda.counts.copy()
        getattr(requests[0].stream.runner, method)([(r.stream, work) for r, work in batch])
        counted = cuda.counts - before
        for request, _ in batch if method == "condition" else ():
            request.text.take()
        if len(batch) == len(requests):
            found[method] = max(found.get(method, counted), counted, key=kernels)
            chunks += method == "vocode"
    for request in requests:
        request.end()
    return found


def count_speech(engine, text=TEXT, **options):
    """Give `count_calls` for each of `SIZES`, on an engine with no thread."""
    found = {}
    for size in SIZES:
        speeches = [engine.speak(text, seed=n, **options) for n in range(size)]
        found[size] = count_calls([*map(request_of, speeches)])
    return found


def kernels(counted):
    """Those launched one by one, and those in graphs."""
    return counted["launches"] + counted["replayed_launches"]


def blocking_copies(counted):
    return counted["uploads"] + counted["syncs"]


def assert_no_loop_over_the_batch(found):
    alone, batched = (found[size] for size in SIZES)
    assert {"generate"} <= set(alone) == set(batched)
    ratios = {name: (kernels(alone[name]), kernels(batched[name])) for name in alone}
    assert all(many <= 1.5 * one for one, many in ratios.values()), ratios


def _open(model):
    if model in ("piper", "kokoro"):
        voices_dir = kokoro_voices() if model == "kokoro" else None
        return workbench.Engine(model, threaded=False, voices_dir=voices_dir)
    return dry_engine(model)


def main(models):
    standin.install()
    print("| Model | Step | Batch | Launches | Kernels in graphs | Blocking copies |")
    print("|---" * 6 + "|")
    for model in models:
        with _open(model) as engine:
            text = " ".join([TEXT] * 3) if model == "chattts" else TEXT
            found, captured = count_speech(engine, text), loaded_runner(engine).captured
        for name in found[1]:
            for size in SIZES:
                each = found[size][name]
                cells = each["launches"], each["replayed_launches"], blocking_copies(each)
                print(f"| {model} | {name} | {size} |", *(f"{cell:,} |" for cell in cells))
        if captured:
            print(f"| {model} | {captured.count} graphs, {captured.memory_bytes >> 20:,} MiB |")


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
