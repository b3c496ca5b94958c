"""Runs NeMo on the tiny archives, greedily. Use `make goldens-easymagpie`."""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from omegaconf import OmegaConf

from tests.models.drawn import normal, shapes_of, write_shapes
from tests.models.easymagpie import oracle, tiny

Model, Codec = oracle.load()


def write_layouts(folder):
    tiny.write_tokenizers(folder)
    codec = Codec(OmegaConf.create(tiny.codec_config("served")))
    # The quantizer's buffers follow from its config, so the archives leave them out.
    shapes = {"codec": {k: v for k, v in shapes_of(codec).items() if "audio_decoder" in k}}
    for variant in tiny.VARIANTS:
        tiny.write_archive(folder / "codec.nemo", tiny.codec_config(variant), {})
        shapes[variant] = shapes_of(Model(OmegaConf.create(tiny.model_config(variant, folder))))
    write_shapes(tiny.HERE / "shapes.json", shapes)


def speak(model, text, voice, language):
    """A named speaker's rows take the place of what NeMo makes of a clip."""
    rows, join = tiny.speaker()[None], model.join_embeddings_temporally

    def with_speaker(embeddings, lengths):
        embeddings[-2], lengths[-2] = rows, torch.tensor([rows.shape[1]])
        return join(embeddings, lengths)

    named = patch.object(model, "join_embeddings_temporally", with_speaker)
    tag = f"[{language.upper()}]" if model.add_language_to_context_text else None
    options = {"use_cfg": False, "temperature": 0, "topk": 8, "max_steps": tiny.FRAMES}
    outputs, finalize = [], model.streaming_finalize
    model.streaming_finalize = lambda *a, **k: outputs.append(finalize(*a, **k)) or outputs[0]
    with nullcontext() if voice == "default" else named:
        model.do_tts(text, context_text=tag, **options)
    del model.streaming_finalize
    return outputs[0]


def main(folder):
    write_layouts(folder)
    goldens = {}
    for variant in tiny.VARIANTS:
        archive, _ = tiny.write_archives(folder, variant)
        model = Model.restore_from(str(archive), map_location="cpu").eval()
        rows = torch.tensor(normal("rows", (1, 40, tiny.HIDDEN)), dtype=torch.float32)
        hidden = model.decoder(inputs_embeds=rows).last_hidden_state
        goldens[f"{variant}: hidden"] = hidden[0].numpy()
        ids = torch.arange(model.cfg_unk_token_id + 1)[None]
        goldens[f"{variant}: text"] = model.embed_text_tokens(ids)[0, :, :8].numpy()
        for name in (name for name, case in tiny.CASES.items() if case[0] == variant):
            made = speak(model, *tiny.CASES[name][1:])
            samples, codes = made.audio[0].numpy(), made.audio_codes[0].T.numpy()
            goldens[f"{name}: codes"] = codes.astype(np.int16)
            goldens[f"{name}: samples"] = samples[:: tiny.EVERY]
            print(
                f"{name}: {len(codes)} codec frames, {len(np.unique(codes))} codes, "
                f"RMS {samples.std():.2f}, peak {abs(samples).max():.2f}, {made.phoneme_tokens}"
            )
    np.savez_compressed(tiny.HERE / "goldens.npz", **goldens)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        main(Path(temporary))
