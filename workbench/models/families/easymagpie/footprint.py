"""EasyMagpie's memory, computed from its config."""

from dataclasses import replace

from workbench.models.autoregressive.passage import MAX_PASSAGE_LENGTH, frame_cap
from workbench.models.autoregressive.runner import batch_limits
from workbench.models.contract import Placement
from workbench.models.decoder import footprint as decoder
from workbench.models.decoder.hybrid_config import EXPERTS
from workbench.models.families.easymagpie.config import CodecConfig, MagpieConfig
from workbench.models.footprint import Footprint, by_phase
from workbench.scheduler.work import Phase
from workbench.sizes import MIB

PASSAGE_FRAMES = frame_cap(MAX_PASSAGE_LENGTH, 0.08)
MAX_SPEAKER_ROWS = 512
MAX_TOKENS = MAX_SPEAKER_ROWS + 128 + PASSAGE_FRAMES  # with the context text and the delays
VOICES_BYTES = 32 * MIB
_USUAL_PROMPT_ROWS = 80  # with 5 s of a speaker
_MAX_CHUNK_FRAMES = 12


def _codec_values(codec: CodecConfig) -> tuple[int, int, int]:
    """Count the values in its blocks' weights, in a stream's tails, and in its widest frame."""
    widths, taps = [codec.input_filters, *codec.pre_upsample_filters], codec.kernel_size
    blocks = [(width, 2 * width, taps) for width in widths[:-1]]
    blocks += [(widths[-1], codec.hidden_filters, taps)] * codec.num_hidden_layers
    blocks += [(w, 2 * w, codec.resblock_kernel_size) for w in codec.resblock_upsample_filters]
    return (
        sum(2 * size * inner * taps for size, inner, taps in blocks),
        sum((size + inner) * taps for size, inner, taps in blocks),
        codec.frame_samples * blocks[-1][1] if blocks else codec.frame_samples,
    )


def _generation_bytes(config: MagpieConfig, placement: Placement) -> int:
    model, size = config.model, decoder.value_bytes(placement)
    books = model.codes_per_step * model.audio_vocabulary * model.audio_embedding_dim
    phonemes = model.phoneme_stacking_factor * model.phoneme_vocab_size * model.hidden_size
    matrices = model.parameters() + decoder.parameters(model.local) + books + phonemes
    is_half = model.torch_dtype == "bfloat16"
    text = model.text_vocab_size * model.hidden_size * (4 if model.torch_dtype == "float32" else 2)
    each = decoder.matrix_bytes(placement) if is_half else size
    return matrices * each + (books + phonemes) * size + text


def estimate(config: MagpieConfig, placement: Placement) -> Footprint:
    model, codec, size = config.model, config.codec, decoder.value_bytes(placement)
    weights, tails, widest = _codec_values(codec)
    frame_s = config.step_samples / codec.output_sample_rate
    experts = model.num_experts_per_tok if placement.is_cpu else model.n_routed_experts
    row = decoder.row_bytes(model.attention, placement)
    if EXPERTS in model.pattern:
        row += 4 * experts * model.moe_intermediate_size * size
    memory = 4 * model.mamba_width * model.ssm_state_size  # one layer's, which a step copies
    noise = 4 * model.codes_per_step * model.audio_vocabulary
    scan = 12 * model.mamba_num_heads * _USUAL_PROMPT_ROWS + 32 * model.conv_width
    usual = _USUAL_PROMPT_ROWS + PASSAGE_FRAMES
    kv = decoder.kv_shape(model.attention, placement, usual, MAX_TOKENS, 1 / frame_s)
    return Footprint(
        weights=by_phase(
            0,
            _generation_bytes(config, placement),
            # The CPU's kernels keep larger, transformed weights.
            4 * weights * (1.45 if placement.is_cpu else 1),
        ),
        unit_bytes=by_phase(
            row + scan, row + 2 * (memory + noise), 32 * widest * model.frame_stacking_factor
        ),
        limits=batch_limits(placement, _MAX_CHUNK_FRAMES),
        frame_s=frame_s,
        segment_chars=MAX_PASSAGE_LENGTH,
        audio_bytes_per_s=4 * codec.output_sample_rate if placement.is_cpu else 0,
        voices_bytes=VOICES_BYTES,
        head_cache_bytes=decoder.head_cache_bytes(model.local, model.codes_per_step, placement),
        kv=replace(kv, state_bytes=model.state_bytes + 2 * 4 * tails),
        graphed=frozenset({Phase.GENERATION, Phase.VOCODER}),
    )
