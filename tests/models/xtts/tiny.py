"""A tiny checkpoint in the released layout, and the cases that are run on it.

It needs nothing of Workbench, so the reference venv builds the very same files.
"""

import json
import string
import sys
import wave
from functools import cache
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.models import drawn

HERE = Path(__file__).parent
EVERY = 23  # of the waveform's samples are kept, which meets every phase of its upsampling
FRAMES = 40
HIDDEN, VOCODER_CHANNELS, SPEAKER_CHANNELS = 96, 64, 8
SPEAKERS = ("Claribel Dervla", "Ana Florence")
TAGS = "en es fr de it pt pl tr ru nl cs ar zh-cn hu ko ja hi".split()
TEXT = "The tide is in, and the boats are in the harbour."
CASES = {
    "built-in": (TEXT, {"voice": "Ana Florence"}),
    "German": ("Dr. Weber zahlt 20,15€ am Hafen!", {"voice": SPEAKERS[0], "language": "de"}),
    "cloned": (TEXT, {"voice": "me"}),
    "slow": ("Is the tide in, or is it out?", {"voice": SPEAKERS[0], "speed": 0.7}),
    "fast": (TEXT, {"voice": SPEAKERS[0], "speed": 1.6}),
}
_SIGNS = ' "A" & b@c # % ° £ $ €.'
_FIGURES = " 14% 36° 7, 1984, 12,5 3.25 1.234.567,5 1,234,567.5 $20 20,15€ €1 0042"
SENTENCES = {
    code: text + _SIGNS + _FIGURES * (code not in ("hi", "zh"))
    for code, text in {
        "en": "Mrs. Mr. Dr. Drs. St. Co. Jr. Maj. Gen. Rev. Lt. Hon. Sgt. Capt. Esq. Ltd. Col. Ft. "
        "Amr. £3.50 1st 2nd 3rd 24th",
        "ar": "كان هناك 50 جنديًا 20ون 30ين 3ث 10ر 1ى",
        "cs": "Dr. Ing. P. Novák byl v řadě",
        "de": "Fr. Dr. St. Co. Jr. Müller kam am 3. Mai 2nd 4º",
        "es": "¿Sra. Sr. Dr. Dra. St. Co. Jr. Ltd. Muñoz? 1er 2º 3ª 4o 5a 6os",
        "fr": "Mme. Mr. Dr. St. Co. Jr. Ltd. l'été 3,50£ 1er 1re 2e 3ème 4º",
        "hi": "पचास सैनिक थे।",
        "hu": "Dr. B. Nőv. Szabó 1. 3adik 4edik 6odik 5ödik 2ik",
        "it": "Sig. Dr. St. Co. Jr. Ltd. Rossi è 1° 2º 3ª 4o 5a 6i 7e",
        "ja": "今日は東京でカツカレーを3杯食べました。",
        "ko": "이것은 1번째 2번 3차 4째 테스트입니다",
        "nl": "Dhr. Mevr. Dr. Jhr. Jansen 2de 8ste 3e",
        "pl": "P. M. Dr. Sw. Jr. Żak 1º 2nd",
        "pt": "Sra. Sr. Dr. Dra. St. Co. Jr. Ltd. João 1º 2ª 3o 4a",
        "ru": "Г-жа Г-н Д-р Г-нн Иванов 1-й 2-я 3-е 4-ое 3-ье 5-го",
        "tr": "B. Byk. Dr. İzmir'de Ömer 1. 5inci 2nci 9uncu 3üncü",
        "zh": "你好，世界！“银行”的行长——《重庆》（长江）、好吗？；：…【是】～．。",
    }.items()
}
# At a currency that num2words lacks, coqui-tts gives up on the other currencies too.
SENTENCES["cs"] = SENTENCES["cs"].replace("$20", "")
CONFIG = {
    "model": "xtts",
    "model_args": {
        "gpt_layers": 2,
        "gpt_n_model_channels": HIDDEN,
        "gpt_n_heads": 2,
        "gpt_max_audio_tokens": FRAMES + 3,
        "gpt_num_audio_tokens": 66,
        "gpt_start_audio_token": 64,
        "gpt_stop_audio_token": 65,
        "gpt_use_perceiver_resampler": True,
        "decoder_input_dim": HIDDEN,
    },
    "languages": TAGS,
    "temperature": 0.75,
    "repetition_penalty": 5.0,
    "max_ref_len": 30,
    "gpt_cond_len": 30,
    "gpt_cond_chunk_len": 1,
}
_PICKLED = {
    "TTS.tts.configs.xtts_config": ["XttsConfig"],
    "TTS.tts.models.xtts": ["XttsArgs", "XttsAudioConfig"],
    "TTS.config.shared_configs": ["BaseDatasetConfig"],
}


