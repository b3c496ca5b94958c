"""The makers' side of `benchmarks.pocket`. It answers each JSON line of input with another.

With `write`, it writes the random model that both sides run.
"""

import json
import sys
import time
from pathlib import Path

import torch
from pocket_tts import TTSModel, export_model_state
from pocket_tts.utils.config import CONFIGS_DIR, load_config
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

_VOICE_S, _FIRST_END_FRAME = 10, 6


def write_model(folder: Path, text: str, frames: int) -> None:
    """The English model in bfloat16, as it is released. Each text ends after `frames`."""
    config = load_config(CONFIGS_DIR / "english.yaml")
    words = {f"▁{word.strip('.,')}" for word in text.split()}
    pieces = ["<unk>", "▁", *".!?,;:", *sorted(words)]
    pieces += [f"<{n}>" for n in range(config.flow_lm.lookup_table.n_bins - len(pieces))]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 0, False))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    config.flow_lm.lookup_table.tokenizer_path = str(folder / "tokenizer.json")
    config.model_recommended_frames_after_eos = frames - _FIRST_END_FRAME
    config.weights_path = config.weights_path_without_voice_cloning = None
    (path := folder / "config.yaml").write_text(config.model_dump_json())

    torch.manual_seed(0)
    model = TTSModel.load_model(config=path)
    model.flow_lm.out_eos.bias.data.fill_(100)
    model.flow_lm.speaker_proj_weight.data.normal_()
    tensors = {name: tensor.bfloat16() for name, tensor in model.state_dict().items()}
    save_file(tensors, folder / "model.safetensors")
    config.weights_path = str(folder / "model.safetensors")
    path.write_text(config.model_dump_json())
    (folder / "embeddings").mkdir()
    voice = model.get_state_for_audio_prompt(0.1 * torch.randn(1, _VOICE_S * model.sample_rate))
    export_model_state(voice, folder / "embeddings/alba.safetensors")


def serve(folder: Path, quantize: bool) -> None:
    model = TTSModel.load_model(config=folder / "config.yaml", quantize=quantize)
    voice = model.get_state_for_audio_prompt(folder / "embeddings/alba.safetensors")
    for line in sys.stdin:
        texts, threads = json.loads(line)
        torch.set_num_threads(threads)
        start_s, served = time.perf_counter(), []
        for text in texts:
            chunks = model.generate_audio_stream(voice, text)
            samples, first_s = len(next(chunks)), time.perf_counter() - start_s
            served.append([first_s, (samples + sum(map(len, chunks))) / model.sample_rate])
        print(json.dumps(served), flush=True)


if __name__ == "__main__":
    command, folder, *rest = sys.argv[1:]
    if command == "write":
        write_model(Path(folder), rest[0], int(rest[1]))
    else:
        serve(Path(folder), quantize=command == "int8")
