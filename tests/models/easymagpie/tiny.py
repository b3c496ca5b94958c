"""Tiny random EasyMagpie models, as the `.nemo` archives that NeMo itself restores."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
import torch
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.models.drawn import normal

HERE = Path(__file__).parent
TEXT = "The harbour was quiet that morning, and the boats lay still."
FRAMES, EVERY, HIDDEN = 20, 13, 32
MODULES = "nemo.collections.tts.modules.audio_codec_modules"
_WORDS = f"{TEXT} By noon the wind had turned. Someone else"
_END, _PHONEME_END = 65, 81

BACKBONE = {
    "hidden_size": HIDDEN,
    "num_hidden_layers": 7,
    "hybrid_override_pattern": "ME*M-",  # it repeats
    "vocab_size": 8,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "mamba_num_heads": 6,
    "mamba_head_dim": 8,
    "ssm_state_size": 4,
    "n_groups": 2,
    "chunk_size": 8,
    "intermediate_size": 48,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "moe_shared_expert_intermediate_size": 64,
    "routed_scaling_factor": 2.5,
}


def _modes(*delays):
    return [
        {"text_input_mode": "streaming", "streaming_phonemes_delay": a, "streaming_speech_delay": b}
        for a, b in delays
    ]


def _quantizer(groups, levels):
    target = f"{MODULES}.GroupFiniteScalarQuantizer"
    return {"_target_": target, "num_groups": groups, "num_levels_per_group": levels}


VARIANTS = {
    "served": {  # as NVIDIA's server describes its model
        "training_modes": _modes((3, 5)),
        "vector_quantizer": _quantizer(2, [4, 4, 4]),
        "use_speaker_encoder": True,
        "speaker_encoder_n_heads": 4,
        "add_language_to_context_text": True,
        "disable_subword_embedding": True,
        "disable_lm_text_head": True,
        "phoneme_corruption_batch_prob": 0.1,
        "phoneme_confidence_unk_threshold": 0.08,
    },
    "other": {  # every choice made the other way
        "training_modes": _modes((0, 1), (2, 4)),
        "audio_embedding_dim": 16,
        "local_transformer_hidden_dim": 48,
        "phoneme_stacking_factor": 2,
        "disable_cas_for_context_text": True,
        "nemotron_h_config": BACKBONE
        | {"attention_bias": True, "mlp_bias": True, "use_bias": True, "use_conv_bias": False}
        | {"n_group": 3, "topk_group": 2, "norm_topk_prob": False, "mlp_hidden_act": "gelu"},
    },
}
CASES = {  # variant, text, voice, language
    "named": ("served", TEXT, "eng", "en"),
    "no clip": ("served", "By noon the wind had turned.", "default", "de"),
    "short": ("served", "The", "eng", "en"),
    "other named": ("other", TEXT, "eng", "en"),
    "other no clip": ("other", "The wind lay still.", "default", "en"),
}


def speaker():
    """Long enough for a prefill in two parts."""
    return torch.tensor(normal("speaker", (55, HIDDEN)), dtype=torch.float32)


def model_config(variant, folder):
    phonemes = "nemo.collections.common.tokenizers.text_to_speech.tts_tokenizers.IPABPETokenizer"
    text = {"_target_": "AutoTokenizer", "pretrained_model": str(folder / "tokenizer")}
    return {
        "decoder_type": "nemotron_h",
        "nemotron_h_config": BACKBONE,
        "embedding_dim": HIDDEN,
        "hidden_dim": HIDDEN,
        "codecmodel_path": str(folder / "codec.nemo"),
        "use_bpe_char_tokenizer": True,
        "frame_stacking_factor": 2,
        "local_transformer_type": "autoregressive",
        "local_transformer_n_layers": 2,
        "local_transformer_n_heads": 2,
        "local_transformer_hidden_dim": HIDDEN,
        "phoneme_tokenizer": {"_target_": phonemes, "tokenizer_path": str(folder / "ipa.json")},
        "text_tokenizers": {"main": text},
        **VARIANTS[variant],
    }


def codec_config(variant):
    """The served model regroups its codec's six dimensions."""
    losses = "nemo.collections.tts.losses.audio_codec_loss"
    return {
        "sample_rate": 16_000,
        "output_sample_rate": 22_050,
        "samples_per_frame": 640,
        "audio_encoder": {"_target_": "torch.nn.Identity"},
        "vector_quantizer": _quantizer(3, [4, 4])
        if variant == "served"
        else _quantizer(2, [8, 4, 2]),
        "audio_decoder": {
            "_target_": f"{MODULES}.ResNetDecoder",
            "input_dim": 6,
            "input_filters": 32,
            "pre_up_sample_rates": [2],
            "pre_up_sample_filters": [32],
            "n_hidden_layers": 2,
            "hidden_filters": 64,
            "resblock_up_sample_rates": [9, 7, 7],
            "resblock_up_sample_filters": [16, 4, 2],
            "is_causal": True,
        },
        "loss_resolutions": [],
        "mel_loss_dims": [],
        "commit_loss_scale": 0,
        "generator_loss": {"_target_": f"{losses}.GeneratorSquaredLoss"},
        "discriminator_loss": {"_target_": f"{losses}.DiscriminatorSquaredLoss"},
    }


