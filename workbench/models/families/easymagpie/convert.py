"""Converts NeMo's archives to a model folder. Tensors keep their dtype and their values."""

import json
import math
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from workbench.errors import WorkbenchError, one_line
from workbench.models.families.easymagpie import archive, precompute
from workbench.models.families.easymagpie.archive import NemoCodecConfig, NemoModelConfig, checked
from workbench.models.families.easymagpie.config import (
    ARCHITECTURE,
    CODEC_FOLDER,
    LANGUAGES,
    SPEAKERS_FOLDER,
    CodecConfig,
    MagpieConfig,
    ModelConfig,
)
from workbench.models.families.easymagpie.tokenizer import read_plain_tokenizer
from workbench.models.loading import hub
from workbench.models.loading.checkpoint import InMemoryCheckpoint
from workbench.models.loading.configs import read_json
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import choose_placement, inference

_KEPT = (
    "decoder.layers.",
    "decoder.norm_f.",
    "audio_embeddings.",
    "audio_in_projection.",
    "local_transformer",
    "phoneme_",
    "task_embedding.",
)
# Heads that only training uses, a second name for the text table, and constants.
_DROPPED = (
    "final_proj.",
    "audio_out_projection.",
    "lm_text_head.",
    "decoder.embeddings.",
    "_codec_",
)
_POINTWISE = re.compile(r"(.*\.pos_ff\.\w+)\.conv\.weight")


def convert(source: Path, folder: Path, codec: Path | None, tokenizer: str | None) -> None:
    """Write the folder atomically. `tokenizer` replaces the one that the archive names."""
    if codec is None:
        raise WorkbenchError("EasyMagpie's codec is an archive of its own. Give it with --codec.")
    if os.path.lexists(folder):
        raise WorkbenchError(f"{str(folder)!r} exists. Choose another name.")
    device = torch.device(choose_placement(None, "float32").device)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, inference(device):
            _write(source, codec, tokenizer, Path(scratch, "made"), device)
            Path(scratch, "made").rename(folder)
    except (OSError, SafetensorError) as error:
        raise WorkbenchError(
            f"Cannot write {str(folder)!r}: {one_line(error)}. Choose another place."
        ) from error


def _write(
    source: Path, codec: Path, tokenizer: str | None, made: Path, device: torch.device
) -> None:
    settings = archive.read_settings(NemoModelConfig, source)
    codec_settings = archive.read_settings(NemoCodecConfig, codec)
    [named] = settings.text_tokenizers.values()
    locate = hub.locator(tokenizer or named.pretrained_model)
    words = read_plain_tokenizer(locate("tokenizer.json"))

    tensors = _as_linear(archive.read_weights(source, made.parent))
    checkpoint = InMemoryCheckpoint(tensors, source, device)
    read = WeightReader(checkpoint, "", torch.float32)
    size = words.get_vocab_size() + precompute.SPECIAL_TOKENS
    phonemes = (
        checkpoint.shape_of("phoneme_embeddings.0.weight")[0] if settings.phoneme_tokenizer else 0
    )
    described, codec_described = _describe(settings, codec_settings, size, phonemes)
    config = checked(ModelConfig, described, source)
    configs = MagpieConfig(config, checked(CodecConfig, codec_described, codec))

    width, table = config.hidden_size, None
    if not settings.disable_subword_embedding:
        table = read.take("text_embedding.weight", size, width).cpu()
    parts = [] if table is None else [table]
    if settings.use_bpe_char_tokenizer or table is None:
        vocabulary = words.get_vocab()
        padding = _padding_token(locate("tokenizer_config.json"), vocabulary)
        by_characters = precompute.embed_by_characters(
            read.under("cas_encoder"), vocabulary, padding, width
        )
        parts = [by_characters if table is None else by_characters.add_(table)]
    if settings.disable_cas_for_context_text and table is not None:
        for text in dict.fromkeys(map(config.context_text, LANGUAGES)):
            parts.append(table[words.encode(text, add_special_tokens=False).ids])
            config.context_tokens[text] = [*range(size, size := size + len(parts[-1]))]
        config.text_vocab_size = size
    speaker = precompute.default_speaker(read, settings, config)
    checkpoint.skip(_KEPT + _DROPPED)
    checkpoint.finish()

    kept = {name: tensor for name, tensor in tensors.items() if name.startswith(_KEPT)}
    kept["text_embedding.weight"] = torch.cat(parts)
    _save(made, kept, {"architectures": [ARCHITECTURE], **config.model_dump()})
    decoder = {
        name.replace(".activation.snake_act.", "."): tensor
        for name, tensor in archive.read_weights(codec, made.parent).items()
        if name.startswith("audio_decoder.")
    }
    _save(made / CODEC_FOLDER, decoder, configs.codec.model_dump())
    shutil.copyfile(locate("tokenizer.json"), made / "tokenizer.json")
    (made / SPEAKERS_FOLDER).mkdir()
    torch.save({"speaker_encoding": speaker}, made / SPEAKERS_FOLDER / "default.pt")


