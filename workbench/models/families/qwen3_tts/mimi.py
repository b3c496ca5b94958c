"""A clip's codes, from the codec's encoder, which is Mimi's. It runs only when a voice is baked."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.layers import llama_layer
from workbench.models.families.qwen3_tts.config import CodecEncoderConfig
from workbench.models.kernels.conv import convolve
from workbench.models.loading.weight_reader import WeightReader

_Module = Callable[[Tensor], Tensor]  # of `[channels, time]`


def _causal(
    read: WeightReader,
    name: str,
    *shape: int,
    stride: int = 1,
    dilation: int = 1,
    is_last: bool = False,
) -> _Module:
    weights = read.affine(f"{name}.conv", *shape, biased=not is_last)

    def run(x: Tensor) -> Tensor:
        padding = (dilation * (shape[2] - 1) + 1 - stride, -x.shape[1] % stride)
        padded = F.pad(x[None], padding, "replicate" if is_last else "constant")
        return convolve(padded, *weights, [stride], dilation=[dilation])[0]

    return run


def _residual(read: WeightReader, size: int, dilation: int, config: CodecEncoderConfig) -> _Module:
    inner = size // config.compress
    first = _causal(read, "block.1", inner, size, config.residual_kernel_size, dilation=dilation)
    second = _causal(read, "block.3", size, inner, 1)
    return lambda x: x + second(F.elu(first(F.elu(x))))


class MimiEncoder:
    def __init__(self, read: WeightReader, config: CodecEncoderConfig) -> None:
        convs, size, hidden = read.under("encoder.layers"), config.num_filters, config.hidden_size
        layers = self._layers = [_causal(convs, "0", size, 1, config.kernel_size)]
        for ratio in reversed(config.upsampling_ratios):
            for n in range(config.num_residual_layers):
                layers.append(
                    _residual(
                        convs.under(str(len(layers))), size, config.dilation_growth_rate**n, config
                    )
                )
            layers += [
                F.elu,
                _causal(convs, str(len(layers) + 1), 2 * size, size, 2 * ratio, stride=ratio),
            ]
            size *= 2
        layers += [
            F.elu,
            _causal(convs, str(len(layers) + 1), hidden, size, config.last_kernel_size),
        ]

        # No sliding window: the transformers version that the reference code uses ignores it.
        shape = config.shape(epsilon=config.norm_eps)
        blocks = (read.under(f"encoder_transformer.layers.{n}") for n in range(shape.layers))
        backbone = Backbone(
            shape, [llama_layer(b, shape, scaled=True, plain=True) for b in blocks], None
        )
        layers.append(lambda x: backbone.forward_whole(x.T.contiguous()).T)
        layers.append(_causal(read, "downsample", hidden, hidden, 4, stride=2, is_last=True))

        counts = {"semantic": config.num_semantic_quantizers}
        counts["acoustic"] = config.num_quantizers - counts["semantic"]
        self._quantizers = [
            _read_quantizer(read.under(f"quantizer.{name}_residual_vector_quantizer"), n, config)
            for name, n in counts.items()
        ]

    def __call__(self, samples: Tensor, groups: int) -> Tensor:
        """Give a clip's codes, `[frames, groups]`."""
        x = samples[None]
        for layer in self._layers:
            x = layer(x)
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
