"""XTTS's memory: the GPT's is computed, and the rest was measured at the released size."""

from workbench.models.autoregressive.runner import batch_limits
from workbench.models.contract import Placement
from workbench.models.decoder import footprint as decoder
from workbench.models.families.xtts.config import (
    FRAME_SAMPLES,
    SAMPLE_RATE,
    TEXT_TOKENS,
    XttsConfig,
    prompt_rows,
)
from workbench.models.families.xtts.languages import LANGUAGES
from workbench.models.footprint import Footprint, by_phase
from workbench.scheduler.work import Phase
from workbench.sizes import MIB

VOICES_BYTES = 8 * MIB
_MAX_CHUNK_FRAMES, _CONTEXT_FRAMES = 32, 1
_TEXT_TOKENS_PER_S = 10
_ENCODER_MATRICES, _SPEAKER_BYTES = 45, 29e6  # the first is in units of hidden size squared


def estimate(config: XttsConfig, placement: Placement) -> Footprint:
    args = config.model_args
    shape, size = args.backbone(), decoder.value_bytes(placement)
    rows = (args.gpt_number_text_tokens or TEXT_TOKENS) + 2 * args.gpt_num_audio_tokens
    rows += args.gpt_max_text_tokens + args.gpt_max_audio_tokens + shape.max_positions
    frame_s, chars = FRAME_SAMPLES / SAMPLE_RATE, LANGUAGES["en"].max_chars
    usual = prompt_rows(min(chars, args.max_text_tokens)) + args.max_frames
    most = args.max_tokens
    return Footprint(
        weights=by_phase(
            # Only baking uses the encoders, so they stay on the CPU.
            4 * _ENCODER_MATRICES * shape.hidden**2 + _SPEAKER_BYTES if placement.is_cpu else 0,
            (decoder.parameters(shape) + rows * shape.hidden) * size,
            166e6 if placement.is_cpu else 70e6,  # the CPU's kernels keep them transformed
        ),
        unit_bytes=by_phase(decoder.row_bytes(shape, placement), 140e3, 2.25e6),
        limits=batch_limits(placement, _MAX_CHUNK_FRAMES, _CONTEXT_FRAMES),
        frame_s=frame_s,
        segment_chars=chars,
        audio_bytes_per_s=4 * SAMPLE_RATE if placement.is_cpu else 0,
        loading_bytes=200_000_000 if placement.is_cpu else 0,
        stream_bytes=4 * shape.hidden * args.max_frames if placement.is_cpu else 0,
        voices_bytes=VOICES_BYTES,
        kv=decoder.kv_shape(shape, placement, usual, most, 1 / frame_s + _TEXT_TOKENS_PER_S, most),
        graphed=frozenset({Phase.CONDITIONING, Phase.GENERATION}),
    )
