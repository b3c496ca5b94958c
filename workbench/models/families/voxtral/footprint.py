"""Voxtral's memory: weights and state are computed, and working memory is approximate."""

from workbench.models.autoregressive.passage import frame_cap
from workbench.models.autoregressive.runner import batch_limits
from workbench.models.contract import Placement
from workbench.models.decoder import footprint as decoder
from workbench.models.families.voxtral.config import VOICE_ROWS, CodecConfig, VoxtralConfig
from workbench.models.families.voxtral.heads import TABLE_MULTIPLE
from workbench.models.families.voxtral.layout import backbone_shape, to_shape
from workbench.models.families.voxtral.tokenizer import MARKER_ROWS
from workbench.models.families.voxtral.voices import MAX_VOICE_ROWS, VOICES_BYTES
from workbench.models.footprint import Footprint, by_phase
from workbench.models.layers.packing import round_up
from workbench.scheduler.work import Phase

MAX_CHARS = 300
MAX_FRAMES = 1500  # two minutes
PASSAGE_TOKENS = MARKER_ROWS + 4 * MAX_CHARS + MAX_FRAMES  # a token for each byte, at worst
MAX_TOKENS = MAX_VOICE_ROWS + PASSAGE_TOKENS
_MAX_CHUNK_FRAMES = 12
_FLOW_ROWS = 6  # for each sequence: three tokens, with and without guidance


def estimate(config: VoxtralConfig, placement: Placement) -> Footprint:
    audio, codec = config.multimodal.audio, config.multimodal.codec
    shape, flow = backbone_shape(config), to_shape(audio.flow, audio.flow.n_layers)
    logits, codes = (
        round_up(rows, TABLE_MULTIPLE) for rows in (audio.table_sizes[0], sum(audio.table_sizes))
    )
    matrices = decoder.parameters(shape) + decoder.parameters(flow)
    matrices += (flow.hidden + logits) * shape.hidden
    tables = (config.vocab_size + codes) * shape.hidden

    size, frame_s = decoder.value_bytes(placement), codec.frame_samples / codec.sampling_rate
    row_bytes, kv_width = decoder.row_bytes(shape, placement), 2 * codec.n_kv_heads * codec.head_dim
    last_stage_row = 3 * (codec.window + 1) * kv_width + 6 * codec.hidden_dim
    held = sum(n * window for n, window in zip(codec.depths, codec.windows, strict=True)) * kv_width
    slot = 2 * size * (held + (sum(codec.taps) + codec.patch_taps) * codec.dim)
    usual = max(VOICE_ROWS.values()) + MARKER_ROWS + MAX_CHARS + frame_cap(MAX_CHARS, frame_s)
    least = max(VOICE_ROWS.values()) + PASSAGE_TOKENS
    return Footprint(
        weights=by_phase(
            0,
            matrices * decoder.matrix_bytes(placement) + 2 * tables,
            _codec_bytes(codec, audio.semantic_codebook_size, placement),
        ),
        unit_bytes=by_phase(
            row_bytes + 4 * len(audio.table_sizes) * shape.hidden,
            row_bytes + _FLOW_ROWS * decoder.row_bytes(flow, placement),
            codec.frame_samples // codec.patch * last_stage_row * size,
        ),
        limits=batch_limits(placement, _MAX_CHUNK_FRAMES),
        frame_s=frame_s,
        segment_chars=MAX_CHARS,
        audio_bytes_per_s=4 * codec.sampling_rate if placement.is_cpu else 0,
        loading_bytes=6 * shape.hidden * shape.inner * size if placement.is_cpu else 0,
        voices_bytes=VOICES_BYTES,
        kv=decoder.kv_shape(
            shape,
            placement,
            min(usual, MAX_TOKENS),
            MAX_TOKENS,
            1 / frame_s + 4,
            least,
            state_bytes=slot,
        ),
        graphed=frozenset(Phase),
    )


def _codec_bytes(codec: CodecConfig, codes: int, placement: Placement) -> int:
    size, stored = decoder.value_bytes(placement), decoder.matrix_bytes(placement)
    ends = (codec.taps[0] * codec.semantic_dim + codec.patch_taps * codec.patch) * codec.dim
    upsampling = sum(codec.taps[1:]) * codec.dim**2 * (size // stored)  # the CPU transforms them
    # A matrix with its layer scale folded in no longer fits in bfloat16.
    scaled = sum(codec.depths) * codec.dim * (codec.n_heads * codec.head_dim + codec.hidden_dim)
    plain = decoder.parameters(to_shape(codec, sum(codec.depths))) - scaled
    return plain * stored + (scaled + ends + upsampling + codes * codec.semantic_dim) * size
