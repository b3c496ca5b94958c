"""Runs ChatTTS on the tiny checkpoint, with given noise. Use `make goldens-chattts`.

`Chat.load` takes the released weights only, so its modules are built here and handed to it.
"""

import itertools
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pybase16384
import torch
from ChatTTS import Chat
from ChatTTS.model import DVAE, GPT, Embed, Speaker, Tokenizer
from safetensors.torch import load_file
from transformers import LlamaConfig, LlamaModel
from vocos import Vocos
from vocos.feature_extractors import MelSpectrogramFeatures
from vocos.heads import ISTFTHead
from vocos.models import VocosBackbone

from tests.models import splitmix
from tests.models.chattts import tiny
from tests.models.drawn import shapes_of, write_shapes

NAMES = {"temperature": "temperature", "top_k": "top_K", "top_p": "top_P"}
NAMES["repetition_penalty"] = "repetition_penalty"


def make_chat(folder, statistics):
    chat, half, assets = Chat(), tiny.HIDDEN // 2, folder / "asset"
    chat.device = chat.device_gpt = torch.device("cpu")
    chat.embed = Embed(tiny.HIDDEN, 626, len(tiny.TOKENS), 4)
    chat.decoder = DVAE({"idim": half, "odim": half, "hidden": 32, "bn_dim": 16}, dim=half).eval()
    parts = MelSpectrogramFeatures(), VocosBackbone(100, 32, 96, 8)
    chat.vocos = Vocos(*parts, ISTFTHead(32, 1024, 256, "center")).eval()
    modules = {"Embed": chat.embed, "Decoder": chat.decoder, "Vocos": chat.vocos}
    layout = modules | {"gpt/model": LlamaModel(LlamaConfig(**tiny.CONFIG))}
    shapes = {f"{stem}.safetensors": shapes_of(module) for stem, module in layout.items()}
    write_shapes(tiny.HERE / "shapes.json", shapes)

    tiny.build(folder)
    for stem, module in modules.items():
        module.load_state_dict(load_file(assets / f"{stem}.safetensors"))
    chat.gpt = GPT(tiny.CONFIG, chat.embed).eval()
    chat.gpt.load_pretrained(str(assets / "gpt"), str(assets / "Embed.safetensors"))
    chat.tokenizer = Tokenizer(assets / "tokenizer")
    chat.speaker = Speaker(tiny.HIDDEN, statistics)
    return chat


def speak(chat, text, level, options):
    torch.manual_seed(seed := options["seed"])
    speaker, steps, drawn = chat.speaker._sample_random().float(), itertools.count(), []

    def race(chances, num_samples):
        """What `multinomial` does, but with the engine's noise."""
        noise = -np.log(splitmix.uniform(seed, next(steps), *chances.shape))
        drawn.append((chances / torch.from_numpy(noise)).argmax(1, True))
        return drawn[-1].clone()

    sampling = {theirs: options[ours] for ours, theirs in NAMES.items() if ours in options}
    speaking = Chat.InferCodeParams(
        f"[speed_{level}]", spk_emb=speaker, max_new_token=tiny.FRAMES, show_tqdm=False, **sampling
    )
    with patch.object(torch, "multinomial", race):
        [[samples]] = chat._infer(  # `infer` would also cut out every quiet sample
            text,
            skip_refine_text=not options.get("refine"),
            do_homophone_replacement=False,
            split_text=False,
            params_refine_text=Chat.RefineTextParams(show_tqdm=False),
            params_infer_code=speaking,
        )
    codes = [step[:, 0].tolist() for step in drawn if len(step) > 1 and 625 not in step]
    written = [tiny.TOKENS[step] for step in drawn if len(step) == 1]
    print(f"{text}: {len(codes)} frames, RMS {samples.std():.2f}", *written)
    return {"speaker": speaker, "codes": np.int16(codes), "samples": samples[:: tiny.EVERY]}


def main(folder):
    statistics = pybase16384.encode_to_string(tiny.statistics().numpy().tobytes())
    chat, goldens = make_chat(folder, statistics), {"statistics": statistics}
    for name, case in tiny.CASES.items():
        goldens |= {f"{name}: {key}": value for key, value in speak(chat, *case).items()}
    for count in (1, tiny.LONG_FRAMES):
        [samples] = chat._decode_to_wavs([tiny.long_states()[:count]], use_decoder=True)
        goldens[f"vocoder: {count}"] = samples[:: tiny.EVERY]
    np.savez_compressed(tiny.HERE / "goldens.npz", **goldens)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
