"""Measures a loaded runner: its weights, and each phase's working memory on a full segment."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import platformdirs
import torch

from workbench.errors import WorkbenchError
from workbench.files import replacing
from workbench.models.contract import Placement, Runner
from workbench.models.footprint import Footprint
from workbench.models.runtime.tensors import PeakMeter, kept_bytes
from workbench.scheduler.work import Phase
from workbench.text.segments import Segment, Word
from workbench.version import VERSION

_SLACK = 1.5  # allocators round up and fragment, and kernels have scratch space of their own
_DIGIT_CHARS = 5  # the usual length of a spoken digit. Digits can be read in any language


def measure(runner: Runner[Any], estimate: Footprint, placement: Placement) -> Footprint:
    stages = runner.weights()
    weights = {phase: kept_bytes(stages.get(phase), placement.device) for phase in Phase}
    # Runners of one kind and size work alike, whatever their names and their weights' values.
    identity = [
        f"{type(runner).__module__}.{type(runner).__qualname__}",
        estimate.unit_bytes,
        weights,
        "cpu" if placement.is_cpu else torch.cuda.get_device_name(placement.device),
        runner.captured and [*runner.captured.limits],
        placement.dtype,
        runner.spec.limits,
    ]
    identity += [VERSION, torch.__version__]
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
    path = platformdirs.user_cache_path("tts-workbench") / "working-memory" / f"{digest}.json"
    try:
        cached = json.loads(path.read_bytes())
        unit_bytes = {phase: max(0, int(cached[phase])) for phase in Phase}
    except (OSError, ValueError, LookupError, TypeError, OverflowError):
        unit_bytes = dict(estimate.unit_bytes) | _profile_phases(runner, estimate.segment_chars)
        with suppress(OSError, WorkbenchError):  # a cache that cannot be written only costs time
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(json.dumps(unit_bytes).encode())
    spec = runner.spec
    return replace(
        estimate,
        loading_bytes=0,
        head_cache_bytes=0,
        captured=runner.captured,
        weights=weights,
        unit_bytes=unit_bytes,
        limits=spec.limits,
        frame_s=spec.frame_s,
    )


def _profile_phases(runner: Runner[Any], chars: int) -> dict[Phase, int]:
    """One request takes each phase's largest step. A batch lays its members end to end, so it
    needs that much for each of its units, and measuring it cannot overrun a small budget."""
    if (stream := runner.dummy_stream()) is None:
        return {}
    limits, found = runner.spec.limits, {}

    def run(phase: Phase, step: Callable[[Any], object], work: object, units: int) -> None:
        with PeakMeter() as meter:
            step([(stream, work)])
        found[phase] = round(_SLACK * meter.peak_bytes / (units + limits[phase].context_units))

    def largest(phase: Phase, units: int) -> int:
        return min(units, limits[phase].max_units_each) if limits[phase].is_divisible else units

    try:
        if runner.spec.speaks:
            digits = range(chars // _DIGIT_CHARS)
            words = tuple(Word(str(n % 10), "", 2 * n, 2 * n + 1) for n in digits)
            run(Phase.CONDITIONING, runner.condition, Segment(words), chars)
            stream.flush()
        if units := largest(Phase.CONDITIONING, stream.to_prefill):
            run(Phase.CONDITIONING, runner.prefill, units, units)
        while units := largest(Phase.CONDITIONING, stream.to_prefill):
            runner.prefill([(stream, units)])
        if units := largest(Phase.GENERATION, stream.to_generate):
            run(Phase.GENERATION, runner.generate, units, units)
        wanted = limits[Phase.VOCODER].max_units_each if runner.spec.speaks else 0
        while stream.to_generate and stream.to_vocode < wanted:
            runner.generate([(stream, largest(Phase.GENERATION, stream.to_generate))])
        if units := largest(Phase.VOCODER, stream.to_vocode):
            run(Phase.VOCODER, runner.vocode, units, units)
    finally:
        stream.close()
    return found
