"""What is known of the released model without a download. Loading reads its own files."""

from workbench.models.families.voxtral.config import VoxtralConfig

DOWNLOAD_BYTES = 8_000_000_000
LANGUAGES = ("en", "fr", "es", "de", "it", "pt", "nl", "ar", "hi")
VOICE_ROWS = {
    "neutral_female": 218,
    "neutral_male": 169,
    "casual_female": 214,
    "casual_male": 147,
    "cheerful_female": 132,
    "fr_female": 97,
    "fr_male": 97,
    "es_female": 138,
    "es_male": 208,
    "de_female": 147,
    "de_male": 163,
    "it_female": 172,
    "it_male": 168,
    "pt_female": 175,
    "pt_male": 144,
    "nl_female": 146,
    "nl_male": 138,
    "ar_male": 67,
    "hi_female": 86,
    "hi_male": 94,
}


def native_language(voice: str) -> str:
    prefix = voice.partition("_")[0]
    return prefix if prefix in LANGUAGES else "en"


def released_params() -> VoxtralConfig:
    wide = {"dim": 3072, "head_dim": 128, "hidden_dim": 9216, "n_heads": 32, "n_kv_heads": 8}
    audio = {
        "semantic_codebook_size": 8192,
        "acoustic_codebook_size": 21,
        "n_acoustic_codebook": 36,
        "acoustic_transformer_args": wide | {"n_layers": 3},
    }
    codec = {
        "dim": 1024,
        "head_dim": 128,
        "hidden_dim": 4096,
        "n_heads": 8,
        "n_kv_heads": 8,
        "sampling_rate": 24_000,
        "pretransform_patch_size": 240,
        "semantic_dim": 256,
        "decoder_transformer_lengths_str": "2,2,2,2",
        "decoder_convs_kernels_str": "3,4,4,4",
        "decoder_convs_strides_str": "1,2,2,2",
        "voice": {name: n for n, name in enumerate(VOICE_ROWS)},
    }
    parts = {"audio_model_args": audio, "audio_tokenizer_args": codec}
    return VoxtralConfig.model_validate(
        {**wide, "n_layers": 26, "vocab_size": 131_072, "rope_theta": 1e6, "multimodal": parts}
    )
