"""A language model's config.json, and its memory."""

from typing import Any, Literal

from workbench.models.contract import MAX_SEQUENCES, Placement
from workbench.models.decoder import footprint as decoder
from workbench.models.decoder.shape import DecoderConfig, Shape
from workbench.models.footprint import Footprint, by_phase
from workbench.models.loading.configs import Size
from workbench.scheduler.work import BatchLimits, Phase

TOKEN_S = 0.3  # about the time that it takes to speak a token
_MAX_CONTEXT, _USUAL_TOKENS, _PREFILL_TOKENS = 8192, 1024, 64


class LanguageModelConfig(DecoderConfig):
    model_type: Literal["llama", "qwen2", "qwen3", "mistral", "gpt2"]
    vocab_size: Size
    tie_word_embeddings: bool | None = None
    eos_token_id: int | list[int] | None = None
    use_sliding_window: Literal[False] = False
    scale_attn_by_inverse_layer_idx: Literal[False] = False

    @property
    def context(self) -> int:
        return min(_MAX_CONTEXT, self.max_position_embeddings)

    def backbone(self) -> Shape:
        choices: dict[str, dict[str, Any]] = {
            "llama": {},
            "qwen2": {"biased": frozenset({"qkv"})},
            "qwen3": {"qk_norm": True},
            "mistral": {"window": self.sliding_window},
            "gpt2": {"rope": None},
        }
        return self.shape(**choices[self.model_type])

    def estimate(self, placement: Placement) -> Footprint:
        shape, table = self.backbone(), self.vocab_size * self.hidden_size
        weights = (decoder.parameters(shape) + table) * decoder.matrix_bytes(placement) + 2 * table
        rows = _PREFILL_TOKENS * (1 if placement.is_cpu else 8)
        usual = min(_USUAL_TOKENS, self.context)
        return Footprint(
            weights=by_phase(0, weights, 0),
            unit_bytes=by_phase(decoder.row_bytes(shape, placement), 72 * self.vocab_size, 0),
            limits={
                Phase.CONDITIONING: BatchLimits(MAX_SEQUENCES, rows, rows),
                Phase.GENERATION: BatchLimits(MAX_SEQUENCES, MAX_SEQUENCES, 1),
                Phase.VOCODER: BatchLimits(1, 1, 1),
            },
            frame_s=TOKEN_S,
            segment_chars=1,
            audio_bytes_per_s=0,
            loading_bytes=16 * table if placement.is_cpu else 0,
            kv=decoder.kv_shape(shape, placement, usual, self.context, 1 / TOKEN_S),
            graphed=frozenset({Phase.CONDITIONING, Phase.GENERATION}),
        )
