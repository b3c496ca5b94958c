"""A `.nemo` archive, read without NeMo. Nothing in it is run, or unpacked under its own name."""

import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Annotated, Any, Literal, TypeVar

import yaml
from pydantic import BaseModel, Field, ValidationError
from torch import Tensor

from workbench.errors import WorkbenchError, one_line
from workbench.models.loading.configs import Size
from workbench.models.loading.pickles import load_pickle

T = TypeVar("T", bound=BaseModel)
_MAX_CONFIG_BYTES = 5_000_000


class NemoQuantizerConfig(BaseModel):
    target: str = Field(alias="_target_", pattern=r"\.GroupFiniteScalarQuantizer$")
    num_groups: Annotated[int, Field(gt=0, le=64)]
    num_levels_per_group: list[int]


class _TrainingMode(BaseModel):
    text_input_mode: str = "streaming"
    streaming_phonemes_delay: int = 0
    streaming_speech_delay: int = 0


class _NemoTokenizerConfig(BaseModel):
    target: Literal["AutoTokenizer"] = Field(alias="_target_")
    pretrained_model: str


class NemoModelConfig(BaseModel):
    """The model's config in a `.nemo` archive, with NeMo's defaults."""

    decoder_type: Literal["nemotron_h"]
    local_transformer_type: Literal["autoregressive"]
    use_multiturn_dataset: Literal[False] = False
    nemotron_h_config: dict[str, Any] = {}
    embedding_dim: Size
    audio_embedding_dim: Size | None = None
    vector_quantizer: NemoQuantizerConfig | None = None
    frame_stacking_factor: int = 1
    training_modes: Annotated[list[_TrainingMode], Field(min_length=1)] | None = None

    text_tokenizers: Annotated[dict[str, _NemoTokenizerConfig], Field(min_length=1, max_length=1)]
    use_bpe_char_tokenizer: bool = False
    disable_subword_embedding: bool = False
    disable_cas_for_context_text: bool = False
    add_language_to_context_text: bool = False

    phoneme_tokenizer: dict[str, Any] | None = None
    phoneme_stacking_factor: int = 1
    phoneme_corruption_batch_prob: float | None = None
    phoneme_confidence_unk_threshold: float = 0

    use_speaker_encoder: bool = False
    speaker_encoder: None = None  # a custom speaker encoder is not supported
    speaker_encoder_n_layers: Size = 1
    speaker_encoder_n_heads: Size = 12
    speaker_encoder_d_ffn: Size | None = None

    local_transformer_n_layers: int = 2
    local_transformer_n_heads: int = 1
    local_transformer_hidden_dim: int = 256

    @property
    def modes(self) -> list[_TrainingMode]:
        return self.training_modes or [
            _TrainingMode(streaming_phonemes_delay=4, streaming_speech_delay=8)
        ]


class _NemoDecoderConfig(BaseModel):
    target: str = Field(alias="_target_", pattern=r"\.ResNetDecoder$", exclude=True)
    is_causal: Literal[True] = Field(exclude=True)
    input_dim: int
    input_filters: int
    hidden_filters: int
    num_hidden_layers: int = Field(alias="n_hidden_layers")
    pre_upsample_rates: list[int] = Field(alias="pre_up_sample_rates")
    pre_upsample_filters: list[int] = Field(alias="pre_up_sample_filters")
    resblock_upsample_rates: list[int] = Field(alias="resblock_up_sample_rates")
    resblock_upsample_filters: list[int] = Field(alias="resblock_up_sample_filters")
    kernel_size: int = 3
    resblock_kernel_size: int = Field(7, alias="resblock_up_sample_kernel_size")
    activation: str = "half_snake"


class NemoCodecConfig(BaseModel):
    audio_decoder: _NemoDecoderConfig
    vector_quantizer: NemoQuantizerConfig
    sample_rate: int
    output_sample_rate: int | None = None


def checked(kind: type[T], data: object, path: Path) -> T:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:100] or "its config"
        raise WorkbenchError(
            f"{str(path)!r} cannot be converted ({where}: {first['msg']}). "
            "Give an EasyMagpie model with a Nemotron-H backbone, and its causal codec."
        ) from None


@contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    try:
        with tarfile.open(path) as archive:
            found = (m for m in archive if m.isfile() and PurePosixPath(m.name).name == name)
            if not (member := next(found, None)) or not (file := archive.extractfile(member)):
                raise tarfile.ReadError(f"it has no {name}")
            yield file
    except (
        OSError,
        EOFError,
        RecursionError,
        ValueError,  # from YAML, for an impossible date or number
        tarfile.TarError,
        zlib.error,
        yaml.YAMLError,
    ) as error:
        raise WorkbenchError(
            f"Cannot read {str(path)!r} as a .nemo archive: {one_line(error)}. "
            "Check the path and the free disk space, or fetch it again."
        ) from error


def read_settings(kind: type[T], path: Path) -> T:
    with _member(path, "model_config.yaml") as file:
        if len(text := file.read(_MAX_CONFIG_BYTES + 1)) > _MAX_CONFIG_BYTES:
            raise tarfile.ReadError("its config is too large")
        return checked(kind, yaml.safe_load(text), path)


def read_weights(path: Path, scratch: Path) -> dict[str, Tensor]:
    """Memory-map the weights from a copy under `scratch`, which must outlive them."""
    copy = Path(tempfile.mkdtemp(dir=scratch), path.name)
    with _member(path, "model_weights.ckpt") as file, copy.open("wb") as out:
        shutil.copyfileobj(file, out)
    tensors = load_pickle(copy)
    if not isinstance(tensors, dict) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in tensors.items()
    ):
        raise WorkbenchError(f"{str(path)!r} holds more than named tensors. Fetch it again.")
    return tensors
