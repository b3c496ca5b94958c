"""Qwen3-TTS's memory: the talker's is computed, and the codec's was measured."""

from workbench.models.autoregressive.passage import MAX_PASSAGE_LENGTH, frame_cap
from workbench.models.autoregressive.runner import batch_limits
from workbench.models.contract import Placement
from workbench.models.decoder import footprint as decoder
from workbench.models.families.qwen3_tts.codec import MAX_CHUNK_FRAMES
from workbench.models.families.qwen3_tts.config import QwenConfig
from workbench.models.footprint import Footprint, by_phase
from workbench.scheduler.work import Phase
from workbench.sizes import MIB

MAX_PREFIX_ROWS = 2000  # of an instruction, or of a reference clip with its transcript
# The most that a passage's text and frames can come to.
PASSAGE_TOKENS = MAX_PASSAGE_LENGTH + frame_cap(MAX_PASSAGE_LENGTH, 0.08)
MAX_TOKENS = MAX_PREFIX_ROWS + MAX_PASSAGE_LENGTH + PASSAGE_TOKENS
VOICES_BYTES = 64 * MIB
_PLAIN_PREFIX_ROWS = 24
# As released.
_CODEC_WIDTH, _CODEC_PARAMETERS, _ENCODER_BYTES, _TAIL_VALUES = 1536, 114e6, 104e6, 230e3


def estimate(config: QwenConfig, placement: Placement) -> Footprint:
    talker, codec = config.model.talker_config, config.codec
    inner, shape, wide = talker.code_predictor_config, talker.backbone(), talker.text_hidden_size
    books = (talker.num_code_groups - 1) * inner.vocab_size
    matrices = decoder.parameters(shape) + decoder.parameters(inner.backbone())
    matrices += books * inner.hidden_size + (talker.vocab_size + wide) * shape.hidden + wide**2
    tables = talker.text_vocab_size * wide + (books + 2 * talker.vocab_size) * shape.hidden

    size, width = decoder.value_bytes(placement), codec.decoder_config.decoder_dim / _CODEC_WIDTH
    # Only baking uses the encoders, so they stay on the CPU.
    has_encoders = config.model.tts_model_type == "base" and placement.is_cpu
    frame_s = codec.decoder_config.frame_samples / codec.output_sample_rate
    window = codec.decoder_config.backbone()
    ring = decoder.ring_tokens(window, MAX_CHUNK_FRAMES) * decoder.token_bytes(window, placement)
    slot = ring + round(2 * _TAIL_VALUES * size * width)
    vocoder_frame = 1.33e6 * size * max(width, 0.25)  # a narrow codec's falls no further
    usual = PASSAGE_TOKENS + _PLAIN_PREFIX_ROWS
    return Footprint(
        weights=by_phase(
            _ENCODER_BYTES * width**2 if has_encoders else 0,
            matrices * decoder.matrix_bytes(placement) + 2 * tables,
            # The CPU's kernels keep larger, transformed weights.
            _CODEC_PARAMETERS * size * width**2 * (1.35 if placement.is_cpu else 1),
        ),
        unit_bytes=by_phase(decoder.row_bytes(shape, placement), 760e3, vocoder_frame),
        limits=batch_limits(placement, MAX_CHUNK_FRAMES),
        frame_s=frame_s,
        segment_chars=MAX_PASSAGE_LENGTH,
        audio_bytes_per_s=4 * codec.output_sample_rate if placement.is_cpu else 0,
        loading_bytes=round(200e6 * width**2) if placement.is_cpu else 0,
        voices_bytes=VOICES_BYTES,
        head_cache_bytes=decoder.head_cache_bytes(
            inner.backbone(), talker.num_code_groups, placement
        ),
        kv=decoder.kv_shape(shape, placement, usual, MAX_TOKENS, 1 / frame_s + 4, state_bytes=slot),
        graphed=frozenset(Phase),
    )
