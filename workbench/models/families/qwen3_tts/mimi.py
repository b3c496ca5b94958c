"""A clip's codes, from the codec's encoder, which is Mimi's. It runs only when a voice is baked."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.layers import llama_layer
from workbench.models.families.qwen3_tts.config import CodecEncoderConfig
from workbench.models.kernels.conv import convolve
from workbench.models.layers.seanet import SeanetEncoder
from workbench.models.loading.weight_reader import WeightReader


class MimiEncoder:
    def __init__(self, read: WeightReader, config: CodecEncoderConfig) -> None:
        hidden = config.hidden_size
        self._convs = SeanetEncoder(
            read.under("encoder.layers"),
            filters=config.num_filters,
            width=hidden,
            ratios=config.upsampling_ratios,
            taps=(config.kernel_size, config.residual_kernel_size, config.last_kernel_size),
            residual_layers=config.num_residual_layers,
            dilation_base=config.dilation_growth_rate,
            compress=config.compress,
        )

        # No sliding window: the transformers version that the reference code uses ignores it.
        shape = config.shape(epsilon=config.norm_eps)
        blocks = (read.under(f"encoder_transformer.layers.{n}") for n in range(shape.layers))
        self._transformer = Backbone(
            shape, [llama_layer(b, shape, scaled=True, plain=True) for b in blocks], None
        )
        self._downsample = read.take("downsample.conv.weight", hidden, hidden, 4)

        counts = {"semantic": config.num_semantic_quantizers}
        counts["acoustic"] = config.num_quantizers - counts["semantic"]
        self._quantizers = [
            _read_quantizer(read.under(f"quantizer.{name}_residual_vector_quantizer"), n, config)
            for name, n in counts.items()
        ]

    def __call__(self, samples: Tensor, groups: int) -> Tensor:
        """Give a clip's codes, `[frames, groups]`."""
        x = self._transformer.forward_whole(self._convs(samples)).T[None]
        x = convolve(F.pad(x, (2, x.shape[2] % 2), "replicate"), self._downsample, None, [2])[0]
        codes: list[Tensor] = []
        for projection, books in self._quantizers:
            left = x.T if projection is None else x.T @ projection.T
            for book in books[: groups - len(codes)]:
                codes.append(torch.cdist(left, book).argmin(1))
                left = left - book[codes[-1]]
        return torch.stack(codes, 1)


def _read_quantizer(
    read: WeightReader, books: int, config: CodecEncoderConfig
) -> tuple[Tensor | None, list[Tensor]]:
    projection, size = None, config.vector_quantization_hidden_dimension
    if size != config.hidden_size:
        projection, _ = read.pointwise("input_proj", size, config.hidden_size, biased=False)
        read.take("output_proj.weight", config.hidden_size, size, 1)  # for decoding only
    tables = []
    for book in (read.under(f"layers.{n}.codebook") for n in range(books)):
        book.take("initialized", 1)
        tables.append(book.codebook("embed_sum", config.codebook_size, config.codebook_dim))
    return projection, tables
