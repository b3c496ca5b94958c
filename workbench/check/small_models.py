"""A small model of each family. Those that have dummy weights need only their config files."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor

from workbench.models.loading.checkpoint import DummyCheckpoint

LANGUAGE_MODEL = "language model"
ONNX_FAMILIES = ("piper", "kokoro")
# The families share these sizes, so that Triton compiles few kernels. Heads have a real size.
_WIDTH, _INNER, _HEAD = 128, 256, 64
_DECODER = {
    "hidden_size": _WIDTH,
    "intermediate_size": _INNER,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": _HEAD,
}
_TEXT_TOKENS = 512
_GAINS = {2: 2.0, 3: 1.25}  # by rank. With more, convolutions would clip their audio
Files = dict[str, Any]


@contextmanager
def stronger_dummies() -> Iterator[None]:
    """Make dummy weights keep a signal's level. Otherwise biases drown it, and would hide a fault.

    It changes the whole process, so it is for a worker's.
    """
    take = DummyCheckpoint.take

    def scaled(checkpoint: DummyCheckpoint, name: str, *shape: int, **options: Any) -> Tensor:
        gain = _GAINS.get(len(shape), 1 / 16 if name.endswith("bias") else 1)
        return take(checkpoint, name, *shape, **options) * gain

    with patch.object(DummyCheckpoint, "take", scaled):
        yield


def _qwen() -> Files:
    from workbench.models.families.qwen3_tts.config import released_files

    model, _ = released_files("1.7", "CustomVoice")
    layers = _DECODER | {"num_code_groups": 4}
    talker = (
        model["talker_config"] | layers | {"code_predictor_config": layers, "rope_scaling": None}
    )
    talker |= {"text_vocab_size": _TEXT_TOKENS, "text_hidden_size": _WIDTH}
    names = "im_start im_end tts_pad tts_bos tts_eos".split()
    model |= {f"{name}_token_id": _TEXT_TOKENS - 1 - n for n, name in enumerate(names)}
    codec = {"codebook_dim": 32, "latent_dim": _WIDTH, "decoder_dim": 256, "num_quantizers": 4}
    return {
        "config.json": model | {"model_type": "qwen3_tts", "talker_config": talker},
        "generation_config.json": {},
        "speech_tokenizer/config.json": {
            "decoder_config": _DECODER | codec | {"sliding_window": 9}
        },
    }


def _xtts() -> Files:
    from workbench.models.families.xtts.config import RELEASED

    config = RELEASED.model_dump()
    config["model_args"] |= {"gpt_layers": 2, "gpt_n_model_channels": _WIDTH, "gpt_n_heads": 2}
    return {"config.json": config}


def _chattts() -> Files:
    from workbench.models.families.chattts.config import CONFIG_FILE

    tokens = {"num_audio_tokens": 626, "num_text_tokens": _TEXT_TOKENS, "num_vq": 4}
    return {CONFIG_FILE: _DECODER | tokens | {"model_type": "llama"}}


def _voxtral() -> Files:
    from workbench.models.families.voxtral.config import released_params

    sizes = {"dim": _WIDTH, "head_dim": _HEAD, "hidden_dim": _INNER, "n_heads": 4, "n_kv_heads": 2}
    config = released_params().model_dump(by_alias=True)
    audio, codec = config["multimodal"].values()
    audio |= {"semantic_codebook_size": 510, "acoustic_transformer_args": sizes | {"n_layers": 1}}
    codec |= {key: ",".join(map(str, codec[key])) for key in codec if key.endswith("_str")}
    codec |= sizes | {"decoder_transformer_lengths_str": "1,1,1,1", "voice": {"ar_male": 0}}
    more = {"model_type": "voxtral_tts", "n_layers": 2, "vocab_size": 2048}
    return {"params.json": config | sizes | more}


def _moss() -> Files:
    from workbench.models.families.moss.config import CODEC_FOLDER, RELEASED

    model, codec, books = RELEASED.model.model_dump(), RELEASED.codec.model_dump(), 4
    controls = [key for key in model if key.endswith("token_id")]
    model |= {key: _TEXT_TOKENS - 1 - n for n, key in enumerate(controls)}
    model |= {"n_vq": books, "language_config": _DECODER | {"vocab_size": _TEXT_TOKENS}}
    codec["quantizer_kwargs"]["num_quantizers"] = books
    codec["causal_transformer_context_duration"] = 0.8
    for stage in codec["decoder_kwargs"]:
        if stage["module_type"] == "Transformer":
            stage |= {"d_model": _WIDTH, "dim_feedforward": _INNER, "num_heads": 2, "num_layers": 1}
    return {"config.json": model, f"{CODEC_FOLDER}/config.json": codec}


def _easymagpie() -> Files:
    from workbench.models.families.easymagpie.config import ARCHITECTURE, CODEC_FOLDER, EXAMPLE

    model = EXAMPLE.model.model_dump() | _DECODER | {"architectures": [ARCHITECTURE]}
    model |= {"num_hidden_layers": 4, "hybrid_override_pattern": "ME*-", "num_audio_codebooks": 2}
    model |= {"mamba_num_heads": 8, "mamba_head_dim": 16, "ssm_state_size": 16, "n_groups": 2}
    model |= {"n_routed_experts": 4, "num_experts_per_tok": 2, "text_vocab_size": _TEXT_TOKENS}
    model |= {"moe_intermediate_size": _WIDTH, "moe_shared_expert_intermediate_size": _WIDTH}
    model |= {"audio_embedding_dim": _WIDTH, "local_transformer_hidden_dim": _WIDTH}
    model |= {"local_transformer_n_layers": 1, "local_transformer_n_heads": 2}
    codec = {"input_dim": 10, "input_filters": 128, "hidden_filters": 128, "num_hidden_layers": 1}
    codec_filters = {"pre_upsample_filters": [128], "resblock_upsample_filters": [64, 32, 32]}
    return {"config.json": model, f"{CODEC_FOLDER}/config.json": codec | codec_filters}


def _pocket() -> Files:
    from workbench.models.families.pocket.releases import RELEASES

    config = RELEASES["english"].config.model_dump()
    sizes = {"d_model": _WIDTH, "dim_feedforward": _INNER, "num_heads": 2, "num_layers": 2}
    config["flow_lm"] |= {"transformer": sizes, "flow": {"dim": _WIDTH, "depth": 2}}
    config["flow_lm"]["lookup_table"]["n_bins"] = _TEXT_TOKENS
    config["mimi"]["transformer"] = sizes | {"context": 40}
    config["mimi"]["seanet"] |= {"dimension": _WIDTH, "n_filters": 32}
    return {"config.yaml": config}  # JSON is YAML too


def _write_configs(files: Callable[[], Files], folder: Path) -> None:
    for name, content in files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))


def _write_language_model(folder: Path) -> None:
    letters = pre_tokenizers.ByteLevel.alphabet()
    config = _DECODER | {"model_type": "llama", "vocab_size": len(letters)}
    _write_configs(lambda: {"config.json": config}, folder)
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(sorted(letters))}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    layer = {
        "self_attn.q_proj": (4 * _HEAD, _WIDTH),
        "self_attn.k_proj": (2 * _HEAD, _WIDTH),
        "self_attn.v_proj": (2 * _HEAD, _WIDTH),
        "self_attn.o_proj": (_WIDTH, 4 * _HEAD),
        "mlp.gate_proj": (_INNER, _WIDTH),
        "mlp.up_proj": (_INNER, _WIDTH),
        "mlp.down_proj": (_WIDTH, _INNER),
        "input_layernorm": (_WIDTH,),
        "post_attention_layernorm": (_WIDTH,),
    }
    shapes = {f"model.layers.{n}.{name}": shape for n in range(2) for name, shape in layer.items()}
    shapes |= dict.fromkeys(["model.embed_tokens", "lm_head"], (len(letters), _WIDTH))
    shapes["model.norm"] = (_WIDTH,)
    with stronger_dummies():
        take = DummyCheckpoint(torch.device("cpu")).take
        tensors = {f"{name}.weight": take(f"{name}.weight", *size) for name, size in shapes.items()}
    save_file(tensors, folder / "model.safetensors")


def _write_onnx(family: str, folder: Path) -> None:
    from workbench.check import small_onnx  # only these two families need the onnx package

    {"piper": small_onnx.write_piper, "kokoro": small_onnx.write_kokoro}[family](folder)


# By the name of each family's first entry in the catalog. Each fills an empty folder.
WRITERS: dict[str, Callable[[Path], None]] = {
    "qwen3-tts": partial(_write_configs, _qwen),
    "piper": partial(_write_onnx, "piper"),
    "kokoro": partial(_write_onnx, "kokoro"),
    "pocket-tts": partial(_write_configs, _pocket),
    LANGUAGE_MODEL: _write_language_model,
    "xtts-v2": partial(_write_configs, _xtts),
    "chattts": partial(_write_configs, _chattts),
    "voxtral-tts": partial(_write_configs, _voxtral),
    "moss-tts": partial(_write_configs, _moss),
    "easymagpie": partial(_write_configs, _easymagpie),
}