def write_clip(path):
    """At the model's own rate, so that nobody's resampler is part of the comparison."""
    with wave.open(str(drawn.write_clip(path))) as file:
        frames = file.readframes(file.getnframes())
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 22_050, 0, "NONE", ""))
        file.writeframes(frames)
    return path


def write_settings(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    specials = ["[STOP]", "[UNK]", "[SPACE]", "[START]", *(f"[{tag}]" for tag in TAGS)]
    merges = [("t", "h"), ("th", "e"), ("i", "n"), ("e", "r")]
    tokens = [*specials, *string.ascii_lowercase, *"!',.?öü", *map("".join, merges)]
    tokenizer = Tokenizer(
        models.BPE({token: n for n, token in enumerate(tokens)}, merges, unk_token="[UNK]")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(specials)
    tokenizer.save(str(folder / "vocab.json"))


def _draw(name, shape):
    values = np.asarray(drawn.normal(name, shape))
    if name.endswith(("running_var", "mel_stats", "gamma", "window", "original0")) or (
        len(shape) == 1 and name.endswith("weight")
    ):
        return 1 + 0.2 * values.clip(-2, 2)
    if name.endswith("mel_scale.fb"):
        return (values - 1.5).clip(0)
    if len(shape) < 2:
        return (0.01 if "waveform" in name else 0.1) * values
    if "embedding" in name or name.endswith("latents"):
        return 0.5 * values
    if ".cond" in name and "waveform" in name:  # a speaker has unit length
        return 0.05 * values
    if name.startswith("gpt.gpt.h."):  # sharp attention, so that the prompt counts
        return (2 if "c_attn" in name else 1) * values / np.sqrt(shape[0])
    return (0.5 if "conv_post" in name else 1) * values / np.sqrt(np.prod(shape[1:]))


@cache
def _weights():
    shapes = json.loads((HERE / "shapes.json").read_text())["model"]
    return {name: torch.tensor(_draw(name, shape)).float() for name, shape in shapes.items()}


def weights():
    return dict(_weights())


def write_weights(folder, tensors, pickles_config=True):
    """The released file holds objects of the reference classes beside its tensors."""
    modules, objects = {"TTS": ModuleType("TTS")}, []
    for module, names in _PICKLED.items() if pickles_config else ():
        modules[module] = ModuleType(module)
        for name in names:
            setattr(modules[module], name, kind := type(name, (), {"__module__": module}))
            objects.append(kind())
            objects[-1].run_name = "tiny"
    with patch.dict(sys.modules, modules if objects else {}):
        torch.save({"config": objects, "model": tensors}, folder / "model.pth")


def speaker(name):
    vector = drawn.normal(f"{name}'s vector", (1, 512, 1))
    return {
        "gpt_cond_latent": torch.tensor(drawn.normal(name, (1, 32, HIDDEN))).float(),
        "speaker_embedding": torch.tensor(vector / np.linalg.norm(vector)).float(),
    }


def build(folder, pickles_config=True):
    write_settings(folder)
    write_weights(folder, weights(), pickles_config)
    torch.save({name: speaker(name) for name in SPEAKERS}, folder / "speakers_xtts.pth")
    return folder


def for_rules(folder):
    return build(folder)
