"""A Piper voice's memory, from measurements of the `medium` and `high` qualities."""

from workbench.models.contract import Model, Placement
from workbench.models.footprint import Footprint, by_phase
from workbench.scheduler.work import BatchLimits, Phase

MAX_SEGMENT_CHARS = 300
_SAMPLE_RATE, _FRAME_SAMPLES, _CHANNELS, _FLOW_CONTEXT = 22_050, 256, 192, 8


def limits(placement: Placement, flow_context: int = _FLOW_CONTEXT) -> dict[Phase, BatchLimits]:
    # A CPU gains nothing from a step larger than its cache, and a step cannot be interrupted.
    scale = 1 if placement.is_cpu else 16
    return {
        Phase.CONDITIONING: BatchLimits(8 * scale, MAX_SEGMENT_CHARS * scale, MAX_SEGMENT_CHARS, 6),
        Phase.GENERATION: BatchLimits(8 * scale, 1024 * scale, 512, 2 * flow_context),
        Phase.VOCODER: BatchLimits(8 * scale, 128 * scale, 128, 4),
    }


def estimate(is_high: bool, placement: Placement) -> Footprint:
    from workbench.models.kernels import winograd  # listing voices needs no torch

    weights = by_phase(28e6, 30e6, 57e6 if is_high else 7e6)
    encoder_bytes, vocoder_bytes = 80e3, 200e3 if is_high else 145e3
    if placement.is_cpu and winograd.library():  # it keeps weights transformed, which is larger
        weights = by_phase(63e6, 60e6, 176e6 if is_high else 16e6)
        encoder_bytes, vocoder_bytes = 35e3, 110e3 if is_high else 100e3
    elif placement.is_cpu:
        # As lengths are first met, oneDNN adds code for each, and a second layout of some weights.
        # These are for AVX-512, where it adds most, after enough lengths that it has stopped.
        weights = by_phase(60e6, 75e6, 245e6 if is_high else 50e6)
        vocoder_bytes = 295e3 if is_high else 190e3
    return Footprint(
        weights=weights,
        unit_bytes=by_phase(encoder_bytes, 11e3, vocoder_bytes),
        loading_bytes=round(250e6 if is_high else 140e6) if placement.is_cpu else 0,
        limits=limits(placement),
        frame_s=_FRAME_SAMPLES / _SAMPLE_RATE,
        segment_chars=MAX_SEGMENT_CHARS,
        audio_bytes_per_s=4 * _SAMPLE_RATE if placement.is_cpu else 0,
        frame_bytes=4 * _CHANNELS,
        voices_bytes=Model.voices_bytes,
    )
