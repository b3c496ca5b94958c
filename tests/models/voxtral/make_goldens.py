"""Runs the references on the tiny checkpoint. Use `make goldens-voxtral`.

The prompt is mistral-common's, the backbone is transformers' Mistral, and the head, the tables and
the codec are vllm-omni's. Its engine needs a GPU, so the loop that joins them is written here.
"""

import sys
import tempfile
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np
import torch
from mistral_common.protocol.speech.request import SpeechRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from safetensors.torch import load_file
from transformers import MistralConfig, MistralModel
from transformers.models.mistral import modeling_mistral

from tests.models import splitmix
from tests.models.drawn import shapes_of, write_shapes
from tests.models.voxtral import tiny

PACKAGE = "vllm_omni.model_executor.models.voxtral_tts"
STUBBED = """vllm vllm.config vllm.inputs vllm.logger vllm.model_executor.model_loader.weight_utils
vllm.model_executor.models.interfaces vllm.model_executor.models.utils vllm.multimodal
vllm.multimodal.inputs vllm.multimodal.parse vllm.multimodal.processing
vllm.multimodal.processing.processor vllm.sequence vllm.tokenizers vllm.tokenizers.mistral
vllm_omni vllm_omni.platforms vllm_omni.quantization.component_config""".split()
STEPS, GUIDANCE = 7, 1.2  # as vllm-omni's parser and its deploy file have them
STORED = {  # from the modules' names to the file's
    "backbone.embed_tokens": "mm_audio_embeddings.tok_embeddings",
    "codec.audio_token_embedding": "mm_audio_embeddings.audio_codebook_embeddings",
    "backbone.": "",
    "codec.": "audio_tokenizer.",
    "head.": "acoustic_transformer.",
    **{f"self_attn.{part}_proj": f"attention.w{part}" for part in "qkvo"},
    **{f"mlp.{p}_proj": f"feed_forward.w{n + 1}" for n, p in enumerate(["gate", "down", "up"])},
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
}
UNRELEASED = ("codec.input_proj.", "codec.encoder_blocks.", "head.time_embedding.inv_freq")


def import_omni():
    sys.modules.update({name: MagicMock() for name in STUBBED})
    base = type("Base", (), {"__class_getitem__": classmethod(lambda cls, _: cls)})
    sys.modules["vllm.model_executor.models.interfaces"].SupportsMultiModal = base
    processing = sys.modules["vllm.multimodal.processing"]
    processing.BaseDummyInputsBuilder = processing.BaseMultiModalProcessor = base
    sys.modules["vllm.multimodal.processing.processor"].BaseProcessingInfo = base
    sys.modules[PACKAGE] = package = ModuleType(PACKAGE)
    package.__path__ = [str(distribution("vllm-omni").locate_file(PACKAGE.replace(".", "/")))]
    return (import_module(f"{PACKAGE}.voxtral_tts_audio_{n}") for n in ("generation", "tokenizer"))


def turn_pairs(queries, keys, cos, sin, *_, **__):
    """Mistral's own RoPE, so that the weights go in as they are stored."""
    half = cos.shape[-1] // 2
    turns = torch.complex(cos[..., :half], sin[..., :half])[:, None]
    pairs = (
        torch.view_as_complex(x.unflatten(-1, (half, 2)).contiguous()) for x in (queries, keys)
    )
    return tuple(torch.view_as_real(x * turns).flatten(-2) for x in pairs)


def build_networks(params):
    generation, tokenizer = import_omni()
    audio, codec = params["multimodal"].values()
    audio["acoustic_transformer_args"]["n_decoding_steps"] = STEPS
    config = SimpleNamespace(
        audio_config={"audio_model_args": audio, "codec_args": codec},
        text_config=SimpleNamespace(hidden_size=params["dim"]),
    )
    backbone = MistralConfig(
        vocab_size=params["vocab_size"],
        hidden_size=params["dim"],
        intermediate_size=params["hidden_dim"],
        num_hidden_layers=params["n_layers"],
        num_attention_heads=params["n_heads"],
        num_key_value_heads=params["n_kv_heads"],
        head_dim=params["head_dim"],
        rms_norm_eps=params["norm_eps"],
        rope_parameters={"rope_type": "default", "rope_theta": params["rope_theta"]},
        sliding_window=None,
    )
    networks = {
        "backbone": MistralModel(backbone),
        "head": generation.FlowMatchingAudioTransformer(audio),
        "codec": tokenizer.VoxtralTTSAudioTokenizer(
            vllm_config=SimpleNamespace(model_config=SimpleNamespace(hf_config=config))
        ),
    }
    return torch.nn.ModuleDict(networks).eval()


def stored_name(name):
    for ours, theirs in STORED.items():
        name = name.replace(ours, theirs)
    return name


def speak(networks, tokenizer, folder, text, voice, seed):
    request = SpeechRequest(input=text, voice=voice)
    tokens = torch.tensor(tokenizer.encode_speech_request(request).tokens)
    rows = networks.backbone.embed_tokens(tokens)
    is_voice = tokens == tokenizer.audio_encoder.audio_token
    rows[is_voice] = torch.load(folder / f"voice_embedding/{voice}.pt").float()
    frames = []
    for step in range(tiny.FRAMES):
        hidden = networks.backbone(inputs_embeds=rows[None], use_cache=False).last_hidden_state
        noise = torch.from_numpy(splitmix.uniform(seed, step, 1, tiny.BOOKS))
        with patch("torch.randn", return_value=torch.special.ndtri(noise).float()):
            codes = networks.head(hidden[:, -1], torch.tensor([GUIDANCE]))
        if codes[0, 0] == networks.head._end_audio_token_id:
            break
        frames.append(codes[0])
        rows = torch.cat([rows, *networks.codec.encode_tokens([codes[:, :, None]])])
    codes = torch.stack(frames)
    return codes.numpy(), networks.codec.decode(codes.T[None] - 2)[0, 0].numpy()


def main(folder):
    networks = build_networks(tiny.params())
    shapes = {k: v for k, v in shapes_of(networks).items() if not k.startswith(UNRELEASED)}
    layout = {stored_name(name): shape for name, shape in shapes.items()}
    write_shapes(tiny.HERE / "shapes.json", {"consolidated": layout})
    weights = load_file(tiny.build(folder) / "consolidated.safetensors")
    networks.load_state_dict(
        networks.state_dict() | {name: weights[stored_name(name)] for name in shapes}
    )
    tokenizer = MistralTokenizer.from_file(folder / "tekken.json").instruct_tokenizer

    goldens = {}
    for n, text in enumerate(tiny.TOKENISED):
        goldens[f"tokens {n}"] = np.int16(tokenizer.tokenizer.encode(text, bos=False, eos=False))
    for name, case in tiny.CASES.items():
        codes, samples = speak(networks, tokenizer, folder, *case)
        goldens[f"{name}: codes"] = codes.astype(np.int16)
        goldens[f"{name}: samples"] = samples[:: tiny.EVERY]
        print(
            f"{name}: {len(codes)} frames, {len(set(codes[:, 0]))} semantic codes, "
            f"RMS {samples.std():.2f}, peak {abs(samples).max():.2f}"
        )
    np.savez_compressed(tiny.HERE / "goldens.npz", **goldens)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as temporary,
        patch.object(modeling_mistral, "apply_rotary_pos_emb", turn_pairs),
        torch.no_grad(),
    ):
        main(Path(temporary))
