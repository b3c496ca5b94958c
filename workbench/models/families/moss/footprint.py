"""MOSS-TTS's memory, computed from its config."""

from workbench.audio.clips import MAX_S
from workbench.models.autoregressive.passage import MAX_PASSAGE_LENGTH, frame_cap
from workbench.models.autoregressive.runner import batch_limits
from workbench.models.contract import Placement
from workbench.models.decoder import footprint as decoder
from workbench.models.families.moss.codec import MAX_CHUNK_FRAMES
from workbench.models.families.moss.config import SAMPLE_RATE, MossConfig, TransformerStage
from workbench.models.families.moss.prompt import TEMPLATE_ROWS
from workbench.models.footprint import Footprint, by_phase
from workbench.scheduler.work import Phase
from workbench.sizes import MIB

OWN_REFERENCE_FRAMES = 125  # the opening of a request, which is the reference for the rest


def frame_s(config: MossConfig) -> float:
    return config.codec.frame_samples / SAMPLE_RATE


def max_reference_frames(config: MossConfig) -> int:
    return round((MAX_S + 1) / frame_s(config))


def max_tokens(config: MossConfig, reference_frames: int) -> int:
    """Bound a sequence's length. The delay lengthens both the reference and the speech."""
    frames = (
        reference_frames + frame_cap(MAX_PASSAGE_LENGTH, frame_s(config)) + 2 * config.model.n_vq
    )
    return TEMPLATE_ROWS + MAX_PASSAGE_LENGTH + frames


def estimate(config: MossConfig, placement: Placement) -> Footprint:
    model, size = config.model, decoder.value_bytes(placement)
    shape, stages = model.backbone(), config.codec.decoder_stages()
    codes = model.n_vq * model.audio_vocab_size
    matrices = decoder.parameters(shape) + codes * shape.hidden
    tables = (model.language_config.vocab_size + codes) * shape.hidden

    codec = sum(s.layers * s.hidden * (4 * s.hidden + 2 * s.inner) for s, _ in stages)
    codec += sum(
        stage.d_model * (stage.input_dimension + stage.output_dimension)
        for stage in config.codec.decoder_kwargs
        if isinstance(stage, TransformerStage)
    )
    rings = sum(
        decoder.ring_tokens(s, MAX_CHUNK_FRAMES * rows) * decoder.token_bytes(s, placement)
        for s, rows in stages
    )
    usual = max_tokens(config, OWN_REFERENCE_FRAMES)
    most = max_tokens(config, max_reference_frames(config))
    row_bytes = decoder.row_bytes(shape, placement)
    return Footprint(
        weights=by_phase(0, matrices * decoder.matrix_bytes(placement) + 2 * tables, codec * size),
        unit_bytes=by_phase(
            row_bytes + 6 * model.n_vq * shape.hidden,
            row_bytes + 40 * codes + 6 * model.n_vq * shape.hidden,
            max(rows * decoder.row_bytes(s, placement) for s, rows in stages),
        ),
        limits=batch_limits(placement, MAX_CHUNK_FRAMES),
        frame_s=frame_s(config),
        segment_chars=MAX_PASSAGE_LENGTH,
        audio_bytes_per_s=4 * SAMPLE_RATE if placement.is_cpu else 0,
        voices_bytes=MIB,
        loading_bytes=3 * codes * shape.hidden * size,
        kv=decoder.kv_shape(
            shape, placement, usual, most, 1 / frame_s(config) + 4, state_bytes=rings
        ),
        graphed=frozenset(Phase),
    )
