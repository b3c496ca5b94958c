"""Pocket TTS's memory, from its dimensions."""

from workbench.models.autoregressive.passage import MAX_PASSAGE_LENGTH
from workbench.models.autoregressive.runner import batch_limits
from workbench.models.contract import Placement
from workbench.models.decoder.footprint import (
    kv_shape,
    matrix_bytes,
    ring_tokens,
    row_bytes,
    token_bytes,
    value_bytes,
)
from workbench.models.decoder.shape import Shape
from workbench.models.families.pocket.codec import MAX_CHUNK_FRAMES
from workbench.models.families.pocket.config import Mimi, PocketConfig
from workbench.models.families.pocket.text import MAX_TEXT_TOKENS, TARGET_TOKENS, max_frames
from workbench.models.families.pocket.voices import VOICES_BYTES
from workbench.models.footprint import Footprint, by_phase
from workbench.scheduler.work import Phase

_LONGEST_PRESET_ROWS = 176
_TRANSFORMED = 2.15  # the CPU's kernels keep a convolution's weights in a larger form


def passage_tokens(config: PocketConfig, text_tokens: int = MAX_TEXT_TOKENS) -> int:
    """The most that a passage adds to its voice's rows."""
    return text_tokens + 1 + max_frames(text_tokens, config.mimi.frame_rate)


def _parameters(shape: Shape) -> int:
    attention = 2 * (shape.heads + shape.kv_heads) * shape.head_size
    return shape.layers * shape.hidden * (attention + 2 * shape.inner)


def _convolutions(config: Mimi) -> tuple[int, int, int]:
    """Count the decoder's weights, the values of its tails, and a frame's widest activation."""
    seanet, rows = config.decoder[0], config.stride
    size, taps = seanet.n_filters * 2 ** len(seanet.ratios), seanet.kernel_size
    weights, tails, widest = size * seanet.dimension * taps, seanet.dimension * taps, 0
    for ratio in seanet.ratios:
        taps = seanet.n_residual_layers * (seanet.residual_kernel_size + 1)
        weights += size * size * ratio + taps * (size // 2) ** 2 // seanet.compress
        tails += size * taps // 2
        size, rows = size // 2, rows * ratio
        widest = max(widest, size * rows)
    return weights, tails, widest


def estimate(config: PocketConfig, placement: Placement) -> Footprint:
    model, mimi, size = config.flow_lm, config.mimi, value_bytes(placement)
    shape, (_, codec), flow = model.transformer.shape, mimi.decoder, model.flow
    matrix, is_cpu = matrix_bytes(placement), placement.is_cpu
    head = flow.dim * ((5 * flow.depth + 2) * flow.dim + (model.z_dim or shape.hidden))
    head_bytes = head * (matrix if size == 4 else 4) + 4 * model.lookup_table.n_bins * shape.hidden
    convolutions, tails, widest = _convolutions(mimi)
    ring = ring_tokens(codec, MAX_CHUNK_FRAMES * mimi.stride) * token_bytes(codec, placement)
    row = row_bytes(shape, placement)
    plain = min(_LONGEST_PRESET_ROWS, config.max_voice_rows)
    return Footprint(
        weights=by_phase(
            0,
            _parameters(shape) * matrix + head_bytes,
            _parameters(codec) * (matrix + size) / 2
            + convolutions * size * (_TRANSFORMED if is_cpu else 1),
        ),
        unit_bytes=by_phase(row, row, 7 * widest * size),
        limits=batch_limits(placement, MAX_CHUNK_FRAMES),
        frame_s=1 / mimi.frame_rate,
        segment_chars=MAX_PASSAGE_LENGTH,
        audio_bytes_per_s=4 * mimi.sample_rate if is_cpu else 0,
        loading_bytes=16 * shape.hidden * shape.inner if is_cpu else 0,
        voices_bytes=VOICES_BYTES,
        kv=kv_shape(
            shape,
            placement,
            plain + passage_tokens(config, TARGET_TOKENS),
            config.max_voice_rows + passage_tokens(config),
            mimi.frame_rate + 4,
            plain + passage_tokens(config),
            state_bytes=ring + 2 * tails * size,
        ),
        graphed=frozenset(Phase),
    )
