"""Kokoro's memory, from measurements."""

from workbench.models.contract import Placement
from workbench.models.families.kokoro.source import FRAME_SAMPLES, SAMPLE_RATE
from workbench.models.families.kokoro.voices import LOADED_BYTES
from workbench.models.footprint import Footprint, by_phase
from workbench.models.kernels import winograd
from workbench.scheduler.work import BatchLimits, Phase

MAX_SEGMENT_CHARS = 300


def limits(placement: Placement) -> dict[Phase, BatchLimits]:
    scale = 1 if placement.is_cpu else 16
    # torch's own CPU kernels round differently in a batch, and gain nothing from one.
    size = 8 * scale if scale > 1 or winograd.library() else 1
    return {
        Phase.CONDITIONING: BatchLimits(size, 200 * scale, MAX_SEGMENT_CHARS, 8),
        Phase.GENERATION: BatchLimits(size, 600 * scale, 600, 8, is_divisible=False),
        Phase.VOCODER: BatchLimits(8 * scale, 80 * scale, 80, 4),
    }


def estimate(placement: Placement) -> Footprint:
    # The CPU's kernels keep their weights transformed.
    weights = by_phase(100e6, 222e6, 173e6) if placement.is_cpu else by_phase(75e6, 170e6, 80e6)
    return Footprint(
        weights=weights,
        unit_bytes=by_phase(35e3, 72e3, 510e3),
        limits=limits(placement),
        frame_s=FRAME_SAMPLES / SAMPLE_RATE,
        segment_chars=MAX_SEGMENT_CHARS,
        audio_bytes_per_s=4 * SAMPLE_RATE if placement.is_cpu else 0,
        loading_bytes=550_000_000 if placement.is_cpu else 0,
        frame_bytes=5000,
        voices_bytes=LOADED_BYTES,
    )