def _as_linear(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Kernel-1 convolutions become linear layers, and causal masks are left out."""
    plain = {}
    for name, tensor in tensors.items():
        if (match := _POINTWISE.fullmatch(name)) and tensor.shape[2:] == (1,):
            plain[f"{match[1]}.weight"] = tensor[:, :, 0]
        elif not name.endswith(".causal_mask"):
            plain[name] = tensor
    return plain


def _describe(
    settings: NemoModelConfig, codec: NemoCodecConfig, tokens: int, phonemes: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give the model's config and the codec's. The model may regroup the codec's codebooks."""
    theirs, mode = codec.vector_quantizer, settings.modes[0]
    ours = settings.vector_quantizer or theirs
    if (
        ours.num_levels_per_group * ours.num_groups
        != theirs.num_levels_per_group * theirs.num_groups
    ):
        raise WorkbenchError(
            "The codec's levels are not the model's. Use the codec that it was trained with."
        )
    if mode.text_input_mode != "streaming" or "time_step_limit" in settings.nemotron_h_config:
        raise WorkbenchError(
            "The model takes its text whole, or limits its Mamba time steps, and neither is "
            "supported. Convert a streaming model."
        )
    # The phoneme table ends with the start and end tokens, and in newer models an unknown one.
    special_phonemes = 2 if settings.phoneme_corruption_batch_prob is None else 3
    alike = set(NemoModelConfig.model_fields) & set(ModelConfig.model_fields)
    model = {
        "hidden_size": settings.embedding_dim,
        **settings.nemotron_h_config,
        **settings.model_dump(include=alike),
        **mode.model_dump(),
        "text_vocab_size": tokens,
        "text_eos_id": tokens - 2,
        "num_task_embeddings": len(settings.modes) if len(settings.modes) > 1 else 0,
        "audio_embedding_dim": settings.audio_embedding_dim or settings.embedding_dim,
        "num_audio_codebooks": ours.num_groups,
        "codebook_size": math.prod(ours.num_levels_per_group),
        "phoneme_stacking_factor": settings.phoneme_stacking_factor if phonemes else 0,
        "phoneme_vocab_size": phonemes,
        "phoneme_bos_id": phonemes - special_phonemes if phonemes else None,
    }
    return model, {
        **codec.audio_decoder.model_dump(),
        "num_levels_per_group": ours.num_levels_per_group,
        "output_sample_rate": codec.output_sample_rate or codec.sample_rate,
    }


def _padding_token(path: Path, vocabulary: dict[str, int]) -> int:
    settings = read_json(path)
    token = settings.get("pad_token") or settings.get("unk_token")
    token = str(token.get("content") if isinstance(token, dict) else token)
    if token not in vocabulary:
        raise WorkbenchError(
            f"{str(path)!r} names no pad_token or unk_token. Give the model's own."
        )
    return vocabulary[token]


def _save(folder: Path, tensors: dict[str, Tensor], config: dict[str, Any]) -> None:
    folder.mkdir()
    save_file({name: t.contiguous() for name, t in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config, indent=2))
