"""The parts from which a fast family is built. Importing this loads torch.

`docs/adding-a-model.md` says what each is for. Pocket TTS is written with nothing else.
"""

from workbench.models.autoregressive.model import AutoregressiveModel, Signature
from workbench.models.autoregressive.passage import MAX_PASSAGE_LENGTH, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner, batch_limits
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.backend import Heads
from workbench.models.decoder.codec import Codec
from workbench.models.decoder.footprint import (
    kv_shape,
    matrix_bytes,
    ring_tokens,
    row_bytes,
    token_bytes,
    value_bytes,
)
from workbench.models.decoder.layers import DecoderLayer
from workbench.models.decoder.prompt import NO_ID, Prompt, floats_as_ids, ids_as_floats
from workbench.models.decoder.runner import AnyDecoderRunner, Row
from workbench.models.decoder.shape import Rope, Shape
from workbench.models.kernels.activations import elu
from workbench.models.kernels.conv import Conv, filter_to_one, make_conv
from workbench.models.kernels.linear import Affine, Linear, to_linear
from workbench.models.kernels.noise import make_key, normal, uniform
from workbench.models.kernels.norm import Norm
from workbench.models.layers.causal import CausalConv, CausalUpsample, ChunkBatch
from workbench.models.layers.seanet import SeanetEncoder
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.configs import Size, parse_config
from workbench.models.loading.hub import Locate, Repo, locator
from workbench.models.loading.hub_errors import HubAccessError, MissingFileError
from workbench.models.loading.model_files import FileList
from workbench.models.loading.tokenizer import dummy_encoder, read_tokenizer
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.own_thread import in_own_thread
from workbench.models.runtime.devices import check_finite, inference
from workbench.models.runtime.transfers import Array

__all__ = [
    "MAX_PASSAGE_LENGTH",
    "NO_ID",
    "Affine",
    "AnyDecoderRunner",
    "Array",
    "AutoregressiveModel",
    "AutoregressiveRunner",
    "AutoregressiveStream",
    "Backbone",
    "CausalConv",
    "CausalUpsample",
    "Checkpoint",
    "ChunkBatch",
    "Codec",
    "Conv",
    "DecoderLayer",
    "FileList",
    "Heads",
    "HubAccessError",
    "Linear",
    "Locate",
    "MissingFileError",
    "Norm",
    "Passage",
    "Prompt",
    "Repo",
    "Rope",
    "Row",
    "SeanetEncoder",
    "Shape",
    "Signature",
    "Size",
    "StepOutput",
    "WeightReader",
    "batch_limits",
    "check_finite",
    "dummy_encoder",
    "elu",
    "filter_to_one",
    "floats_as_ids",
    "ids_as_floats",
    "in_own_thread",
    "inference",
    "kv_shape",
    "locator",
    "make_conv",
    "make_key",
    "matrix_bytes",
    "normal",
    "open_checkpoint",
    "parse_config",
    "read_tokenizer",
    "ring_tokens",
    "row_bytes",
    "to_linear",
    "token_bytes",
    "uniform",
    "value_bytes",
]
