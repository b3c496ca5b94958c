"""ChatTTS's memory: the backbone's is computed, and the vocoder's was measured."""

from workbench.models.autoregressive.runner import batch_limits
from workbench.models.contract import Model, Placement
from workbench.models.decoder import footprint as decoder
from workbench.models.families.chattts.config import RELEASED, ChatTtsConfig
from workbench.models.families.chattts.text import FRAMING_TOKENS
from workbench.models.families.chattts.vocoder import FRAME_SAMPLES, LOOKAHEAD_FRAMES, SAMPLE_RATE
from workbench.models.footprint import Footprint, by_phase
from workbench.scheduler.work import Phase

MAX_PASSAGE_LENGTH = 300  # about 20 s of speech, which leaves a slow speaker room within MAX_FRAMES
MAX_FRAMES, MAX_REFINED_TOKENS = 2048, 384  # the reference code's limits
MAX_TOKENS = FRAMING_TOKENS + MAX_REFINED_TOKENS + MAX_FRAMES
_MAX_CHUNK_FRAMES, _CONTEXT_FRAMES = 48, 6
_VOCODER_BYTES, _TAIL_BYTES, _FRAME_WORK_BYTES = 162e6, 415e3, 160e3  # as released


def estimate(config: ChatTtsConfig, placement: Placement) -> Footprint:
    shape, size = config.shape(), decoder.value_bytes(placement)  # the files are float32
    scale = shape.hidden / RELEASED.hidden_size
    table = (config.num_text_tokens + config.num_vq * config.num_audio_tokens) * shape.hidden
    row_bytes, frame_s = decoder.row_bytes(shape, placement), FRAME_SAMPLES / SAMPLE_RATE
    # A passage's first chunk takes its lookahead through the vocoder as well. On a GPU that is in
    # the graphs' pool, and the frames are on the host.
    stream_bytes = 4 * MAX_FRAMES * shape.hidden + LOOKAHEAD_FRAMES * _FRAME_WORK_BYTES * scale
    slot = round(2 * _TAIL_BYTES * scale)
    return Footprint(
        weights=by_phase(
            0, (decoder.parameters(shape) + 2 * table) * size, _VOCODER_BYTES * scale**2
        ),
        unit_bytes=by_phase(row_bytes, row_bytes + 64 * config.num_text_tokens, _FRAME_WORK_BYTES),
        limits=batch_limits(placement, _MAX_CHUNK_FRAMES, _CONTEXT_FRAMES),
        frame_s=frame_s,
        segment_chars=MAX_PASSAGE_LENGTH,
        audio_bytes_per_s=4 * SAMPLE_RATE if placement.is_cpu else 0,
        stream_bytes=round(stream_bytes) if placement.is_cpu else 0,
        voices_bytes=Model.voices_bytes,
        loading_bytes=3 * 4 * table,  # while the text head's weight norm is folded in
        kv=decoder.kv_shape(
            shape, placement, MAX_TOKENS, MAX_TOKENS, 1 / frame_s + 6, state_bytes=slot
        ),
        graphed=frozenset(Phase),
    )
