"""Runs pocket-tts on the tiny models, and reads its real configs: `make goldens-pocket`."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from pocket_tts import TTSModel
from pocket_tts.models.text_chunking import prepare_text_prompt, split_into_best_sentences
from pocket_tts.modules.text_conditioner import JsonTokenizer
from pocket_tts.utils.config import CONFIGS_DIR, load_config
from pocket_tts.utils.utils import _ORIGINS_OF_PREDEFINED_VOICES, get_predefined_voice
from safetensors.torch import load_file

from tests.models import splitmix
from tests.models.drawn import shapes_of, write_shapes
from tests.models.pocket import tiny


def speak(folder, text, voice, temperature):
    """Through their public calls, with Workbench's noise for each frame."""
    model = TTSModel.load_model(config=folder / "config.yaml", temp=temperature).eval()
    model.load_state_dict(load_file(folder / "model.safetensors"))
    latents, generate = [], model._autoregressive_generation

    def recording(state, most, after_end, queue, stop):
        def put(latent):
            latents.extend([] if latent is None else [latent.flatten().numpy()])
            queue.put(latent)

        generate(state, most, after_end, SimpleNamespace(put=put), stop)

    def noise(tensor, mean, std):
        uniform = torch.tensor(splitmix.uniform(tiny.SEED, len(latents), 1, tiny.LATENT))
        tensor.copy_(torch.special.ndtri(uniform) * std)

    model._autoregressive_generation = recording
    path = folder / f"embeddings/{voice}.safetensors"
    if voice == "clip":
        path = tiny.write_clip(folder / "clip.wav")
    with patch("torch.nn.init.normal_", noise):
        samples = model.generate_audio(model.get_state_for_audio_prompt(path), text)
    return samples.numpy(), np.stack(latents)


def describe(path, folder):
    """A real config, its tensors, and what it makes of each text."""
    config = load_config(path)
    bare = config.model_copy(deep=True, update={"weights_path": None})
    table, tokenizer = tiny.write_tokenizer(folder, config.flow_lm.lookup_table.n_bins)
    bare.flow_lm.lookup_table.tokenizer_path = str(tokenizer)
    with torch.device("meta"), patch("torch.nn.Module.to", lambda module, device: module):
        model = TTSModel._from_pydantic_config_with_weights(bare, 0.3, 1, None, 0)
    rules = (
        *(config.pad_with_spaces_for_short_inputs, config.remove_semicolons),
        *(config.append_terminal_punctuation, config.capitalize_first_letter),
        config.replace_characters,
    )
    passages = split_into_best_sentences(
        JsonTokenizer(table["n_bins"], str(tokenizer)), tiny.LONG, 50, *rules
    )
    return {
        "config": config.model_dump(exclude_defaults=True),
        "tensors": tiny.digest(shapes_of(model)),
        "prepared": [prepare_text_prompt(text, *rules) for text in tiny.TEXTS],
        "passages": [prepare_text_prompt(text, *rules)[0] for text in passages],
    }


def main(root):
    configs = {kind: root / kind / "config.yaml" for kind in tiny.KINDS}
    for kind in tiny.KINDS:
        tiny.write_config(root / kind, kind)
    shapes = {kind: shapes_of(TTSModel.load_model(config=path)) for kind, path in configs.items()}
    write_shapes(tiny.HERE / "shapes.json", shapes)
    goldens = {}
    for name, (kind, *case) in tiny.CASES.items():
        samples, latents = speak(tiny.build(root / kind, kind), *case)
        goldens |= {f"{name}.samples": samples[::7], f"{name}.latents": latents}
    released = {path.stem: describe(path, root) for path in sorted(CONFIGS_DIR.glob("*.yaml"))}
    voices = {name: get_predefined_voice("english", name) for name in _ORIGINS_OF_PREDEFINED_VOICES}
    facts = json.dumps({"released": released, "voices": voices})
    np.savez_compressed(tiny.HERE / "goldens.npz", facts=facts.encode(), **goldens)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