def write_tokenizers(folder):
    """Bytes, and a token for each of a few words."""
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words = [piece for piece, _ in splitter.pre_tokenize_str(_WORDS)]
    tokens = dict.fromkeys(["<unk>", *sorted(splitter.alphabet()), *words])
    vocabulary = {token: n for n, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    tokenizer.pre_tokenizer = splitter
    tokenizer.add_special_tokens(["<unk>"])
    (folder / "tokenizer").mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer" / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "unk_token": "<unk>"}
    (folder / "tokenizer" / "tokenizer_config.json").write_text(json.dumps(settings))
    phonemes = models.BPE({chr(0x250 + n): n for n in range(_PHONEME_END - 1)}, [])
    Tokenizer(phonemes).save(str(folder / "ipa.json"))


def draw(name, shape):
    values = normal(name, shape)
    if name.endswith("causal_mask"):
        values = np.tril(np.ones(shape))
    elif name.endswith("original0"):
        values = (0.15 if "post_conv" in name else 1) * (1 + 0.2 * values)
    elif name.endswith(("alpha", ".D")) or (len(shape) == 1 and name.endswith("weight")):
        values = 1 + 0.2 * values
    elif name.endswith("dt_bias"):
        values = values - 2  # so that the state lasts for many steps
    elif name.endswith("bias"):
        values = values * (0.01 if name.startswith("audio_decoder") else 0.1)
        if name.startswith("local_transformer_out_projections"):
            values[_END] = -1.2  # so that some cases end, and others go on past their text
        if name.startswith("phoneme_final_proj"):
            values[_PHONEME_END] = 1.2  # so that phonemes end within some cases
    elif len(shape) > 1 and not name.endswith("embed_tokens.weight") and "embedding" not in name:
        values = values / np.prod(shape[1:]) ** 0.5
    return torch.tensor(values, dtype=torch.float32)


def weights(part):
    shapes = json.loads((HERE / "shapes.json").read_text())[part]
    tensors = {name: draw(name, shape) for name, shape in shapes.items()}
    if "text_embedding.weight" in tensors:  # they are one module
        tensors["decoder.embeddings.weight"] = tensors["text_embedding.weight"]
    return tensors


def write_archive(path, config, tensors):
    torch.save(tensors, pickled := io.BytesIO())
    files = {"model_config.yaml": yaml.safe_dump(config).encode()}
    with tarfile.open(path, "w") as archive:
        for name, data in (files | {"model_weights.ckpt": pickled.getvalue()}).items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def write_archives(folder, variant):
    write_tokenizers(folder)
    return (
        write_archive(folder / "model.nemo", model_config(variant, folder), weights(variant)),
        write_archive(folder / "codec.nemo", codec_config(variant), weights("codec")),
    )


def build(folder, variant="served"):
    from workbench.models.families.easymagpie.convert import convert

    model, codec = write_archives(folder, variant)
    convert(model, folder / "model", codec, None)
    torch.save({"speaker_encoding": speaker()}, folder / "model/speaker_embeddings/eng.pt")
    return folder / "model"


def for_rules(folder):
    """It ends when its text does, and never before: the first channel carries that news."""
    from safetensors.torch import load_file, save_file

    tensors = load_file(path := build(folder) / "model.safetensors")
    tensors["text_embedding.weight"][-2, 0] = 1e4
    tensors["decoder.norm_f.weight"][0] = 1
    tensors["local_transformer.position_embeddings.weight"][:, 0] = 0
    for name, tensor in tensors.items():
        if name.endswith("o_net.weight"):
            tensor[0] = 0
        elif name.startswith("local_transformer_out_projections"):
            tensor[_END] = -100 * name.endswith("bias")
    tensors["local_transformer_out_projections.0.weight"][_END, 0] = 500
    tensors["local_transformer_out_projections.0.bias"][_END] = -500 * (HIDDEN**0.5 - 0.3)
    save_file(tensors, path)
    return path.parent
